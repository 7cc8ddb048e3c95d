//! One row of the route table. The router and the OpenAPI document are both made from it.

use actix_web::{FromRequest, Handler, Responder, Route, http::Method, middleware::from_fn, web};

use super::{
    access,
    describe::{Describe, Operation},
};
use crate::types::Scope;

/// What a request must have to reach a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Nothing. Its handler gets no [`Admitted`](access::Admitted).
    Public,
    /// Any valid token.
    Anyone,
    Read,
    Write,
    Admin,
    #[cfg(feature = "remote")]
    Worker,
}

impl Need {
    pub fn scope(self) -> Option<Scope> {
        match self {
            Self::Public | Self::Anyone => None,
            Self::Read => Some(Scope::Read),
            Self::Write => Some(Scope::Write),
            Self::Admin => Some(Scope::Admin),
            #[cfg(feature = "remote")]
            Self::Worker => Some(Scope::Worker),
        }
    }
}

pub(super) struct Endpoint {
    pub method: Method,
    pub path: &'static str,
    pub need: Need,
    pub summary: &'static str,
    /// The handler's path in the crate, which names the operation.
    pub handler: &'static str,
    /// Adds what the handler's signature says.
    pub describe: fn(&mut Operation<'_>),
    /// The answers that the signature does not show, each with its media type.
    pub produces: Vec<(u16, &'static str)>,
    pub is_listed: bool,
    pub route: Route,
}

macro_rules! methods {
    ($($name:ident = $method:ident),+) => {$(
        pub fn $name<H, A>(path: &'static str, need: Need, summary: &'static str, handler: H) -> Self
        where
            H: Handler<A, Output: Responder + Describe + 'static>,
            A: FromRequest + Describe + 'static,
        {
            let route = web::method(Method::$method).to(handler);
            Self {
                method: Method::$method,
                path,
                need,
                summary,
                handler: std::any::type_name::<H>(),
                describe: <(A, H::Output)>::describe,
                produces: Vec::new(),
                is_listed: true,
                route: guarded(route, need),
            }
        }
    )+};
}

impl Endpoint {
    methods!(get = GET, post = POST, put = PUT, patch = PATCH, delete = DELETE);

    /// Says what a handler that returns a bare response answers with.
    pub fn produces(mut self, status: u16, media_type: &'static str) -> Self {
        self.produces.push((status, media_type));
        self
    }

    /// Keeps it out of the OpenAPI document.
    #[cfg(any(feature = "gateway", feature = "page"))]
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// Leaves the requests that fail `guard` to a later row with the same path.
    #[cfg(feature = "gateway")]
    pub fn when(self, guard: impl actix_web::guard::Guard + 'static) -> Self {
        Self { route: self.route.guard(guard), ..self }
    }
}

fn guarded(route: Route, need: Need) -> Route {
    match need {
        Need::Public => route,
        _ => route.wrap(from_fn(move |request, next| access::admit(need, request, next))),
    }
}

//! The HTTP API, as an actix-web scope. `docs/http.md` describes the routes.
//!
//! ```no_run
//! use actix_web::{App, HttpServer};
//! use turnlane::{Authority, Builder, Config, server};
//!
//! # async fn host(secret: &str) -> Result<(), turnlane::BoxError> {
//! let handle = Builder::new(Config::discover()?).start().await?;
//! let token = server::Token::new(secret)?;
//! let authenticate = move |request: &_| token.is_on(request).then(Authority::admin);
//! let api = server::Api::new(handle.clone(), authenticate);
//! HttpServer::new(move || App::new().service(api.scope("/agent")))
//!     .bind("127.0.0.1:8080")?
//!     .run()
//!     .await?;
//! handle.shutdown().await;
//! # Ok(()) }
//! ```

mod access;
mod body;
mod cron;
mod events;
mod failure;
pub(crate) mod flows;
pub(crate) mod follow;
mod inputs;
mod sessions;
mod tasks;
mod token;

use std::sync::Arc;

use actix_web::{
    HttpRequest, Resource, Route, Scope,
    middleware::from_fn,
    web::{self, Json, delete, get, patch, post},
};
use serde_json::json;

use self::failure::Failure;
pub use self::token::Token;
use crate::{service::Handle, types::Authority};

type Authenticate = dyn Fn(&HttpRequest) -> Option<Authority> + Send + Sync;

/// The routes of one service. Make it once, and call [`Api::scope`] in each worker.
#[derive(Clone)]
pub struct Api {
    handle: Handle,
    authenticate: Arc<Authenticate>,
}

impl Api {
    /// Serves `handle` to the requests that `authenticate` gives an authority.
    ///
    /// It is called before a body is read, and must not block: a host that has to look something
    /// up does so in its own middleware and leaves the result in the request's extensions.
    /// `None` is answered with 401. A `GET` needs the permission `read`, which covers every
    /// session, and any other method needs `write`.
    pub fn new(
        handle: Handle,
        authenticate: impl Fn(&HttpRequest) -> Option<Authority> + Send + Sync + 'static,
    ) -> Self {
        Self { handle, authenticate: Arc::new(authenticate) }
    }

    /// `/healthz` and `/v1` under `prefix`, which may be empty. It answers every path under it.
    pub fn scope(&self, prefix: &str) -> Scope {
        let v1 = web::scope("/v1").wrap(from_fn(access::admit)).configure(routes);
        let health = async || Json(json!({ "status": "ok" }));
        web::scope(prefix)
            .app_data(self.clone())
            .app_data(web::PathConfig::default().error_handler(Failure::in_url))
            .app_data(web::QueryConfig::default().error_handler(Failure::in_url))
            .service(resource("/healthz", [get().to(health)]))
            .service(v1.default_service(web::to(Failure::no_route)))
            .default_service(web::to(Failure::no_route))
    }
}

impl std::fmt::Debug for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}

/// Everything under `/v1`. A route added here is behind [`access::admit`].
fn routes(v1: &mut web::ServiceConfig) {
    let input = [get().to(inputs::show), patch().to(inputs::edit), delete().to(inputs::cancel)];
    v1.service(vec![
        resource("/sessions/{key}/messages", [post().to(inputs::submit)]),
        resource("/sessions/{key}/inputs/{id}", input),
        resource("/sessions/{key}/inputs/{id}/front", [post().to(inputs::move_to_front)]),
        resource("/sessions/{key}/inputs/{id}/promote", [post().to(inputs::promote)]),
        resource("/sessions/{key}/inputs/{id}/resend", [post().to(inputs::resend)]),
        resource("/sessions/{key}/abort", [post().to(sessions::abort)]),
        resource("/sessions/{key}/history", [get().to(sessions::history)]),
        resource("/sessions/{key}", [get().to(sessions::show), delete().to(sessions::delete)]),
        resource("/sessions", [get().to(sessions::list)]),
        resource("/inputs", [get().to(inputs::list)]),
        resource("/inputs/resend", [post().to(inputs::resend_all)]),
        resource("/sessions/{key}/tasks", [post().to(tasks::spawn)]),
        resource("/tasks", [get().to(tasks::list)]),
        resource("/tasks/{lookup}", [get().to(tasks::show)]),
        resource("/tasks/{lookup}/cancel", [post().to(tasks::cancel)]),
        resource("/tasks/{lookup}/notify", [post().to(tasks::notify)]),
        resource("/tasks/{lookup}/retry", [post().to(tasks::retry)]),
        resource("/tasks/{lookup}/dismiss", [post().to(tasks::dismiss)]),
        // Under `/tasks`, these two names could also be sessions'.
        resource("/ledger/audit", [get().to(tasks::audit)]),
        resource(
            "/ledger/maintenance",
            [get().to(tasks::preview_maintenance), post().to(tasks::maintain)],
        ),
        resource("/sessions/{key}/flows", [post().to(flows::create)]),
        resource("/flows", [get().to(flows::list)]),
        resource("/flows/{lookup}", [get().to(flows::show), patch().to(flows::change)]),
        resource("/flows/{lookup}/cancel", [post().to(flows::cancel)]),
        resource("/sessions/{key}/cron", [post().to(cron::add)]),
        resource("/cron", [get().to(cron::list)]),
        resource("/cron/{id}", [get().to(cron::show), delete().to(cron::remove)]),
        resource("/cron/{id}/runs", [get().to(cron::runs), post().to(cron::run)]),
        resource("/lanes", [get().to(sessions::lanes)]),
        resource("/status", [get().to(sessions::status)]),
        resource("/events", [get().to(events::stream)]),
    ]);
}

fn resource(path: &str, routes: impl IntoIterator<Item = Route>) -> Resource {
    let resource = web::resource(path).default_service(web::to(Failure::no_method));
    routes.into_iter().fold(resource, Resource::route)
}

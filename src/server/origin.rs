//! Keeps other sites' pages from using a visitor's browser against the service.
//!
//! A page is the service's own if its origin is listed, or is the request's host and that host is
//! fixed: an IP address or `localhost`. Any other name may be an attacker's that has been pointed
//! at this machine, so being equal to the host proves nothing for it.

use std::net::IpAddr;

use actix_web::{
    HttpRequest,
    body::MessageBody,
    dev::{ServiceRequest, ServiceResponse},
    http::uri::Authority,
    middleware::Next,
};

use super::{Api, Failure};
use crate::types::{Error, text};

pub(super) async fn guard(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    match check(request.request()) {
        Ok(()) => Ok(next.call(request).await?.map_into_boxed_body()),
        Err(error) => Ok(request.error_response(Failure::from(error))),
    }
}

fn check(request: &HttpRequest) -> Result<(), Error> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let api = Api::of(request);
    let config = api.handle.config();
    let mut allowed = config.server.allowed_origins.iter();
    let host = header("host").or(request.uri().authority().map(Authority::as_str));
    let refuse = |what: &str, value: &str| {
        Err(Error::Forbidden(format!(
            "{what} `{}` is foreign; if it is yours, add it to `server.allowed_origins`",
            text::line(value, 100)
        )))
    };
    if let Some(origin) = header("origin") {
        let is_own = host.is_some_and(|host| is_fixed(host) && host_of(origin) == host);
        let is_allowed = is_own || allowed.any(|it| it.eq_ignore_ascii_case(origin));
        return if is_allowed { Ok(()) } else { refuse("the origin", origin) };
    }
    // A browser names no origin for an image or a script. A link may lead here from anywhere.
    if matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"))
        && header("sec-fetch-mode") != Some("navigate")
    {
        return Err(Error::Forbidden("another site's page may not load this".into()));
    }
    // Nor does it for a page's reads from its own name. Such a page has no token, so it gains
    // something only if the host's function lets it into a service that its author cannot reach.
    let is_private = request.app_config().local_addr().ip().is_loopback();
    let is_let_in = || (api.authenticate)(request).is_some();
    match host.filter(|host| is_private && !is_fixed(host)) {
        Some(host) if !allowed.any(|it| is_same_name(host_of(it), host)) && is_let_in() => {
            refuse("the host", host)
        }
        _ => Ok(()),
    }
}

fn host_of(origin: &str) -> &str {
    origin.split_once("://").map_or("", |(_, host)| host)
}

/// A host without its port.
fn name_of(host: &str) -> &str {
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    host.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(host, |(name, _)| name)
}

/// A proxy may pass the name on with its port or without.
fn is_same_name(one: &str, other: &str) -> bool {
    name_of(one).eq_ignore_ascii_case(name_of(other))
}

fn is_fixed(host: &str) -> bool {
    is_same_name(host, "localhost")
        || name_of(host).trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

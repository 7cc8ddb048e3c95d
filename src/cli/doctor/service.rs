//! The checks on the server: its tokens, its port, and its health if it runs.

use std::{net::TcpListener, path::Path};

use anyhow::Result;
use reqwest::Method;

use super::Report;
use crate::{
    cli::{client::Client, contact},
    config::Config,
    server::Tokens,
    types::ServiceView,
};

pub(super) async fn check(report: &mut Report, config: &Config, directory: &Path) {
    match contact::token(directory).and_then(|admin| Ok(Tokens::read(config, admin)?)) {
        Ok(_) => report.ok("tokens", format!("admin and {} more", config.tokens.len())),
        Err(error) => {
            let fix = "give each token its own secret, and run this with the service's variables";
            report.fail("tokens", error, fix);
        }
    }

    let bind = config.server.bind;
    if !bind.ip().is_loopback() {
        let fix = "put a TLS proxy in front, and set `server.bind` to a loopback address";
        report.warn("service", format!("{bind} takes tokens over plain HTTP from elsewhere"), fix);
    }
    match running(directory).await {
        Ok(Some((address, view))) => {
            report.ok("service", format!("healthy at http://{address}"));
            leftovers(report, &view);
        }
        Ok(None) => match TcpListener::bind(bind) {
            Ok(_) => report.ok("service", format!("not running; {bind} is free")),
            Err(error) => report.fail(
                "service",
                format!("cannot listen on {bind}: {error}"),
                "stop what uses the port, or change `server.bind`",
            ),
        },
        Err(error) => report.fail("service", error, "read its log, and restart it if need be"),
    }
}

async fn running(directory: &Path) -> Result<Option<(std::net::SocketAddr, ServiceView)>> {
    let Some(client) = Client::find(directory.into())? else { return Ok(None) };
    client.check_health().await?;
    Ok(Some((client.address()?, client.call(Method::GET, &["status"]).await?)))
}

/// What waits for a person.
fn leftovers(report: &mut Report, view: &ServiceView) {
    if let count @ 1.. = view.interrupted {
        let fix = "`turnlane inputs list` shows them; resend or cancel each";
        report.warn("inputs", format!("{count} interrupted"), fix);
    }
    if let count @ 1.. = view.tasks.audit_errors {
        report.warn("tasks", format!("{count} audit errors"), "see `turnlane tasks audit`");
    }
}

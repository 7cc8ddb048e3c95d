//! The log, on standard error.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

use super::args::LogFormat;

const VARIABLE: &str = "TURNLANE_LOG";
/// These are silent under any filter that does not name them. actix-http logs an error for each
/// malformed request, so a client with no token could fill the log. rmcp logs whole URLs, and
/// what it has to say is reported without them.
const QUIET: &str = "actix_http=off,rmcp=off";

/// Logs what `TURNLANE_LOG` says, or else what `default` does.
pub(super) fn start(default: &str, format: LogFormat) -> Result<()> {
    let asked = std::env::var(VARIABLE).ok().filter(|filter| !filter.is_empty());
    let filter = EnvFilter::try_new(format!("{QUIET},{}", asked.as_deref().unwrap_or(default)))
        .with_context(|| format!("{VARIABLE} is not a filter such as `warn,turnlane=debug`"))?;
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        // Reporting that the log cannot be written would panic when its disk is full.
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => {
            log.json().flatten_event(true).with_span_list(false).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
    Ok(())
}

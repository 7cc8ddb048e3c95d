//! `turnlane serve`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use actix_web::{App, HttpServer};
use anyhow::{Context, Result, bail};
use backon::{ConstantBuilder, Retryable};
use tokio::signal::unix::{SignalKind, signal};

use super::{contact, read_config, signals::Signals};
use crate::{
    config::Config,
    server::{Api, Tokens},
    service::{Builder, Handle},
};

/// How long clients get to read their last answers once the service has drained.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) async fn run(config: Config, file: Option<PathBuf>) -> Result<()> {
    serve(Builder::new(config).start().await?, file).await
}

async fn serve(handle: Handle, file: Option<PathBuf>) -> Result<()> {
    let (mut signals, mut hangups) = (Signals::listen()?, signal(SignalKind::hangup())?);
    let (server, listening, api) = match listen(&handle).await {
        Ok(started) => started,
        Err(error) => {
            handle.shutdown().await;
            return Err(error);
        }
    };
    let (control, mut serving) = (server.handle(), actix_rt::spawn(server));
    let reloads = async {
        loop {
            hangups.recv().await;
            if let Err(error) = reload(&handle, &api, file.as_deref()) {
                tracing::error!("the configuration stays as it was: {error:#}");
            }
        }
    };
    tokio::select! {
        () = reloads => {}
        _ = signals.next() => tracing::info!("draining; a second signal ends it at once"),
        fault = handle.fault() => return Err(fault.into()),
        ended = &mut serving => {
            drop(listening);
            handle.shutdown().await;
            ended??;
            bail!("the HTTP server stopped by itself");
        }
    }

    // The port is given up first, so that it is free for a successor that waits for the directory.
    // Requests and event streams that are open carry on through the drain.
    drop(listening);
    let closed = control.stop(true);
    tokio::select! {
        () = handle.shutdown() => drop(tokio::time::timeout(LAST_WORDS, closed).await),
        fault = handle.fault() => return Err(fault.into()),
        _ = signals.next() => bail!("the drain was cut short; the next start recovers its runs"),
    }
    tracing::info!("stopped");
    Ok(())
}

/// Whatever can fail comes before the first change.
fn reload(handle: &Handle, api: &Api, file: Option<&Path>) -> Result<()> {
    let config = read_config(file.map(Path::to_owned).or_else(Config::find).as_deref())?;
    let tokens = tokens(&handle.config().state_dir()?, &config)?;
    let reloaded = handle.reload(config)?;
    api.replace_tokens(tokens);
    for key in reloaded.needs_restart {
        tracing::warn!("`{key}` keeps its old value until a restart");
    }
    tracing::info!("reloaded the configuration");
    Ok(())
}

fn tokens(directory: &Path, config: &Config) -> Result<Tokens> {
    let admin =
        contact::token(directory)?.map_or_else(|| contact::generate_token(directory), Ok)?;
    Ok(Tokens::read(config, Some(admin))?)
}

async fn listen(handle: &Handle) -> Result<(actix_web::dev::Server, contact::Listening, Api)> {
    let (directory, bind) = (handle.config().state_dir()?, handle.config().server.bind);
    let api = Api::with_tokens(handle.clone(), tokens(&directory, &handle.config())?);
    let server = || {
        let api = api.clone();
        let server = HttpServer::new(move || App::new().service(api.scope("")));
        std::future::ready(server.bind(bind))
    };
    // A predecessor's port can outlast its hold on the directory by an instant.
    let patience = ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(10);
    let server = server
        .retry(patience)
        .await
        .with_context(|| format!("cannot listen on {bind} (`server.bind`)"))?;
    let address = *server.addrs().first().context("no address was bound")?;
    let listening = contact::announce(&directory, address)?;
    tracing::info!("listening on http://{address}, with the state in {}", directory.display());
    // The drain has its own limits, and `serve` cuts off whatever outlasts it.
    let for_ever = u32::MAX.into();
    Ok((
        server.disable_signals().shutdown_timeout(for_ever).tcp_nodelay(true).run(),
        listening,
        api,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[actix_rt::test]
    async fn a_fault_that_cannot_be_recovered_ends_the_command_with_an_error() {
        let state = tempfile::tempdir().unwrap();
        let config = "server.bind = '127.0.0.1:0'".parse().unwrap();
        let handle = Builder::new(config).state_dir(state.path()).start().await.unwrap();
        handle.service.sessions.fatal.raise("a lane panics after every restart".into());

        let ended = tokio::time::timeout(Duration::from_mins(1), serve(handle, None)).await;
        let error = ended.expect("it went on serving").unwrap_err();
        assert_eq!(error.to_string(), "internal fault: a lane panics after every restart");
    }
}

//! `turnlane serve`.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use backon::{ConstantBuilder, Retryable};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{contact, page, read_config, signals::Signals, systemd};
use crate::{
    config::Config,
    server::{Api, Tokens},
    service::{Builder, Handle},
};

/// How long clients get to read their last answers once the service has drained.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) async fn run(config: Config, file: Option<PathBuf>) -> Result<()> {
    // A hangup during a long start must not end the process. It is acted on afterwards.
    let hangups = signal(SignalKind::hangup())?;
    let handle = Builder::new(config).start().await?;
    tokio::select! {
        served = serve(&handle, file, hangups) => served,
        never = systemd::keep_alive(&handle) => match never {},
    }
}

async fn serve(handle: &Handle, file: Option<PathBuf>, hangups: Signal) -> Result<()> {
    let mut signals = Signals::listen()?;
    let (server, listening, api) = match listen(handle).await {
        Ok(started) => started,
        Err(error) => {
            handle.shutdown().await;
            return Err(error);
        }
    };
    let (control, mut serving) = (server.handle(), actix_rt::spawn(server));
    systemd::ready("serving");
    tokio::select! {
        never = reload_on(hangups, handle, &api, file.as_deref()) => match never {},
        _ = signals.next() => tracing::info!("draining; a second signal ends it at once"),
        fault = handle.fault() => return Err(fault.into()),
        ended = &mut serving => {
            drop(listening);
            handle.shutdown().await;
            ended??;
            bail!("the HTTP server stopped by itself");
        }
    }

    // The port stays open through the drain, so that remote workers can finish their runs and a
    // sender hears why it is refused. Commands stop looking for it, and read the store.
    systemd::stopping();
    drop(listening);
    tokio::select! {
        () = handle.shutdown() => drop(tokio::time::timeout(LAST_WORDS, control.stop(true)).await),
        fault = handle.fault() => return Err(fault.into()),
        _ = signals.next() => bail!("the drain was cut short; the next start recovers its runs"),
    }
    tracing::info!("stopped");
    Ok(())
}

async fn reload_on(
    mut hangups: Signal,
    handle: &Handle,
    api: &Api,
    file: Option<&Path>,
) -> Infallible {
    loop {
        hangups.recv().await;
        systemd::reloading();
        match reload(handle, api, file) {
            Ok(()) => systemd::ready("serving"),
            Err(error) => {
                tracing::error!("the configuration stays as it was: {error:#}");
                systemd::ready("serving; the last reload failed, and the log says why");
            }
        }
    }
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
    let server = || std::future::ready(api.listen(bind));
    // A predecessor's port can outlast its hold on the directory by an instant.
    let patience = ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(10);
    let (server, address) = server
        .retry(patience)
        .await
        .with_context(|| format!("cannot listen on {bind} (`server.bind`)"))?;
    let listening = contact::announce(&directory, address)?;
    tracing::info!("listening on http://{address}, with the state in {}", directory.display());
    page::announce(&api, &directory)?;
    Ok((server, listening, api))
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

        let serving = serve(&handle, None, signal(SignalKind::hangup()).unwrap());
        let ended = tokio::time::timeout(Duration::from_mins(1), serving).await;
        let error = ended.expect("it went on serving").unwrap_err();
        assert_eq!(error.to_string(), "internal fault: a lane panics after every restart");
    }
}

//! The `turnlane` command. `docs/cli.md` is its manual.

mod agent;
mod args;
mod chat;
mod client;
mod contact;
mod cron;
mod inputs;
mod output;
mod overview;
mod serve;
mod service;
mod sessions;
mod signals;
mod stdin;
mod subagents;
mod tasks;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;
use tracing_subscriber::EnvFilter;

use self::args::{Args, Command, ServiceCommand};
use crate::{config::Config, script::Runner};

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Args { config, command } = Args::parse();
    let result = match command {
        Command::Service(command) => run(config, command).map(|()| ExitCode::SUCCESS),
        Command::Script { paths, update } => script(&paths, update),
    };
    result.unwrap_or_else(report)
}

fn report(error: anyhow::Error) -> ExitCode {
    // A reader that has had enough, such as `head`, is no failure to report.
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if kind != Some(io::ErrorKind::BrokenPipe) {
        output::aside(&format!("error: {error:#}"));
    }
    ExitCode::FAILURE
}

/// The runner has its own runtime, and its closing line says what failed.
fn script(paths: &[PathBuf], update: bool) -> Result<ExitCode> {
    let summary = Runner::new().update(update).run_paths(paths, &mut io::stdout())?;
    Ok(if summary.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(file: Option<PathBuf>, command: ServiceCommand) -> Result<()> {
    let file = file.or_else(Config::find);
    let config = read_config(file.as_deref())?;
    if matches!(command, ServiceCommand::Serve) {
        log("warn,turnlane=info");
    } else {
        log("off");
        config.notices.iter().for_each(|notice| output::aside(&format!("note: {notice}")));
    }
    actix_rt::System::new().block_on(async {
        signals::survive_file_size_limit()?;
        match command {
            ServiceCommand::Serve => serve::run(config, file).await,
            ServiceCommand::Chat { session } => chat::run(config, session.key).await,
            ServiceCommand::Agent { message, session, format } => {
                agent::run(config, &session.key, message, format).await
            }
            ServiceCommand::Status(format) => overview::status(config, format).await,
            ServiceCommand::Lanes(format) => overview::lanes(config, format).await,
            ServiceCommand::Sessions(command) => sessions::run(config, command).await,
            ServiceCommand::Cron(command) => cron::run(config, command).await,
            ServiceCommand::Inputs(command) => inputs::run(config, command).await,
            ServiceCommand::Tasks(args) => tasks::run(config, args).await,
        }
    })
}

fn read_config(file: Option<&Path>) -> Result<Config> {
    Ok(file.map(Config::load).transpose()?.unwrap_or_default())
}

/// Logs to standard error, as `TURNLANE_LOG` says or else as `default` does.
fn log(default: &str) {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("TURNLANE_LOG").unwrap_or_else(|_| default.into()))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // Reporting that the log cannot be written would panic when its disk is full.
        .log_internal_errors(false)
        .init();
}

//! `turnlane import`.

use std::{
    path::PathBuf,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};

use super::{args::ImportCommand, output, signals};
use crate::{
    config::Config,
    import::{Counts, Import, Ledger, Placement, Progress, Report},
    types::Error,
};

/// Rows between two lines of progress.
const STEP: u64 = 25_000;

pub(super) async fn run(file: Option<PathBuf>, command: ImportCommand) -> Result<()> {
    let ImportCommand::Openclaw { directory, apply } = command;
    signals::survive_file_size_limit()?;
    let mut signals = signals::Signals::listen()?;
    let config_file = file.or_else(Config::find).unwrap_or_else(|| "config.toml".into());
    let import = Import { from: directory, config_file, apply };

    let is_stopped = Arc::new(AtomicBool::new(false));
    let stop = is_stopped.clone();
    let mut watch = move |progress: Progress| {
        show_progress(&progress);
        if is_stopped.load(Relaxed) { Err(Error::Invalid("it was stopped".into())) } else { Ok(()) }
    };
    let mut work = pin!(tokio::task::spawn_blocking(move || import.run(&mut watch)));
    let report = tokio::select! {
        report = &mut work => report,
        _ = signals.next() => {
            stop.store(true, Relaxed);
            work.await
        }
    };
    output::line(&describe(&report?.context("nothing was imported")?, apply).join("\n"))
}

fn show_progress(&Progress { file, table, done, total }: &Progress) {
    if done == total || total > STEP && done % STEP == 0 {
        output::aside(&format!("{}: {table}: {done} of {total}", file.display()));
    }
}

fn describe(report: &Report, apply: bool) -> Vec<String> {
    let Report { files, settings, placement, ledger, state_dir } = report;
    let mut lines = Vec::new();
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.push(title.to_owned());
            lines.extend(body.iter().map(|line| format!("  {line}")));
            lines.push(String::new());
        }
    };
    section("Read", files.iter().map(|file| file.display().to_string()).collect());

    let (title, mut body) = match placement {
        Placement::Nowhere => ("Settings".into(), vec!["There are none to carry over.".into()]),
        Placement::Present(file) => (format!("Settings, already in {}", file.display()), vec![]),
        Placement::New(file) => (format!("Settings, into {}", file.display()), vec![]),
        Placement::Beside { file, .. } => (
            format!("Settings, into {}", file.display()),
            vec!["# Your configuration is left as it is: merge these into it.".into()],
        ),
    };
    let toml = settings.table.to_string();
    body.extend(toml.lines().filter(|line| !line.is_empty()).map(Into::into));
    section(&title, body);
    section(&format!("Ledger, into {}", state_dir.display()), describe_ledger(ledger));

    let mut left = settings.left.clone();
    left.extend(settings.refused.iter().map(|(key, reason)| format!("{key}: {reason}")));
    left.extend(ledger.left.iter().cloned());
    left.extend(ledger.refused.iter().map(|((table, column), count)| {
        format!("{table}.{column}: {count} of its values cannot be used here")
    }));
    left.push("everything else in the directory: transcripts, cron jobs, credentials".into());
    section("Not carried over", left);

    let end = "This was a preview, and nothing has changed. Add --apply to import.";
    lines.push(if apply { "Imported." } else { end }.into());
    lines
}

fn describe_ledger(ledger: &Ledger) -> Vec<String> {
    let counts = |kind, Counts { new, present, active }: &Counts| {
        format!(
            "{kind}: {new} new, {present} already here; {active} not ended, which become `lost`"
        )
    };
    vec![
        counts("tasks", &ledger.tasks),
        counts("flows", &ledger.flows),
        format!("results: {} not delivered, which become `dismissed`", ledger.undelivered),
        "No imported record starts work or sends a notification, now or later.".into(),
        "Each is kept for at least 7 days from the import; a `lost` one for 24 hours.".into(),
    ]
}

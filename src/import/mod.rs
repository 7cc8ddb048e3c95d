//! Moving in from an OpenClaw state directory: its queue settings and its task ledger.
//!
//! A preview takes the same steps as the import, and writes nothing.

mod document;
mod records;
mod settings;
mod target;
mod transfer;

use std::path::{Path, PathBuf};

pub(crate) use self::{
    settings::Settings,
    target::Placement,
    transfer::{Counts, Ledger, Progress},
};
use self::{target::Draft, transfer::Sources};
use crate::{
    config::Config,
    store::Intake,
    types::{Error, time},
};

/// The newest name first.
const SETTINGS_FILES: [&str; 2] = ["openclaw.json", "clawdbot.json"];

/// What is asked for.
pub(crate) struct Import {
    /// OpenClaw's state directory.
    pub from: PathBuf,
    /// turnlane's configuration file, which need not exist.
    pub config_file: PathBuf,
    pub apply: bool,
}

/// What an import did, or would do.
pub(crate) struct Report {
    /// The files that were found.
    pub files: Vec<PathBuf>,
    pub settings: Settings,
    pub placement: Placement,
    pub ledger: Ledger,
    pub state_dir: PathBuf,
}

impl Import {
    /// It blocks. An error from `watch` stops it, and after any error nothing has changed.
    pub fn run(
        &self,
        watch: &mut dyn FnMut(Progress) -> Result<(), Error>,
    ) -> Result<Report, Error> {
        let Self { from, config_file, apply } = self;
        from.read_dir().map_err(|error| cannot_read(from, &error))?;
        let settings_file =
            SETTINGS_FILES.iter().map(|name| from.join(name)).find(|it| is_there(it));
        let databases = transfer::databases(from);
        if settings_file.is_none() && databases.is_empty() {
            return Err(Error::Invalid(format!(
                "{} has no openclaw.json, state/openclaw.sqlite, tasks/runs.sqlite or \
                 flows/registry.sqlite; name OpenClaw's state directory, such as ~/.openclaw",
                from.display()
            )));
        }
        let config =
            if is_there(config_file) { Config::load(config_file)? } else { Config::default() };
        let state_dir = config.state_dir()?;
        let settings =
            settings_file.as_deref().map(Settings::read).transpose()?.unwrap_or_default();
        let placement = Placement::choose(config_file, &settings)?;
        target::keep_out(from, &state_dir, "set TURNLANE_STATE_DIR")?;
        target::keep_out(from, &std::env::temp_dir(), "set TMPDIR")?;
        if let Some(file) = placement.new_file() {
            target::keep_out(from, file, "name another file with --config")?;
        }

        let sources = Sources::open(&databases)?;
        let draft = placement.new_file().filter(|_| *apply);
        let draft = draft.map(|file| Draft::write(file, &settings)).transpose()?;
        let intake = if *apply { Intake::begin(&state_dir) } else { Intake::preview(&state_dir) }?;
        let ledger = sources.transfer(&intake, &config.limits, time::unix_ms(), watch)?;
        match draft {
            Some(draft) => draft.publish_with(|| intake.commit())?,
            None => intake.commit()?,
        }
        let files = settings_file.into_iter().chain(databases.into_iter().map(|(path, _)| path));
        Ok(Report { files: files.collect(), settings, placement, ledger, state_dir })
    }
}

/// What cannot be looked at, or is a broken link, is not absent: reading it reports why.
fn is_there(path: &Path) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    !path.symlink_metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

fn cannot_read(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot read {}: {cause}", path.display()))
}

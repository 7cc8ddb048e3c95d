//! Where the imported settings go. No file is ever overwritten.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use tempfile::NamedTempFile;
use toml::{Table, Value};

use super::{Settings, cannot_read, is_there};
use crate::types::Error;

/// What becomes of the settings.
pub(crate) enum Placement {
    /// There are none.
    Nowhere,
    /// This file has them all already.
    Present(PathBuf),
    /// They make the configuration file.
    New(PathBuf),
    /// The configuration file exists, so they go in this one, for a person to merge.
    Beside { file: PathBuf, is_present: bool },
}

impl Placement {
    pub(super) fn choose(config: &Path, settings: &Settings) -> Result<Self, Error> {
        let has_them = |file: &Path| -> Result<bool, Error> {
            let source = fs::read_to_string(file).map_err(|error| cannot_read(file, &error))?;
            Ok(source.parse().is_ok_and(|table| contains(&table, &settings.table)))
        };
        let file = config.with_extension("openclaw.toml");
        if settings.table.is_empty() {
            Ok(Self::Nowhere)
        } else if !is_there(config) {
            Ok(Self::New(config.into()))
        } else if has_them(config)? {
            Ok(Self::Present(config.into()))
        } else if !is_there(&file) || has_them(&file)? {
            Ok(Self::Beside { is_present: is_there(&file), file })
        } else {
            let (config, file) = (config.display(), file.display());
            Err(Error::Conflict(format!(
                "{config} and {file} both exist, with other settings; move the second away"
            )))
        }
    }

    pub(super) fn new_file(&self) -> Option<&Path> {
        match self {
            Self::New(file) | Self::Beside { file, is_present: false } => Some(file),
            _ => None,
        }
    }
}

fn contains(whole: &Table, part: &Table) -> bool {
    part.iter().all(|(key, value)| match (whole.get(key), value) {
        (Some(Value::Table(whole)), Value::Table(part)) => contains(whole, part),
        (found, value) => found == Some(value),
    })
}

/// The settings on disk, under a name that nothing reads.
pub(super) struct Draft {
    draft: NamedTempFile,
    file: PathBuf,
}

impl Draft {
    pub fn write(file: &Path, settings: &Settings) -> Result<Self, Error> {
        let write = || {
            let file = std::path::absolute(file)?;
            let folder = file.with_file_name("");
            let mut builder = tempfile::Builder::new();
            // As any new file: the service may run as another user.
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
            let mut draft = builder.prefix(".turnlane-partial-").tempfile_in(folder)?;
            write!(draft, "# Imported from OpenClaw.\n\n{}", settings.table)?;
            draft.as_file().sync_all()?;
            Ok(Self { draft, file })
        };
        write().map_err(|error| cannot_write(file, &error))
    }

    /// Gives the file its name, and takes that back if `commit` fails. A file can be taken back and
    /// a commit cannot, so the file goes first.
    pub fn publish_with(self, commit: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let Self { draft, file } = self;
        draft.persist_noclobber(&file).map_err(|error| cannot_write(&file, &error.error))?;
        let synced = File::open(file.with_file_name("")).and_then(|folder| folder.sync_all());
        synced
            .map_err(|error| cannot_write(&file, &error))
            .and_then(|()| commit())
            .inspect_err(|_| _ = fs::remove_file(&file))
    }
}

/// Refuses to write at `path` if that is in OpenClaw's `directory`, however either is spelled.
pub(super) fn keep_out(directory: &Path, path: &Path, fix: &str) -> Result<(), Error> {
    let is_inside = || Ok(resolve(path)?.starts_with(directory.canonicalize()?));
    if is_inside().map_err(|error| cannot_write(path, &error))? {
        let (path, directory) = (path.display(), directory.display());
        return Err(Error::Invalid(format!(
            "{path} is inside {directory}, which an import never writes to; {fix}"
        )));
    }
    Ok(())
}

/// `path` with its links followed, as far as it exists.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.components().fold(PathBuf::new(), |mut real, part| {
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
        real.canonicalize().unwrap_or(real)
    }))
}

fn cannot_write(file: &Path, cause: &io::Error) -> Error {
    Error::Invalid(format!("cannot write {}: {cause}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_commit_takes_the_file_back() {
        let folder = tempfile::tempdir().unwrap();
        let draft = Draft::write(&folder.path().join("config.toml"), &Settings::default()).unwrap();
        draft.publish_with(|| Err(Error::ShuttingDown)).unwrap_err();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_file_that_appears_meanwhile_stays_and_nothing_is_committed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config.toml");
        let draft = Draft::write(&file, &Settings::default()).unwrap();
        fs::write(&file, "mine").unwrap();
        draft.publish_with(|| panic!("committed")).unwrap_err();
        assert_eq!(fs::read_to_string(file).unwrap(), "mine");
    }
}

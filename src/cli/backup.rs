//! `turnlane backup`.

use std::{fs::File, path::Path, pin::pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::{output, signals::Signals};
use crate::{config::Config, store};

/// Copies into a private draft beside `file`, which gets its name once it is whole and on disk.
pub(super) async fn run(config: Config, file: &Path) -> Result<()> {
    let mut signals = Signals::listen()?;
    let (directory, file) = (config.state_dir()?, std::path::absolute(file)?);
    let name = file.display();
    ensure!(file.symlink_metadata().is_err(), "{name} exists; remove it, or choose another name");
    let store = store::open_for_reading(&directory)?.with_context(|| {
        format!("there is no store in {}; check TURNLANE_STATE_DIR", directory.display())
    })?;

    let cannot_write = || format!("cannot write {name}");
    let folder = file.parent().with_context(cannot_write)?;
    // A copy that fails can leave SQLite's journal beside the draft, so they get a folder.
    let drafts = tempfile::Builder::new().prefix(".turnlane-partial-").tempdir_in(folder);
    let drafts = drafts.with_context(cannot_write)?;
    let draft = tempfile::NamedTempFile::new_in(&drafts).with_context(cannot_write)?;
    let (interrupt, path) = (store.interrupter(), draft.path().to_owned());
    let mut copy = pin!(tokio::task::spawn_blocking(move || store.copy_to(&path)));
    tokio::select! {
        copied = &mut copy => copied?.with_context(|| format!("cannot copy the store to {name}"))?,
        _ = signals.next() => {
            // An interrupt is lost if the copy has not yet begun.
            while tokio::time::timeout(Duration::from_millis(10), &mut copy).await.is_err() {
                interrupt();
            }
            bail!("the backup was stopped, and nothing was written");
        }
    }

    let keep = || {
        draft.as_file().sync_all()?;
        let bytes = draft.persist_noclobber(&file)?.metadata()?.len();
        File::open(folder)?.sync_all().map(|()| bytes)
    };
    let bytes = keep().with_context(cannot_write)?;
    output::line(&format!("Wrote {name} ({bytes} bytes)."))
}

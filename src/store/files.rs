//! The database as a file: its size, its soundness, and copies of it.

use super::Reader;
#[cfg(feature = "cli")]
use {super::sql::failed, crate::types::Error};

impl Reader {
    /// The bytes in the database file and in its write-ahead log.
    pub fn file_sizes(&self) -> (u64, u64) {
        let size = |suffix| {
            let path = format!("{}{suffix}", self.0.path().unwrap_or_default());
            std::fs::metadata(path).map_or(0, |file| file.len())
        };
        (size(""), size("-wal"))
    }

    /// Reads every page, and returns the first few things that are wrong.
    #[cfg(feature = "cli")]
    pub fn damage(&self) -> Result<Vec<String>, Error> {
        let mut query = self.0.prepare("PRAGMA integrity_check(3)").map_err(failed)?;
        let findings = query.query_map([], |row| row.get(0)).and_then(Iterator::collect);
        findings
            .map(|all: Vec<String>| all.into_iter().filter(|it| it != "ok").collect())
            .map_err(failed)
    }

    /// Writes one snapshot into the empty file at an absolute `path`, while commits go on. Free
    /// pages are left out, and with them what remains of deleted text. It does not sync the file.
    #[cfg(feature = "cli")]
    pub fn copy_to(&self, path: &std::path::Path) -> Result<(), Error> {
        let path = path.as_os_str().as_encoded_bytes();
        self.0.execute("VACUUM INTO CAST(? AS TEXT)", [path]).map(drop).map_err(failed)
    }

    /// Returns a call that makes the query under way fail, from any thread.
    #[cfg(feature = "cli")]
    pub fn interrupter(&self) -> impl Fn() + Send + use<> {
        let handle = self.0.get_interrupt_handle();
        move || handle.interrupt()
    }
}

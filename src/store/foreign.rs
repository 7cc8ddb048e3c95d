//! Reading the ledger in an OpenClaw database.
//!
//! SQLite cannot read a write-ahead log without making or changing files beside it, so it is given
//! a private copy and never the original.

use std::{
    borrow::Cow,
    collections::HashMap,
    fmt::Display,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, config::DbConfig, types::ValueRef};

use crate::types::Error;

/// What follows a database's name in those of the files that hold its content.
const PARTS: [&str; 3] = ["", "-wal", "-journal"];
const DELIVERIES: &str = "task_delivery_state";

/// A table of the ledger. OpenClaw's and turnlane's have the same names and keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    Tasks,
    Flows,
}

impl Table {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tasks => "task_runs",
            Self::Flows => "flow_runs",
        }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Tasks => "task_id",
            Self::Flows => "flow_id",
        }
    }

    pub(super) fn has(self, db: &Connection, id: &str) -> rusqlite::Result<bool> {
        db.prepare_cached(&format!("SELECT 1 FROM {} WHERE {} = ?", self.name(), self.key()))?
            .exists([id])
    }
}

/// An OpenClaw database as it was at one moment.
pub(crate) struct Snapshot {
    db: Connection,
    path: PathBuf,
    tables: Vec<String>,
}

/// One row. A column that the file's version lacks reads as null.
pub(crate) struct Row<'a> {
    row: &'a rusqlite::Row<'a>,
    columns: &'a HashMap<String, usize>,
}

impl Snapshot {
    pub fn take(path: &Path) -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix("turnlane-import-").tempdir();
        let copied = folder.and_then(|folder| Ok((copy(path, folder.path())?, folder)));
        let (copy, _folder) = copied.map_err(|error| {
            let (path, temporary) = (path.display(), std::env::temp_dir());
            Error::Invalid(format!("cannot copy {path} into {}: {error}", temporary.display()))
        })?;
        // The copy holds OpenClaw's secrets. Its files are deleted as soon as they are open, so
        // that they go with this process however it ends.
        let open = || {
            let db = Connection::open(copy)?;
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            db.execute_batch(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA trusted_schema = OFF; BEGIN",
            )?;
            let tables = db
                .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            Ok(Self { db, path: path.into(), tables })
        };
        open().map_err(|error: rusqlite::Error| unreadable(path, &error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_table(&self, table: Table) -> bool {
        self.tables.iter().any(|name| name == table.name())
    }

    pub fn has(&self, table: Table, id: &str) -> Result<bool, Error> {
        table.has(&self.db, id).map_err(|error| self.unreadable(&error))
    }

    /// Checks the table's pages. Returns how many rows it has, and the columns that hold anything.
    pub fn survey(&self, table: Table) -> Result<(u64, Vec<String>), Error> {
        let deliveries = self.has_deliveries(table).then_some(DELIVERIES);
        for name in [table.name()].into_iter().chain(deliveries) {
            let check = format!("PRAGMA quick_check({name})");
            let verdict = self.db.query_row(&check, [], |row| row.get::<_, String>(0));
            if verdict.map_err(|error| self.unreadable(&error))? != "ok" {
                return Err(self.unreadable(&format!("its table {name} is damaged")));
            }
        }
        let survey = || {
            let from = self.from(table);
            let all = self.db.prepare(&format!("SELECT * FROM {from}"))?;
            let names: Vec<_> = all.column_names().collect();
            let count = |name: &&str| format!(", count(\"{}\")", name.replace('"', "\"\""));
            let counts: String = names.iter().map(count).collect();
            self.db.query_row(&format!("SELECT count(*){counts} FROM {from}"), [], |row| {
                let filled = (1..).zip(&names).filter(|(at, _)| row.get(*at).unwrap_or(false));
                Ok((row.get::<_, i64>(0)? as u64, filled.map(|(_, it)| it.to_string()).collect()))
            })
        };
        survey().map_err(|error: rusqlite::Error| self.unreadable(&error))
    }

    /// Visits the rows, oldest first. A task's row includes its delivery state.
    pub fn each(
        &self,
        table: Table,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let unreadable = |error| self.unreadable(&error);
        let sql =
            format!("SELECT * FROM {} ORDER BY created_at, {}", self.from(table), table.key());
        let mut query = self.db.prepare(&sql).map_err(unreadable)?;
        let columns = query.column_names().map(String::from).zip(0..).collect();
        let mut rows = query.query([]).map_err(unreadable)?;
        while let Some(row) = rows.next().map_err(unreadable)? {
            visit(&Row { row, columns: &columns })?;
        }
        Ok(())
    }

    pub fn unreadable(&self, cause: &dyn Display) -> Error {
        unreadable(&self.path, cause)
    }

    fn has_deliveries(&self, table: Table) -> bool {
        table == Table::Tasks && self.tables.iter().any(|name| name == DELIVERIES)
    }

    fn from(&self, table: Table) -> String {
        let join = format!("LEFT JOIN {DELIVERIES} USING (task_id)");
        let join = if self.has_deliveries(table) { &join } else { "" };
        format!("{} NOT INDEXED {join}", table.name())
    }
}

impl Row<'_> {
    /// The column's text, unless it is null or blank.
    pub fn text(&self, column: &str) -> Option<Cow<'_, str>> {
        let text = match self.value(column) {
            ValueRef::Null => return None,
            ValueRef::Integer(number) => number.to_string().into(),
            ValueRef::Real(number) => number.to_string().into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes),
        };
        Some(text).filter(|text| !text.trim().is_empty())
    }

    fn value(&self, column: &str) -> ValueRef<'_> {
        self.columns.get(column).and_then(|at| self.row.get_ref(*at).ok()).unwrap_or(ValueRef::Null)
    }
}

fn unreadable(path: &Path, cause: &dyn Display) -> Error {
    Error::Invalid(format!("cannot read {}: {cause}", path.display()))
}

/// Copies a database into `folder`. Parts from different moments would not fit together, so it
/// starts again if any has changed meanwhile.
fn copy(database: &Path, folder: &Path) -> io::Result<PathBuf> {
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    // The log of a database that is reached through a link is beside the real file.
    let (database, copy) = (database.canonicalize()?, folder.join("copy"));
    let part = |path: &Path, suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        PathBuf::from(name)
    };
    let stamps = || {
        PARTS.map(|suffix| {
            let file = part(&database, suffix).metadata().ok()?;
            Some((file.len(), file.modified().ok()))
        })
    };
    for _ in 0..3 {
        let before = stamps();
        for suffix in PARTS {
            let mut to = File::create(part(&copy, suffix))?;
            match File::open(part(&database, suffix)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                from => _ = io::copy(&mut from?, &mut to)?,
            }
        }
        if stamps() == before {
            return Ok(copy);
        }
    }
    Err(io::Error::other("it keeps changing; stop OpenClaw, then try again"))
}

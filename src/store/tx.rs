//! Transactions on what no session owns: tasks, flows and the like.

use std::cell::RefCell;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::sql::failed;
use crate::types::{Error, TaskRecord};

/// A database error. It becomes [`Error::Store`] on its way out of this folder.
pub(crate) struct Failed(pub(super) rusqlite::Error);

impl From<rusqlite::Error> for Failed {
    fn from(error: rusqlite::Error) -> Self {
        Self(error)
    }
}

impl From<Failed> for Error {
    fn from(Failed(error): Failed) -> Self {
        failed(error)
    }
}

pub(super) type Result<T, E = Failed> = std::result::Result<T, E>;

/// One view of the database: a snapshot for a read, or the writer's transaction for an edit.
/// Its queries are in the files of their subjects.
pub(crate) struct Tx<'a> {
    pub(super) db: &'a Connection,
    /// The time, in milliseconds since the Unix epoch.
    pub now: i64,
    /// The tasks to announce once this has committed.
    pub(super) changed: RefCell<Vec<TaskRecord>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(db: &'a Connection, now: i64) -> Self {
        Self { db, now, changed: RefCell::default() }
    }

    /// Writes a row that means nothing, so that the commit has to reach the disk.
    pub(super) fn touch(&self) -> Result<()> {
        Ok(self.db.execute_batch(
            "INSERT INTO profiles (session) VALUES (0); DELETE FROM profiles WHERE session = 0",
        )?)
    }
}

/// Does its work, and returns whether that is to be kept and how to answer once the commit is known.
pub(super) type Edit = Box<dyn FnOnce(Result<&Tx<'_>, Error>) -> (bool, Answer) + Send>;
pub(super) type Answer = Box<dyn FnOnce(Result<(), Error>) + Send>;

/// Runs `edits` in one commit. One that refuses is rolled back alone.
pub(super) fn commit(
    db: &mut Connection,
    edits: Vec<Edit>,
    now: i64,
) -> (Vec<Answer>, Result<Vec<TaskRecord>, Error>) {
    let (mut edits, mut answers) = (edits.into_iter(), Vec::new());
    let attempt = || {
        let mut transaction = Transaction::new(db, TransactionBehavior::Immediate)?;
        let mut changed = Vec::new();
        while edits.len() > 0 {
            let savepoint = transaction.savepoint()?;
            let tx = Tx::new(&savepoint, now);
            let Some((is_kept, answer)) = edits.next().map(|edit| edit(Ok(&tx))) else { break };
            answers.push(answer);
            if is_kept {
                changed.extend(tx.changed.into_inner());
                savepoint.commit()?;
            } else {
                savepoint.finish()?;
            }
        }
        transaction.commit().map(|()| changed)
    };
    let result = { attempt }().map_err(failed);
    if let Err(error) = &result {
        answers.extend(edits.map(|edit| edit(Err(error.clone())).1));
    }
    (answers, result)
}

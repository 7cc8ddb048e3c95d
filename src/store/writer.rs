//! The one writer: runs a batch of jobs, with all their writes in one transaction.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::{Committed, Loaded, Reader, Write, apply, prune::Pass, read, sql::failed};
use crate::{
    feed::Feed,
    types::{Error, Event, SessionKey},
};

type Done<T> = Box<dyn FnOnce(T) + Send>;

pub(super) enum Job {
    Write(Write, Done<Committed>),
    Load(SessionKey, Done<Result<Loaded, Error>>),
    Prune(Pass, oneshot::Sender<Result<Option<Pass>, Error>>),
    /// Closes the readers first, so that the writer is last and folds the log into the database.
    Close(Vec<Reader>, oneshot::Sender<()>),
}

impl Job {
    pub fn refuse(self, error: Error) {
        match self {
            Self::Write(_, done) => done(Committed::Failed(error)),
            Self::Load(_, done) => done(Err(error)),
            Self::Prune(_, to) => _ = to.send(Err(error)),
            Self::Close(..) => {}
        }
    }
}

/// A finished job, on its way to the actors' thread.
#[expect(clippy::large_enum_variant, reason = "nearly all are writes")]
pub(super) enum Completion {
    /// With the number of the write's last event, if it committed.
    Write(Write, Done<Committed>, Committed, Option<u64>),
    Other(Box<dyn FnOnce() + Send>),
}

impl Completion {
    /// The session hears first, so whatever a subscriber then sends finds it already moved on.
    pub fn announce(self, feed: &Feed) {
        match self {
            Self::Write(write, done, committed, last_seq) => {
                done(committed);
                let Some(last_seq) = last_seq else { return };
                let first_seq = last_seq + 1 - write.events.len() as u64;
                for (kind, seq) in write.events.into_iter().zip(first_seq..) {
                    feed.publish(Event { seq: Some(seq), session: write.session.clone(), kind });
                }
            }
            Self::Other(done) => done(),
        }
    }
}

pub(super) struct Writer<C> {
    /// `None` once closed.
    connection: Option<Connection>,
    /// Gives the time that rows are stamped with.
    clock: C,
    commits: Arc<AtomicU64>,
}

impl<C: Fn() -> i64> Writer<C> {
    pub fn new(connection: Connection, clock: C, commits: &Arc<AtomicU64>) -> Self {
        Self { connection: Some(connection), clock, commits: commits.clone() }
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_some()
    }

    /// Commits the batch's writes, then runs its other jobs.
    pub fn run(&mut self, batch: Vec<Job>) -> Vec<Completion> {
        let writes = batch.iter().filter_map(|job| match job {
            Job::Write(write, _) => Some(write),
            _ => None,
        });
        let mut results = self.commit(&writes.collect::<Vec<_>>()).into_iter();
        let mut complete = |job| match job {
            Job::Write(write, done) => {
                let (committed, last_seq) = results.next().expect("one result for each write");
                Completion::Write(write, done, committed, last_seq)
            }
            Job::Load(key, done) => {
                let loaded = self.with_connection(|connection| read::load(connection, &key));
                Completion::Other(Box::new(|| done(loaded)))
            }
            Job::Prune(pass, to) => {
                let now = (self.clock)();
                let rest = self.with_connection(|connection| pass.step(connection, now));
                Completion::Other(Box::new(|| _ = to.send(rest)))
            }
            Job::Close(readers, to) => {
                drop(readers);
                self.connection = None;
                Completion::Other(Box::new(|| _ = to.send(())))
            }
        };
        batch.into_iter().map(&mut complete).collect()
    }

    fn with_connection<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        work(self.connection.as_mut().ok_or(Error::ShuttingDown)?).map_err(failed)
    }

    fn commit(&mut self, writes: &[&Write]) -> Vec<(Committed, Option<u64>)> {
        let all_fail = |error: Error| {
            writes.iter().map(|_| (Committed::Failed(error.clone()), None)).collect()
        };
        if writes.is_empty() {
            return Vec::new();
        }
        let Some(connection) = &mut self.connection else { return all_fail(Error::ShuttingDown) };
        let now = (self.clock)();
        let attempt = Transaction::new(connection, TransactionBehavior::Immediate).and_then(|tx| {
            let changes_before = tx.total_changes();
            let results = apply::batch(&tx, writes, now)?;
            let changed = tx.total_changes() != changes_before;
            tx.commit().map(|()| (results, changed))
        });
        match attempt {
            Ok((results, changed)) => {
                self.commits.fetch_add(u64::from(changed), Relaxed);
                results
            }
            // One write that can never succeed must not take its neighbours with it.
            Err(error) if writes.len() > 1 && !affects_every_write(&error) => {
                writes.iter().flat_map(|write| self.commit(&[write])).collect()
            }
            Err(error) => {
                tracing::error!(%error, writes = writes.len(), "commit failed");
                all_fail(failed(error))
            }
        }
    }
}

fn affects_every_write(error: &rusqlite::Error) -> bool {
    use ErrorCode::{DatabaseBusy, DatabaseLocked, DiskFull, ReadOnly, SystemIoFailure};
    let code = error.sqlite_error_code();
    matches!(code, Some(DatabaseBusy | DatabaseLocked | DiskFull | ReadOnly | SystemIoFailure))
}

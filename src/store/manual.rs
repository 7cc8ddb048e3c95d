//! The writer for scripts: on the actors' own thread, with commits that can be held and failed.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, sync::Arc};

use tokio::sync::Notify;

use super::{
    Database, Store,
    writer::{Job, Writer},
};
use crate::{feed::Feed, types::Error};

/// What becomes of a commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Finish,
    Fail,
}

/// Decides each commit. It starts out finishing them all.
#[derive(Clone)]
pub(crate) struct Gate(Rc<(RefCell<State>, Notify)>);

struct State {
    /// The verdict for every commit. With none, commits are held.
    standing: Option<Verdict>,
    /// Verdicts for the commits that are held, oldest first.
    single: VecDeque<Verdict>,
    is_holding: bool,
}

impl Gate {
    pub fn new() -> Self {
        let state =
            State { standing: Some(Verdict::Finish), single: VecDeque::new(), is_holding: false };
        Self(Rc::new((RefCell::new(state), Notify::new())))
    }

    /// Gives every commit from now on this verdict, or holds them.
    pub fn set(&self, standing: Option<Verdict>) {
        self.0.0.borrow_mut().standing = standing;
        self.0.1.notify_one();
    }

    /// Decides the oldest held commit. False if none is held.
    pub fn decide(&self, verdict: Verdict) -> bool {
        let mut state = self.0.0.borrow_mut();
        if state.is_holding {
            state.single.push_back(verdict);
            self.0.1.notify_one();
        }
        state.is_holding
    }

    async fn verdict(&self) -> Verdict {
        loop {
            {
                let mut state = self.0.0.borrow_mut();
                let verdict = state.single.pop_front().or(state.standing);
                state.is_holding = verdict.is_none();
                if let Some(verdict) = verdict {
                    return verdict;
                }
            }
            self.0.1.notified().await;
        }
    }
}

impl Store {
    /// Starts a writer that commits each write alone, when `gate` lets it.
    pub fn start_manual(
        database: Database,
        feed: Arc<Feed>,
        gate: Gate,
        clock: impl Fn() -> i64 + Send + Sync + 'static,
    ) -> Self {
        let (store, mut jobs) = Self::new(database.path, Arc::new(clock), None);
        let mut writer = Writer::new(database.connection, &store, feed.metrics.clone());
        actix_rt::spawn(async move {
            while writer.is_open()
                && let Some(job) = jobs.recv().await
            {
                let is_commit = match &job {
                    Job::Write(write, _) => write.needs_commit(),
                    Job::Edit(_) => true,
                    Job::Other(_) => false,
                };
                if is_commit && gate.verdict().await == Verdict::Fail {
                    job.refuse(Error::Store("the script failed this commit".into()));
                } else {
                    writer.run(vec![job]).into_iter().for_each(|done| done.announce(&feed));
                }
            }
        });
        store
    }
}

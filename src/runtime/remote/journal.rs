//! Remembers a lease's steps by their numbers, so that a repeat gets the first one's answer.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use futures_util::{FutureExt, future::Shared};
use tokio::sync::oneshot;

use super::wire::{Done, Step};
use crate::types::Error;

/// How many answers that hand nothing over are kept. One with a steer or a person's answer is kept
/// to the end of the run, so no number of deltas can push it out.
const BLANKS_KEPT: usize = 1024;

pub(super) type Outcome = Result<Arc<Done>, Error>;

type Awaited = Shared<oneshot::Receiver<Outcome>>;

#[derive(Default)]
pub(super) struct Journal {
    /// Each step's fingerprint and outcome.
    steps: HashMap<u64, (u64, Awaited)>,
    hasher: RandomState,
    /// Oldest first.
    blanks: VecDeque<u64>,
    /// The highest number that has been forgotten.
    forgotten: Option<u64>,
}

impl Journal {
    /// The outcome of step `seq`. If it is new, `send` has it carried out.
    pub fn enter(
        &mut self,
        seq: u64,
        step: Step,
        send: impl FnOnce(Step, oneshot::Sender<Outcome>) -> Result<(), Error>,
    ) -> Result<Awaited, Error> {
        let fingerprint = self.hasher.hash_one(&step);
        let refuse = |why| Err(Error::Invalid(format!("step {seq} {why}; number steps upwards")));
        match self.steps.get(&seq) {
            Some((known, outcome)) if *known == fingerprint => Ok(outcome.clone()),
            Some(_) => refuse("was already sent with other content"),
            None if Some(seq) <= self.forgotten => refuse("is too old to be repeated"),
            None => {
                let (to, outcome) = oneshot::channel();
                send(step, to)?;
                let outcome = outcome.shared();
                self.steps.insert(seq, (fingerprint, outcome.clone()));
                Ok(outcome)
            }
        }
    }

    pub fn settle(&mut self, seq: u64, outcome: &Outcome) {
        match outcome {
            // It changed nothing and may work next time.
            Err(Error::Store(_)) => _ = self.steps.remove(&seq),
            Ok(done) if !done.is_blank() => {}
            _ => self.blanks.push_back(seq),
        }
        if self.blanks.len() > BLANKS_KEPT
            && let Some(oldest) = self.blanks.pop_front()
        {
            self.steps.remove(&oldest);
            self.forgotten = self.forgotten.max(Some(oldest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(journal: &mut Journal, seq: u64, done: Done) -> Result<bool, Error> {
        let (mut is_new, outcome) = (false, Ok(Arc::new(done)));
        let step = Step::Stream { text: seq.to_string() };
        drop(journal.enter(seq, step, |_, _| {
            is_new = true;
            Ok(())
        })?);
        is_new.then(|| journal.settle(seq, &outcome));
        Ok(is_new)
    }

    #[test]
    fn a_long_stream_is_forgotten_and_what_was_handed_over_is_not() {
        let mut journal = Journal::default();
        let granted = Done { approved: Some(true), ..Done::default() };
        assert_eq!(take(&mut journal, 1, granted), Ok(true));
        for seq in 2..5000 {
            assert_eq!(take(&mut journal, seq, Done::default()), Ok(true));
        }
        assert_eq!(journal.steps.len(), BLANKS_KEPT + 1);
        assert_eq!(take(&mut journal, 1, Done::default()), Ok(false));
        assert_eq!(take(&mut journal, 4999, Done::default()), Ok(false));
        assert!(matches!(take(&mut journal, 2, Done::default()), Err(Error::Invalid(_))));
    }
}

//! Inputs on their way to a program that confirms them late.

use super::{RunContext, Settlement, Step, StepAnswer};
use crate::{
    steering::Lease,
    types::{Error, Place, Prompt},
};

/// A batch of steers, or an answer to a question, whose delivery has begun.
///
/// Say what became of it. Dropping it says that it did not arrive: steers are queued again, and
/// an answer, which is never sent twice, ends `uncertain`.
#[must_use = "dropping a handover says that it was not delivered"]
pub struct Handover {
    run: RunContext,
    places: Vec<Place>,
    prompts: Vec<Prompt>,
    _lease: Option<Lease>,
}

impl Handover {
    pub(super) fn of_lease(run: RunContext, lease: Lease) -> Self {
        Self { run, places: lease.places.clone(), prompts: Vec::new(), _lease: Some(lease) }
    }

    pub(super) fn of_answer(run: RunContext, answer: StepAnswer) -> Self {
        let (places, prompts) = answer.into_iter().unzip();
        Self { run, places, prompts, _lease: None }
    }

    pub(super) fn receive(&mut self, claimed: StepAnswer) {
        (self.places, self.prompts) = claimed.into_iter().unzip();
    }

    /// What to deliver, in arrival order.
    pub fn prompts(&self) -> &[Prompt] {
        &self.prompts
    }

    /// The other program has confirmed that it has them. Record the results of open calls first:
    /// a steer ends those that are left as `aborted`.
    pub async fn consumed(self) -> Result<(), Error> {
        self.settle(Settlement::Consumed).await
    }

    /// There is no telling whether they arrived. They end `uncertain` and are never replayed.
    pub async fn uncertain(self) -> Result<(), Error> {
        self.settle(Settlement::Uncertain).await
    }

    async fn settle(mut self, settlement: Settlement) -> Result<(), Error> {
        self.run.step(Step::Settle(std::mem::take(&mut self.places), settlement)).await.map(drop)
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if !self.places.is_empty() {
            drop(
                self.run.step(Step::Settle(std::mem::take(&mut self.places), Settlement::Returned)),
            );
        }
    }
}

impl std::fmt::Debug for Handover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handover").field("prompts", &self.prompts).finish_non_exhaustive()
    }
}

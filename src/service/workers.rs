//! The calls of remote workers.

use std::sync::Arc;

use super::Handle;
use crate::{
    runtime::remote::{
        NAME, Reach,
        wire::{Assignment, Done, Finish, LeaseId, Step},
    },
    types::{Error, names},
};

impl Handle {
    /// Waits a while for a run of one of `agents`, or with none, of any that the caller reaches.
    pub(crate) async fn claim(&self, agents: Vec<String>) -> Result<Option<LeaseId>, Error> {
        let (config, confinement) = (self.config(), self.caller.confinement.clone());
        let remote = config.agents.iter().filter(|(_, it)| it.runtime.as_deref() == Some(NAME));
        let mut known: Vec<_> = remote.map(|(name, _)| name.clone()).collect();
        known.retain(|name| confinement.allows_agent(name));
        if let Some(name) = agents.iter().find(|name| !known.contains(name)) {
            return Err(Error::Invalid(names::unknown("remote agent", name, &known)));
        }
        if known.is_empty() {
            let principal = &self.caller.owner.principal;
            return Err(Error::Invalid(format!(
                "no agent that `{principal}` may serve has `runtime = \"{NAME}\"`"
            )));
        }
        known.retain(|name| agents.is_empty() || agents.contains(name));
        let reach = Reach { agents: known, confinement };
        // A run whose worker left just as it began may still need one during the drain.
        let claim = self.service.workers.claim(&self.caller, reach, config);
        self.service.stopped.run_until_cancelled(claim).await.ok_or(Error::ShuttingDown)
    }

    pub(crate) async fn start_run(&self, id: LeaseId, history: usize) -> Result<Assignment, Error> {
        self.service.workers.lease(id, &self.caller)?.start(history).await
    }

    pub(crate) async fn heartbeat(&self, id: LeaseId) -> Result<(), Error> {
        self.service.workers.lease(id, &self.caller)?.heartbeat().await
    }

    pub(crate) async fn step(
        &self,
        id: LeaseId,
        seq: u64,
        step: Step,
    ) -> Result<Option<Arc<Done>>, Error> {
        self.service.workers.lease(id, &self.caller)?.step(seq, step).await
    }

    pub(crate) fn finish_run(&self, id: LeaseId, finish: Finish) -> Result<(), Error> {
        match self.service.workers.lease(id, &self.caller) {
            Err(_) if self.service.workers.has_finished(id) => Ok(()),
            lease => lease?.finish(finish),
        }
    }
}

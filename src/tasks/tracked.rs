//! Tasks whose work is the host's own, or the scheduler's.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{NewTask, Tasks, spawn};
use crate::{
    ledger::TaskDraft,
    types::{Caller, Error, RunId, SessionKey, TaskId, TaskOutcome, TaskRecord, TaskRuntime},
};

/// Says that something in this process is doing a task's work.
#[derive(Clone, Default)]
pub(super) struct Backing {
    pub cancel: CancellationToken,
    pub gone: CancellationToken,
}

/// The host's hold on a task that it does itself.
///
/// While it exists the task is alive. If it is dropped before [`Tracked::finish`], the task ends
/// `lost` five minutes later, or `cancelled` at once if that had been asked for.
#[must_use = "dropping it says that nothing is doing the task's work"]
pub struct Tracked {
    tasks: Arc<Tasks>,
    id: TaskId,
    backing: Backing,
}

impl Tasks {
    pub fn back(self: &Arc<Self>, id: TaskId) -> Tracked {
        let backing = self.backings.lock().entry(id.clone()).or_default().clone();
        Tracked { tasks: self.clone(), id, backing }
    }

    pub fn is_backed(&self, id: &TaskId) -> bool {
        self.backings.lock().contains_key(id)
    }

    pub async fn track(
        self: &Arc<Self>,
        session: &SessionKey,
        by: &Caller,
        new: NewTask,
    ) -> Result<Tracked, Error> {
        if new.input.id.is_some() {
            return Err(Error::Invalid(
                "the host's own work cannot be repeated by id; leave it out".into(),
            ));
        }
        self.track_draft(self.draft(TaskRuntime::Host, session, by, &new)?.0).await
    }

    pub async fn track_draft(self: &Arc<Self>, draft: TaskDraft) -> Result<Tracked, Error> {
        let tracked = self.back(draft.id.clone());
        self.sessions.store.edit(|tx| spawn::create(tx, draft)).await.map(|_| tracked)
    }
}

impl Tracked {
    /// The task's id.
    pub fn id(&self) -> &TaskId {
        &self.id
    }

    /// Says that the work has begun.
    pub async fn start(&self) -> Result<TaskRecord, Error> {
        self.start_run(None).await
    }

    pub(crate) async fn start_run(&self, run: Option<RunId>) -> Result<TaskRecord, Error> {
        self.tasks.amend(&self.id, move |task, now| task.start(run, now)).await
    }

    /// Says what the work is doing. It also says that it has begun.
    pub async fn progress(&self, progress: &str) -> Result<TaskRecord, Error> {
        let progress = progress.to_owned();
        self.tasks.amend(&self.id, move |task, now| task.progress(&progress, now)).await
    }

    /// Says how the work ended. The first outcome stands, so after an error it is safe to repeat.
    pub async fn finish(&self, outcome: TaskOutcome) -> Result<TaskRecord, Error> {
        if let TaskOutcome::Succeeded(result) = &outcome {
            let limit = self.tasks.sessions.config.load().limits.model_bytes;
            Error::check_size("the result", result.len(), limit, "limits.model_bytes")?;
        }
        self.tasks.amend(&self.id, move |task, now| task.end(outcome, now)).await
    }

    /// Waits until someone asks for the task to be cancelled. They wait in turn until it has ended.
    pub async fn cancelled(&self) {
        self.backing.cancel.cancelled().await;
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.tasks.backings.lock().remove(&self.id);
        self.backing.gone.cancel();
    }
}

impl std::fmt::Debug for Tracked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tracked").field("id", &self.id).finish_non_exhaustive()
    }
}

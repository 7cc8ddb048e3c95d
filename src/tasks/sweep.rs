//! The sweeper: finds lost tasks, repairs cleanup times and prunes. It costs what is due.

use std::{collections::HashSet, time::Duration};

use super::Tasks;
use crate::{
    ledger::Task,
    store::Tx,
    types::{Error, Maintenance, TaskId, TaskStatus},
};

const FIRST: Duration = Duration::from_secs(5);
const EVERY: Duration = Duration::from_mins(1);
/// Records of each kind in one transaction, so that sessions' writes go in between.
const STEP: u32 = 1000;

/// What a sweep would do now.
#[derive(Default)]
pub(crate) struct Survey {
    pub work: Maintenance,
    /// The active tasks that have lost or regained their backing, or been without it too long.
    to_reconcile: Vec<TaskId>,
    has_active_tasks: bool,
    next_prune: Option<i64>,
}

impl Survey {
    /// `backed` is the tasks in hand in the process that owns the store. Any other process has no
    /// way to know them, and takes no task to be gone that the owner has not found to be.
    pub fn take(
        tx: &Tx<'_>,
        backed: Option<&dyn Fn(&TaskId) -> bool>,
        owner_is_dead: bool,
    ) -> Result<Self, Error> {
        let mut survey = Self::default();
        for before in tx.active_tasks()? {
            let (mut task, id) = (before.clone(), before.record.task_id.clone());
            let is_backed = backed.map_or(task.private.gone_since.is_none(), |backed| backed(&id));
            task.reconcile(is_backed || tx.has_open_work(&task)?, owner_is_dead, tx.now);
            survey.has_active_tasks = true;
            survey.work.lost += u64::from(task.record.status == TaskStatus::Lost);
            survey.to_reconcile.extend((task != before).then_some(id));
        }
        survey.work.repaired = tx.tasks_to_repair(STEP)?.len() as u64;
        (survey.work.pruned, survey.work.flows_pruned, survey.next_prune) = tx.prunable()?;
        Ok(survey)
    }
}

impl Tasks {
    /// Runs until it is dropped. With no active task, it sleeps until a record is due or changes.
    pub async fn sweep_regularly(&self) {
        tokio::time::sleep(FIRST).await;
        loop {
            let swept = self.sweep(false).await;
            tokio::time::sleep(EVERY).await;
            match swept {
                Ok(Survey { has_active_tasks: false, next_prune, .. }) => {
                    let pause = next_prune.map(|at| self.sessions.store.until(at));
                    tokio::select! {
                        () = self.sweep_wanted.notified() => {}
                        () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                    }
                }
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "a sweep of the task ledger failed"),
            }
        }
    }

    pub async fn survey(&self, owner_is_dead: bool) -> Result<Survey, Error> {
        let backed = self.backed();
        self.sessions
            .store
            .view(move |tx| Survey::take(tx, Some(&|id| backed.contains(id)), owner_is_dead))
            .await
    }

    /// Sweeps, and returns what it did. At start-up the last owner is dead, which is proof enough
    /// that a task with nothing behind it is lost.
    pub async fn sweep(&self, owner_is_dead: bool) -> Result<Survey, Error> {
        let mut survey = self.survey(owner_is_dead).await?;
        let (due, store) = (std::mem::take(&mut survey.work), &self.sessions.store);
        for ids in survey.to_reconcile.chunks(STEP as usize).map(<[_]>::to_vec) {
            let backed = self.backed();
            survey.work.lost +=
                store.edit(move |tx| reconcile(tx, &ids, &backed, owner_is_dead)).await?;
        }
        // Pruning can wait for the first sweep, so that it never slows start-up.
        let mut has_more = !owner_is_dead && due.repaired + due.pruned + due.flows_pruned > 0;
        while has_more {
            let (repaired, (pruned, flows)) =
                store.edit(|tx| Ok((repair(tx)?, tx.prune_ledger(STEP)?))).await?;
            survey.work.repaired += repaired;
            survey.work.pruned += pruned;
            survey.work.flows_pruned += flows;
            has_more = repaired.max(pruned).max(flows) == u64::from(STEP);
        }
        Ok(survey)
    }

    fn backed(&self) -> HashSet<TaskId> {
        self.backings.lock().keys().cloned().collect()
    }
}

fn reconcile(
    tx: &Tx<'_>,
    ids: &[TaskId],
    backed: &HashSet<TaskId>,
    owner_is_dead: bool,
) -> Result<u64, Error> {
    let mut lost = 0;
    for id in ids {
        let Some(mut task) = tx.task(id)?.filter(Task::is_active) else { continue };
        let is_backed = backed.contains(id) || tx.has_open_work(&task)?;
        tx.change_task(&mut task, |task| task.reconcile(is_backed, owner_is_dead, tx.now))?;
        lost += u64::from(!task.is_active());
    }
    Ok(lost)
}

fn repair(tx: &Tx<'_>) -> Result<u64, Error> {
    let mut tasks = tx.tasks_to_repair(STEP)?;
    tasks.iter_mut().try_for_each(|task| tx.change_task(task, Task::repair_cleanup))?;
    Ok(tasks.len() as u64)
}

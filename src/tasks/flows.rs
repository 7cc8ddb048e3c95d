//! Managed flows, and cancelling any flow.

use super::{Tasks, check_control};
use crate::{
    session::validate,
    store::Tx,
    types::{Caller, Confinement, Error, FlowChange, FlowRecord, SessionKey, SyncMode, TaskId},
};

impl Tasks {
    pub async fn create_flow(
        &self,
        session: SessionKey,
        by: &Caller,
        goal: &str,
    ) -> Result<FlowRecord, Error> {
        validate::text(goal, &[], &self.sessions.config.load().limits)?;
        let (owner, goal) = (by.owner.clone(), goal.to_owned());
        let create = self.sessions.store.edit(move |tx| {
            let flow = FlowRecord::new(SyncMode::Managed, session, owner, &goal, tx.now);
            tx.save_flow(&flow)?;
            Ok(flow)
        });
        create.await
    }

    pub async fn change_flow(
        &self,
        lookup: &str,
        by: &Caller,
        revision: u64,
        change: FlowChange,
    ) -> Result<FlowRecord, Error> {
        let limits = self.sessions.config.load().limits;
        match &change {
            FlowChange::Resume { state: json, .. }
            | FlowChange::Finish { state: json }
            | FlowChange::Wait { on: json } => validate::json("the flow's state", json, &limits)?,
            FlowChange::Block { task, .. } | FlowChange::Link { task } => {
                validate::name("the task's id", task.as_str(), &limits)?
            }
            FlowChange::Fail { .. } => {}
        }
        self.edit_flow(lookup, by, move |tx, flow, by| {
            flow.change(revision, change.clone(), tx.now)?;
            match change {
                FlowChange::Link { task } => link(tx, flow, &task, by),
                _ => Ok(()),
            }
        })
        .await
    }

    /// The request is stored first, so it outlives a restart. It returns once the flow has ended.
    pub async fn cancel_flow(&self, lookup: &str, by: &Caller) -> Result<FlowRecord, Error> {
        let flow = self.edit_flow(lookup, by, |tx, flow, _| {
            if !flow.status.is_active() {
                return Err(Error::TooLate(format!(
                    "too late: flow `{}` has already ended as {}",
                    flow.flow_id, flow.status
                )));
            }
            flow.request_cancel(tx.now);
            let mut tasks = tx.active_flow_tasks(&flow.flow_id)?;
            for task in &mut tasks {
                tx.change_task(task, |task| task.request_cancel(false, tx.now))?;
                tx.stop_descendants(task)?;
            }
            flow.follow(None, !tasks.is_empty(), tx.now);
            Ok(())
        });
        let (id, store) = (flow.await?.flow_id, &self.sessions.store);
        let flow = id.clone();
        let active = store.view(move |tx| Ok(tx.active_flow_tasks(&flow)?)).await?;
        self.all_ended(active.into_iter().map(|task| task.record).collect()).await?;
        store.view(move |tx| tx.find_flow(id.as_str(), Confinement::OPEN)).await
    }

    async fn edit_flow<E>(&self, lookup: &str, by: &Caller, edit: E) -> Result<FlowRecord, Error>
    where
        E: FnOnce(&Tx<'_>, &mut FlowRecord, &Caller) -> Result<(), Error> + Send + 'static,
    {
        let (lookup, by) = (lookup.to_owned(), by.clone());
        let edited = self.sessions.store.edit(move |tx| {
            let mut flow = tx.find_flow(&lookup, &by.confinement)?;
            by.check_controls(&flow.owner, &flow.flow_id)?;
            edit(tx, &mut flow, &by)?;
            tx.save_flow(&flow)?;
            Ok(flow)
        });
        edited.await.inspect(|_| self.sweep_wanted.notify_one())
    }
}

/// Moves a task into `flow`. The flow that only mirrored it has nothing left to do, and goes.
fn link(tx: &Tx<'_>, flow: &FlowRecord, task: &TaskId, by: &Caller) -> Result<(), Error> {
    let mut task = tx.find_task(task.as_str(), &by.confinement)?;
    check_control(by, &task)?;
    let former = task.record.parent_flow_id.as_ref().filter(|former| **former != flow.flow_id);
    if let Some(former) =
        former.and_then(|former| tx.find_flow(former.as_str(), Confinement::OPEN).ok())
    {
        if former.sync_mode == SyncMode::Managed {
            return Err(Error::Conflict(format!(
                "task `{}` is part of flow `{}`",
                task.record.task_id, former.flow_id
            )));
        }
        tx.delete_flow(&former.flow_id)?;
    }
    Ok(tx.change_task(&mut task, |task| task.record.parent_flow_id = Some(flow.flow_id.clone()))?)
}

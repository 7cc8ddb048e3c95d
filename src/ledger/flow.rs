//! A flow's life.

use std::sync::Arc;

use serde_json::Value;

use super::{Task, retention};
use crate::types::{
    Error, FlowChange, FlowId, FlowRecord, FlowStatus, Owner, SessionKey, SyncMode, TaskStatus,
    text,
};

pub(super) fn short(text: &str) -> Arc<str> {
    text::line(text, 400).into()
}

impl FlowRecord {
    pub(crate) fn new(
        sync_mode: SyncMode,
        owner_key: SessionKey,
        owner: Owner,
        goal: &str,
        now: i64,
    ) -> Self {
        Self {
            flow_id: FlowId::generate(),
            sync_mode,
            owner_key,
            owner,
            revision: 0,
            status: FlowStatus::Queued,
            goal: short(goal),
            current_step: None,
            state: Value::Null,
            wait: Value::Null,
            blocked_task_id: None,
            blocked_summary: None,
            cancel_requested_at: None,
            created_at: now,
            updated_at: now,
            ended_at: None,
        }
    }

    pub(crate) fn prune_at(&self) -> Option<i64> {
        Some(self.ended_at? + retention(self.status == FlowStatus::Lost))
    }

    /// Refuses new work for a flow that the host does not drive, or that is over or being cancelled.
    pub(crate) fn check_open(&self) -> Result<(), Error> {
        let problem = match self.status {
            _ if self.sync_mode == SyncMode::Mirrored => "only mirrors its task",
            status if !status.is_active() => "has ended",
            _ if self.cancel_requested_at.is_some() => "is being cancelled",
            _ => return Ok(()),
        };
        Err(Error::Conflict(format!("flow `{}` {problem}", self.flow_id)))
    }

    pub(crate) fn change(
        &mut self,
        revision: u64,
        change: FlowChange,
        now: i64,
    ) -> Result<(), Error> {
        self.check_open()?;
        if revision != self.revision {
            let Self { flow_id, revision: current, .. } = self;
            return Err(Error::Conflict(format!(
                "flow `{flow_id}` is at revision {current}, not {revision}; read it again"
            )));
        }
        if !matches!(change, FlowChange::Link { .. }) {
            (self.wait, self.blocked_task_id, self.blocked_summary) = (Value::Null, None, None);
        }
        let status = match change {
            FlowChange::Link { .. } => self.status,
            FlowChange::Resume { step, state } => {
                (self.current_step, self.state) = (Some(short(&step)), state);
                FlowStatus::Running
            }
            FlowChange::Wait { on } => {
                self.wait = on;
                FlowStatus::Waiting
            }
            FlowChange::Block { task, reason } => {
                (self.blocked_task_id, self.blocked_summary) = (Some(task), Some(short(&reason)));
                FlowStatus::Blocked
            }
            FlowChange::Finish { state } => {
                self.state = state;
                FlowStatus::Succeeded
            }
            FlowChange::Fail { reason } => {
                self.blocked_summary = Some(short(&reason));
                FlowStatus::Failed
            }
        };
        self.revise(status, now);
        Ok(())
    }

    pub(crate) fn request_cancel(&mut self, now: i64) {
        if self.status.is_active() && self.cancel_requested_at.is_none() {
            self.cancel_requested_at = Some(now);
            self.revise(self.status, now);
        }
    }

    /// Follows a change in one of its tasks, or in whether any is active. Returns whether it changed.
    pub(crate) fn follow(&mut self, task: Option<&Task>, has_active_tasks: bool, now: i64) -> bool {
        let mirrored = task.filter(|_| self.sync_mode == SyncMode::Mirrored);
        let status = match mirrored.map(|task| task.record.status) {
            _ if !self.status.is_active() => return false,
            _ if self.cancel_requested_at.is_some() && !has_active_tasks => FlowStatus::Cancelled,
            None | Some(TaskStatus::Queued) => self.status,
            Some(TaskStatus::Running) => FlowStatus::Running,
            Some(TaskStatus::Succeeded) => FlowStatus::Succeeded,
            Some(TaskStatus::Failed | TaskStatus::TimedOut) => FlowStatus::Failed,
            Some(TaskStatus::Cancelled) => FlowStatus::Cancelled,
            Some(TaskStatus::Lost) => FlowStatus::Lost,
        };
        let changes = status != self.status;
        if changes {
            self.revise(status, now);
        }
        changes
    }

    fn revise(&mut self, status: FlowStatus, now: i64) {
        (self.status, self.updated_at) = (status, self.updated_at.max(now));
        self.ended_at = (!status.is_active()).then_some(self.updated_at);
        self.revision += 1;
    }
}

//! Flows: durable records over several tasks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FlowId, Owner, SessionKey, TaskId, names::named_enum};

named_enum! {
    /// Where a flow is in its life. A terminal status never changes.
    pub enum FlowStatus as "flow status" {
        /// It has not begun.
        Queued = "queued",
        /// It is at work on its current step.
        Running = "running",
        /// It waits for something, and leaves when its host resumes it.
        Waiting = "waiting",
        /// It cannot go on until a task is dealt with, and leaves likewise.
        Blocked = "blocked",
        /// It reached its goal.
        Succeeded = "succeeded",
        /// It gave up.
        Failed = "failed",
        /// It was cancelled, and all its tasks have ended.
        Cancelled = "cancelled",
        /// The task that it mirrors was lost.
        Lost = "lost",
    }
}

impl FlowStatus {
    /// Whether it has yet to end.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Waiting | Self::Blocked)
    }
}

named_enum! {
    /// What drives a flow.
    pub enum SyncMode as "sync mode" {
        /// It follows one detached task.
        Mirrored = "task_mirrored",
        /// The host's code does.
        Managed = "managed",
    }
}

/// One flow. Times are milliseconds since the Unix epoch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FlowRecord {
    /// Its id.
    pub flow_id: FlowId,
    /// What drives it.
    pub sync_mode: SyncMode,
    /// The session that it belongs to.
    pub owner_key: SessionKey,
    /// Who made it.
    pub owner: Owner,
    /// It rises with every change. A change that names an older one is a conflict.
    pub revision: u64,
    /// Where it is in its life.
    pub status: FlowStatus,
    /// What it is for.
    pub goal: Arc<str>,
    /// The step that it has reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_step: Option<Arc<str>>,
    /// The host's own state.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub state: Value,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub wait: Value,
    /// The task that blocks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_task_id: Option<TaskId>,
    /// Why it is blocked, or why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_summary: Option<Arc<str>>,
    /// When someone asked for it to be cancelled. That cannot be taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancel_requested_at: Option<i64>,
    /// When it was made.
    pub created_at: i64,
    /// When it last changed.
    pub updated_at: i64,
    /// When it reached a terminal status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<i64>,
}

/// A change to a managed flow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub enum FlowChange {
    /// Sets it running at this step, with this state.
    Resume {
        /// The step.
        step: String,
        /// The host's own state.
        state: Value,
    },
    /// Makes an existing task part of it.
    Link {
        /// The task.
        task: TaskId,
    },
    /// Sets it waiting.
    Wait {
        /// What for, in the host's own terms.
        on: Value,
    },
    /// Sets it blocked.
    Block {
        /// The task that is in the way.
        task: TaskId,
        /// Why.
        reason: String,
    },
    /// Ends it well, with this state.
    Finish {
        /// The host's own state.
        state: Value,
    },
    /// Ends it as failed.
    Fail {
        /// Why.
        reason: String,
    },
}

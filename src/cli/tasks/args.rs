//! The arguments of `turnlane tasks`.

use std::num::NonZeroUsize;

use clap::{Args, Subcommand};

use crate::types::{AuditCode, FlowStatus, NotifyPolicy, Severity, TaskRuntime, TaskStatus};

#[derive(Args)]
pub(in crate::cli) struct TasksArgs {
    #[command(subcommand)]
    pub(super) command: Option<TasksCommand>,
    #[command(flatten)]
    pub(super) selection: Selection,
    /// Print JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Subcommand)]
pub(super) enum TasksCommand {
    /// List the tasks, newest first (the default)
    List(Selection),
    /// Show a task and its result
    Show(Task),
    /// Stop a task and its descendants, and wait until they have ended
    Cancel(Task),
    /// Change what a task's requester is told
    Notify {
        #[command(flatten)]
        task: Task,
        /// done_only, state_changes or silent
        policy: NotifyPolicy,
    },
    /// Try a blocked delivery again
    Retry(Task),
    /// Give up a blocked delivery
    Dismiss(Task),
    /// Look for tasks and flows that need attention
    Audit {
        /// Only findings of this severity: warn or error
        #[arg(long)]
        severity: Option<Severity>,
        /// Only findings with this code, such as lost or delivery_failed
        #[arg(long)]
        code: Option<AuditCode>,
        /// The most to list, up to 1000 [default: 100]
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroUsize>,
    },
    /// Show what a sweep of the ledger would do
    Maintenance {
        /// Do it
        #[arg(long)]
        apply: bool,
    },
    /// List, read and cancel flows
    #[command(subcommand)]
    Flow(FlowCommand),
}

#[derive(Subcommand)]
pub(super) enum FlowCommand {
    /// List the flows, newest first
    List {
        /// Only those with this status, such as running, waiting or blocked
        #[arg(long)]
        status: Option<FlowStatus>,
        #[command(flatten)]
        extent: Extent,
    },
    /// Show a flow and its tasks
    Show(Flow),
    /// Cancel a flow and its tasks, and wait until they have ended
    Cancel(Flow),
}

#[derive(Args)]
pub(super) struct Task {
    /// A task id, a run id or a session key
    pub lookup: String,
}

#[derive(Args)]
pub(super) struct Flow {
    /// A flow id or a session key
    pub lookup: String,
}

#[derive(Args, Default, PartialEq)]
pub(super) struct Selection {
    /// Only those of this runtime, such as subagent, cron or cli
    #[arg(long)]
    pub runtime: Option<TaskRuntime>,
    /// Only those with this status, such as running, failed or lost
    #[arg(long)]
    pub status: Option<TaskStatus>,
    #[command(flatten)]
    pub extent: Extent,
}

#[derive(Args, Clone, Copy, Default, PartialEq)]
pub(super) struct Extent {
    /// Only the newest N [default: 100]
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// All of them, however many
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
}

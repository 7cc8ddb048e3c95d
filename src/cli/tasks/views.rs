//! How tasks, flows and findings read in a terminal.

use std::fmt::Display;

use anyhow::Result;

use super::calls::Change;
use crate::{
    cli::output::{self, ago, span},
    server::flows::FlowWithTasks,
    types::{Audit, FlowRecord, Maintenance, TaskRecord, text},
};

pub(super) fn tasks(tasks: &[TaskRecord]) -> Result<()> {
    let header = ["ID", "STATUS", "AGE", "RUNTIME", "DELIVERY", "SESSION", "TASK"];
    output::fitted(tasks, "No tasks.", header, |task| {
        [
            task.task_id.to_string(),
            task.status.to_string(),
            ago(task.created_at),
            task.runtime.to_string(),
            task.delivery_status.to_string(),
            text::line(task.owner_key.short(), 24),
            task.title(),
        ]
    })
}

pub(super) fn task(task: &TaskRecord) -> Result<()> {
    output::fields([
        ("id", shown(Some(&task.task_id))),
        ("label", shown(task.label.as_ref())),
        ("runtime", shown(Some(task.runtime))),
        ("status", shown(Some(task.status))),
        ("progress", shown(task.progress_summary.as_ref())),
        ("asks", shown(task.questions.first().map(|question| &question.text))),
        ("delivery", shown(Some(task.delivery_status))),
        ("delivery error", shown(task.delivery_error.as_ref())),
        ("notify", shown(Some(task.notify_policy))),
        ("session", shown(Some(task.owner_key.short()))),
        ("runs in", shown(task.child_session_key.as_ref().map(|key| key.short()))),
        ("run", shown(task.run_id)),
        ("flow", shown(task.parent_flow_id.as_ref())),
        ("source", shown(task.source_id.as_ref())),
        ("created", when(Some(task.created_at))),
        ("started", when(task.started_at)),
        ("told to stop", when(task.cancel_requested_at)),
        ("ended", when(task.ended_at)),
        ("kept until", task.cleanup_after.map(output::time)),
    ])?;
    passage("task", Some(&task.task))?;
    passage("result", task.terminal_summary.as_ref())?;
    passage("error", task.error.as_ref())
}

pub(super) fn changed(task: &TaskRecord, change: Change) -> Result<()> {
    let id = &task.task_id;
    output::line(&match change {
        Change::Cancel => format!("Task {id} has ended as {}.", task.status),
        Change::Notify(policy) => format!("Task {id} now has the policy {policy}."),
        Change::Retry => format!("The delivery of task {id} is being tried again."),
        Change::Dismiss => format!("The delivery of task {id} is given up."),
    })
}

pub(super) fn audit(audit: &Audit) -> Result<()> {
    let header = ["TASK OR FLOW", "CODE", "SEVERITY", "AGE", "ABOUT"];
    let none = if audit.count == 0 { "The audit is clean." } else { "No finding matches." };
    output::fitted(&audit.findings, none, header, |finding| {
        [
            shown(finding.task_id.as_ref()).or(shown(finding.flow_id.as_ref())).unwrap_or_default(),
            finding.code.to_string(),
            finding.severity.to_string(),
            span(finding.age_ms),
            finding.title.clone(),
        ]
    })?;
    let Audit { count, displayed, .. } = audit;
    if displayed < count {
        output::aside(&format!("note: {displayed} of {count} findings are listed"));
    }
    Ok(())
}

pub(super) fn maintenance(work: &Maintenance, is_applied: bool) -> Result<()> {
    output::line(if is_applied { "The sweep is done." } else { "A preview; `--apply` does it." })?;
    output::fields([
        ("tasks ended as lost", shown(Some(work.lost))),
        ("cleanup times repaired", shown(Some(work.repaired))),
        ("tasks pruned", shown(Some(work.pruned))),
        ("flows pruned", shown(Some(work.flows_pruned))),
    ])
}

pub(super) fn flows(flows: &[FlowRecord]) -> Result<()> {
    output::fitted(flows, "No flows.", ["ID", "STATUS", "AGE", "MODE", "SESSION", "GOAL"], |flow| {
        [
            flow.flow_id.to_string(),
            flow.status.to_string(),
            ago(flow.created_at),
            flow.sync_mode.to_string(),
            text::line(flow.owner_key.short(), 24),
            text::line(&flow.goal, 60),
        ]
    })
}

pub(super) fn flow(FlowWithTasks { flow, tasks: linked, .. }: &FlowWithTasks) -> Result<()> {
    output::fields([
        ("id", shown(Some(&flow.flow_id))),
        ("mode", shown(Some(flow.sync_mode))),
        ("status", shown(Some(flow.status))),
        ("step", shown(flow.current_step.as_ref())),
        ("blocked by", shown(flow.blocked_task_id.as_ref())),
        ("revision", shown(Some(flow.revision))),
        ("session", shown(Some(flow.owner_key.short()))),
        ("created", when(Some(flow.created_at))),
        ("updated", when(Some(flow.updated_at))),
        ("told to stop", when(flow.cancel_requested_at)),
        ("ended", when(flow.ended_at)),
    ])?;
    passage("goal", Some(&flow.goal))?;
    passage("why", flow.blocked_summary.as_ref())?;
    passage("waits for", Some(&flow.wait).filter(|wait| !wait.is_null()))?;
    passage("state", Some(&flow.state).filter(|state| !state.is_null()))?;
    output::line("")?;
    tasks(linked)
}

/// A field's value, on one line.
fn shown(value: Option<impl Display>) -> Option<String> {
    value.map(|value| text::line(&value.to_string(), 600))
}

fn when(at: Option<i64>) -> Option<String> {
    at.map(|at| format!("{} ({} ago)", output::time(at), ago(at)))
}

/// Indented, its lines cannot pass for another heading.
fn passage(heading: &str, text: Option<impl Display>) -> Result<()> {
    let Some(text) = text else { return Ok(()) };
    output::line(&format!("\n{heading}:\n    {}", text.to_string().replace('\n', "\n    ")))
}

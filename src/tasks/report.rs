//! What a chat is told about its session's tasks.

use std::time::Duration;

use super::Tasks;
use crate::types::{Caller, Error, SessionKey, TaskId, TaskRecord, TaskStatus, text};

const LISTED: usize = 5;
/// How long a finished task is still news.
const RECENT_MS: i64 = 5 * 60_000;
/// Counts go no higher, so that a report costs the same in any session.
const COUNTED: u32 = 100;

type IsKind = fn(TaskStatus) -> bool;

impl Tasks {
    /// The answer to `/tasks`. It never has another session's details.
    pub async fn list_report(&self, session: &SessionKey, by: &Caller) -> Result<String, Error> {
        let (session, within) = (session.clone(), by.confinement.clone());
        let report = self.sessions.store.view(move |tx| {
            let tasks = tx.recent_tasks(&session, tx.now - RECENT_MS, LISTED as u32)?;
            if tasks.is_empty() {
                let counts = tx.task_summary(Some(session.agent()), &within)?;
                let (active, tracked) = (counts.active, counts.tracked);
                return Ok(format!("This session has no active or recent tasks. Its agent has {active} active of {tracked} tracked."));
            }
            Ok(tasks.iter().take(LISTED).map(|task| line(task, tx.now)).collect::<Vec<_>>().join("\n"))
        });
        report.await
    }

    /// The task part of `/status`: what is active, else what went wrong, else what just finished.
    pub async fn status_report(&self, session: &SessionKey) -> Result<Option<String>, Error> {
        let session = session.clone();
        let report = self.sessions.store.view(move |tx| {
            let tasks = tx.recent_tasks(&session, tx.now - RECENT_MS, COUNTED)?;
            let kinds: [(&str, IsKind); 3] = [
                ("active", TaskStatus::is_active),
                ("went wrong", TaskStatus::is_issue),
                ("finished", |_| true),
            ];
            Ok(kinds.into_iter().find_map(|(kind, is_kind)| {
                let matching: Vec<_> = tasks.iter().filter(|task| is_kind(task.status)).collect();
                let more = if matching.len() >= COUNTED as usize { " or more" } else { "" };
                Some(format!(
                    "Tasks: {}{more} {kind}. Latest: {}",
                    matching.len(),
                    line(matching.first()?, tx.now)
                ))
            }))
        });
        report.await
    }

    /// The descendants of `session` that a stop by `by` will cancel.
    pub async fn stoppable(&self, session: &SessionKey, by: &Caller) -> Result<Vec<TaskId>, Error> {
        let session = session.clone();
        let tasks = self.sessions.store.view(move |tx| Ok(tx.descendants(&session)?)).await?;
        let own =
            tasks.into_iter().filter(|task| by.controls(&task.private.requester.caller.owner));
        Ok(own.map(|task| task.record.task_id).collect())
    }
}

fn line(task: &TaskRecord, now: i64) -> String {
    let since = task.ended_at.or(task.started_at).unwrap_or(task.created_at);
    let time = humantime::format_duration(Duration::from_secs((now - since).max(0) as u64 / 1000));
    let timing =
        if task.status.is_active() { format!("for {time}") } else { format!("{time} ago") };
    let detail =
        task.error.as_ref().or(task.progress_summary.as_ref().filter(|_| task.status.is_active()));
    let detail = detail.map(|detail| format!(" · {}", text::line(detail, 120))).unwrap_or_default();
    let asks = if task.questions.is_empty() { "" } else { " · waits for an answer" };
    format!("{} · {} · {} {timing}{detail}{asks}", task.title(), task.runtime, task.status)
}

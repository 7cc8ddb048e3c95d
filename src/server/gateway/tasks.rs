//! The `tasks.*` methods, and a task in OpenClaw's shape.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    frame::{Refusal, sparse},
    methods::{Call, Done},
    sessions,
};
use crate::types::{
    Error, Paging, TaskRecord, TaskSearch, TaskStatus,
    names::{self, Named as _},
};

const STATUSES: [&str; 6] = ["queued", "running", "completed", "failed", "cancelled", "timed_out"];

const MOST_IDS: usize = 10;

fn status_name(status: TaskStatus) -> &'static str {
    match status {
        TaskStatus::Succeeded => "completed",
        TaskStatus::Lost => "failed",
        status => status.as_str(),
    }
}

pub(super) fn summary(task: &TaskRecord) -> Value {
    let state = if task.status.is_active() { task.status.as_str() } else { "finished" };
    sparse(json!({
        "id": task.task_id,
        "taskId": task.task_id,
        "kind": task.runtime,
        "runtime": task.runtime,
        "status": status_name(task.status),
        "title": task.title(),
        "agentId": task.agent_id,
        "sessionKey": task.requester_session_key,
        "childSessionKey": task.child_session_key,
        "ownerKey": task.owner_key,
        "runId": task.run_id,
        "sourceId": task.source_id,
        "flowId": task.parent_flow_id,
        "createdAt": task.created_at,
        "updatedAt": task.last_event_at,
        "startedAt": task.started_at,
        "endedAt": task.ended_at,
        "progressSummary": task.progress_summary,
        "terminalSummary": task.terminal_summary,
        "error": task.error,
        "deliveryStatus": task.delivery_status,
        "execution": { "state": state },
    }))
}

pub(super) async fn list(call: Call<'_>) -> Done {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a status or a list of them")]
    enum Statuses {
        One(String),
        Many(Vec<String>),
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List {
        status: Option<Statuses>,
        agent_id: Option<String>,
        session_key: Option<String>,
        limit: Option<usize>,
        cursor: Option<String>,
    }
    let List { status, agent_id, session_key, limit, cursor } = call.params()?;
    let statuses = match status {
        Some(Statuses::One(status)) => vec![status],
        Some(Statuses::Many(statuses)) => statuses,
        None => Vec::new(),
    };
    if let Some(status) = statuses.iter().find(|status| !STATUSES.contains(&status.as_str())) {
        return Err(Refusal::invalid(names::unknown("task status", status, &STATUSES)));
    }
    let cursor = cursor.map(|cursor| cursor.parse()).transpose();
    let cursor = cursor.map_err(|_| Refusal::invalid("`cursor` must be a `nextCursor`"))?;
    let session = session_key.map(|key| sessions::key(&key, None)).transpose()?;
    let is_named = |status: &TaskStatus| statuses.iter().any(|it| it == status_name(*status));
    let statuses = TaskStatus::ALL.iter().copied().filter(is_named).collect();
    let search = TaskSearch { statuses, runs_as: agent_id, session };
    let page = call.handle.search_tasks(search, Paging { cursor, limit }).await?;
    let tasks: Vec<_> = page.items.iter().map(summary).collect();
    let next = page.next.map(|next| next.to_string());
    call.respond(sparse(json!({ "tasks": tasks, "nextCursor": next })))
}

pub(super) async fn get(call: Call<'_>) -> Done {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Named {
        task_id: String,
    }
    let record = call.handle.task(call.params::<Named>()?.task_id).await?;
    let mut task = summary(&record);
    (task["prompt"], task["result"]) = (json!(record.task), json!(record.terminal_summary));
    call.respond(json!({ "task": sparse(task) }))
}

pub(super) async fn cancel(call: Call<'_>) -> Done {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cancel {
        task_id: String,
        reason: Option<String>,
    }
    let Cancel { task_id: id, reason } = call.params()?;
    call.respond(match call.handle.cancel_task_because(&id, &reason.unwrap_or_default()).await {
        Ok(task) => {
            let cancelled = task.status == TaskStatus::Cancelled;
            json!({ "found": true, "cancelled": cancelled, "task": summary(&task) })
        }
        Err(Error::NotFound(why)) => json!({ "found": false, "cancelled": false, "reason": why }),
        Err(Error::TooLate(why) | Error::Conflict(why)) => {
            let task = summary(&call.handle.task(&id).await?);
            json!({ "found": true, "cancelled": false, "reason": why, "task": task })
        }
        Err(error) => return Err(error.into()),
    })
}

pub(super) async fn retry(call: Call<'_>) -> Done {
    each(call, async |id| call.handle.retry_delivery(id).await).await
}

pub(super) async fn dismiss(call: Call<'_>) -> Done {
    each(call, async |id| call.handle.dismiss_delivery(id).await).await
}

async fn each(call: Call<'_>, change: impl AsyncFn(&str) -> Result<TaskRecord, Error>) -> Done {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Several {
        task_ids: Vec<String>,
    }
    let ids = call.params::<Several>()?.task_ids;
    if !(1..=MOST_IDS).contains(&ids.len()) {
        return Err(Refusal::invalid(format!("`taskIds` must have 1 to {MOST_IDS} ids")));
    }
    let mut results = Vec::new();
    for id in &ids {
        results.push(match change(id).await {
            Ok(task) => json!({ "taskId": id, "ok": true, "task": summary(&task) }),
            Err(error) => json!({ "taskId": id, "ok": false, "reason": error.to_string() }),
        });
    }
    call.respond(json!({ "results": results }))
}

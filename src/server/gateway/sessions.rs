//! The `sessions.*` methods, and a session's key and row.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    connection::Connection,
    events::run_name,
    frame::{Refusal, sparse},
    methods::{Call, Done},
};
use crate::{
    service::Handle,
    types::{Error, EventKind, Paging, Phase, SessionKey, SessionSummary, SessionView, time},
};

/// The default agent, and the default session of each agent.
pub(super) const MAIN: &str = "main";

/// A bare name belongs to `agent`, if the client named one.
pub(super) fn key(key: &str, agent: Option<&str>) -> Result<SessionKey, Error> {
    let parsed: SessionKey = match agent {
        Some(agent) if !key.starts_with("agent:") => format!("agent:{agent}:{key}").parse()?,
        _ => key.parse()?,
    };
    match agent {
        Some(agent) if agent != parsed.agent() => {
            Err(Error::Invalid(format!("session `{parsed}` does not belong to agent `{agent}`")))
        }
        _ => Ok(parsed),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    key: String,
    agent_id: Option<String>,
}

fn named(call: Call<'_>) -> Result<SessionKey, Refusal> {
    let named: Named = call.params()?;
    Ok(key(&named.key, named.agent_id.as_deref())?)
}

pub(super) async fn list(call: Call<'_>) -> Done {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List {
        agent_id: Option<String>,
        limit: Option<usize>,
        #[serde(default)]
        offset: usize,
    }
    let List { agent_id, limit, offset } = call.params()?;
    let size = Paging { cursor: None, limit }.size();
    let is_wanted = |it: &SessionSummary| agent_id.as_ref().is_none_or(|id| id == it.key.agent());
    // One more than was asked for shows whether there are more.
    let (mut rows, mut seen) = (Vec::new(), 0);
    let mut paging = Paging { cursor: None, limit: Some(size + 1) };
    let is_all = loop {
        let page = call.handle.sessions(paging).await?;
        for session in page.items.into_iter().filter(is_wanted) {
            seen += 1;
            if seen > offset && rows.len() < size {
                rows.push(sparse(row(call.handle, &session.key, Some(&session))));
            }
        }
        if page.next.is_none() || seen > offset.saturating_add(size) {
            break page.next.is_none();
        }
        paging = Paging { cursor: page.next, limit: Some(Paging::MAX) };
    };
    let next = Some(offset + rows.len()).filter(|next| *next < seen);
    call.respond(sparse(json!({
        "ts": time::unix_ms(),
        "count": rows.len(),
        "totalCount": is_all.then_some(seen),
        "hasMore": next.is_some(),
        "nextOffset": next,
        "defaults": defaults(call.handle, agent_id.as_deref().unwrap_or(MAIN)),
        "sessions": rows,
    })))
}

pub(super) async fn subscribe(call: Call<'_>) -> Done {
    call.connection.follows_sessions.set(true);
    call.respond(json!({ "subscribed": true }))
}

/// Tells a subscriber of an event that changes a session's row.
pub(super) fn announce(to: &Connection<'_>, key: &SessionKey, event: &EventKind) {
    let reason = match event {
        _ if !to.follows_sessions.get() => return,
        EventKind::RunStarted { .. } => "run-start",
        EventKind::RunEnded { .. } => "run-end",
        EventKind::Deleted => "delete",
        _ => return,
    };
    let (agent, ts) = (key.agent(), time::unix_ms());
    to.emit(
        "sessions.changed",
        json!({ "sessionKey": key, "agentId": agent, "reason": reason, "ts": ts }),
    );
}

pub(super) async fn describe(call: Call<'_>) -> Done {
    call.respond(json!({ "session": stored_row(call, &named(call)?).await? }))
}

/// A session has none of the settings that this changes, and none is taken and then ignored.
pub(super) async fn patch(call: Call<'_>) -> Done {
    let (key, params) = (named(call)?, call.params::<Map<String, Value>>()?);
    if let Some(name) = params.keys().find(|name| !matches!(name.as_str(), "key" | "agentId")) {
        return Err(Refusal::invalid(format!(
            "a session has no `{name}` to patch; send `/queue` to change its queue settings"
        )));
    }
    call.handle.session(&key).await?;
    call.respond(json!({ "ok": true, "key": key, "entry": {} }))
}

pub(super) async fn delete(call: Call<'_>) -> Done {
    let key = named(call)?;
    let deleted = match call.handle.delete_session(&key).await {
        Err(Error::NotFound(_)) => false,
        deleted => deleted.map(|()| true)?,
    };
    call.respond(json!({ "ok": true, "key": key, "deleted": deleted }))
}

async fn stored_row(call: Call<'_>, key: &SessionKey) -> Result<Option<Value>, Error> {
    let Some(stored) = call.handle.session_summary(key).await? else { return Ok(None) };
    let view = view(call.handle, key, Some(&stored)).await?;
    Ok(Some(live_row(call.handle, key, view.as_ref(), Some(&stored))))
}

/// What a session is doing. One whose agent has left the configuration is only stored.
pub(super) async fn view(
    handle: &Handle,
    key: &SessionKey,
    stored: Option<&SessionSummary>,
) -> Result<Option<SessionView>, Error> {
    if stored.is_some() && !handle.agents().iter().any(|agent| agent == key.agent()) {
        return Ok(None);
    }
    handle.session(key).await.map(Some)
}

/// The configured model of an agent that has one and that the caller can reach.
pub(super) fn defaults(handle: &Handle, agent: &str) -> Value {
    if !handle.agents().iter().any(|reached| reached == agent) {
        return json!({});
    }
    let config = handle.config();
    let own = config.agents.get(agent);
    let model = own.and_then(|agent| agent.model.as_ref()).or(config.model.as_ref());
    let model = model.filter(|_| own.is_none_or(|agent| agent.runtime.is_none()));
    sparse(json!({ "model": model.map(|model| &model.name) }))
}

fn row(handle: &Handle, key: &SessionKey, stored: Option<&SessionSummary>) -> Value {
    json!({
        "key": key,
        "agentId": key.agent(),
        "kind": "direct",
        "updatedAt": stored.map(|stored| stored.updated_at),
        "status": stored.and_then(|stored| stored.run_id).map(|_| "running"),
        "model": defaults(handle, key.agent())["model"],
    })
}

pub(super) fn live_row(
    handle: &Handle,
    key: &SessionKey,
    view: Option<&SessionView>,
    stored: Option<&SessionSummary>,
) -> Value {
    let mut row = row(handle, key, stored);
    let Some(view) = view else { return sparse(row) };
    let answering = view.preview.as_ref().and_then(|preview| preview.input.as_ref());
    let active = view.run_id.map(|run| run_name(run, answering));
    row["status"] = json!(match view.phase {
        Phase::Idle => None,
        Phase::Waiting => Some("queued"),
        Phase::Running | Phase::Stopping => Some("running"),
    });
    row["hasActiveRun"] = json!(active.is_some());
    row["activeRunIds"] = json!(Vec::from_iter(active));
    row["queueMode"] = json!(view.overrides.mode);
    row["effectiveQueueMode"] = json!(view.mode);
    sparse(row)
}

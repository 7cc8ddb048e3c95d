//! The methods about the whole service.

use serde_json::json;

use super::{
    methods::{Call, Done},
    sessions::MAIN,
};
use crate::types::{LaneView, ServiceView, time};

/// `main`, unless the caller is confined to other agents.
pub(super) fn default_agent(agents: &[String]) -> &str {
    agents.iter().find(|agent| *agent == MAIN).or(agents.first()).map_or(MAIN, |agent| agent)
}

pub(super) async fn agents(call: Call<'_>) -> Done {
    let agents = call.handle.agents();
    call.respond(json!({
        "defaultId": default_agent(&agents),
        "mainKey": MAIN,
        "scope": "per-sender",
        "agents": agents.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>(),
    }))
}

pub(super) async fn lanes(call: Call<'_>) -> Done {
    let lane = |lane: &LaneView| {
        json!({
            "lane": lane.name,
            "activeCount": lane.active,
            "queuedCount": lane.waiting,
            "maxConcurrent": lane.slots,
            "draining": false,
            "generation": 0,
            "blockedBy": (lane.waiting > 0).then_some("lane"),
        })
    };
    let status = call.handle.status().await?;
    call.respond(json!({
        "ts": time::unix_ms(),
        "lanes": status.lanes.iter().map(lane).collect::<Vec<_>>(),
        "dynamic": {
            "laneCount": status.live_sessions,
            "activeCount": status.consumed,
            "queuedCount": status.waiting,
        },
    }))
}

pub(super) async fn health(call: Call<'_>) -> Done {
    let began = time::now();
    call.handle.check_health().await?;
    let sessions = call.handle.status().await?.sessions;
    let agents = call.handle.agents();
    let default = default_agent(&agents);
    let agent = |id: &String| json!({ "agentId": id, "isDefault": id == default });
    call.respond(json!({
        "ok": true,
        "ts": time::unix_ms(),
        "durationMs": (time::now() - began).as_millis(),
        "channels": {},
        "channelOrder": [],
        "channelLabels": {},
        "defaultAgentId": default,
        "agents": agents.iter().map(agent).collect::<Vec<_>>(),
        "sessions": { "count": sessions, "recent": [] },
    }))
}

pub(super) async fn status(call: Call<'_>) -> Done {
    let ServiceView { sessions, tasks, .. } = call.handle.status().await?;
    let (warnings, errors) = (tasks.audit_warnings, tasks.audit_errors);
    call.respond(json!({
        "runtimeVersion": env!("CARGO_PKG_VERSION"),
        "channelSummary": [],
        "queuedSystemEvents": [],
        "sessions": { "count": sessions, "recent": [] },
        "tasks": {
            "total": tasks.tracked,
            "active": tasks.active,
            "terminal": tasks.tracked - tasks.active,
            "failures": tasks.issues,
            "byStatus": tasks.by_status,
            "byRuntime": tasks.by_runtime,
        },
        "taskAudit": { "total": warnings + errors, "warnings": warnings, "errors": errors },
    }))
}

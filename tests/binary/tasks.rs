//! The ledger's commands and routes.

use serde_json::{Value, json};

use crate::{
    subagents::{id, task_with},
    support::{Api, Site, assert_has, column},
};

pub async fn spawn(api: &Api, key: &str, text: &str, mut task: Value) -> Value {
    task["input"]["text"] = text.into();
    api.expect(202, &format!("POST /v1/sessions/{key}/tasks"), task).await
}

fn keys(object: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys
}

#[tokio::test]
async fn reads_agree_with_the_service_up_and_down() {
    let site = Site::new();
    let server = site.serve().await;
    let nasty = "say \x1b[2J\u{202e}\nerror:";
    let good = spawn(&server, "main", nasty, json!({"notify": "silent"})).await;
    let good = server.get(&format!("/v1/tasks/{}?wait=true", id(&good))).await;
    let bad = spawn(&server, "ops", "fail", json!({"notify": "silent", "label": "doomed"})).await;
    server.get(&format!("/v1/tasks/{}?wait=true", id(&bad))).await;

    let mut server = Some(server);
    for _ in ["up", "down"] {
        let all = site.json(&["tasks"]).await;
        assert_eq!(keys(&all), ["count", "runtime", "status", "tasks"]);
        assert_eq!(column(&all["tasks"], "taskId"), [id(&bad), id(&good)]);
        let some =
            site.json(&["tasks", "list", "--runtime", "subagent", "--status", "succeeded"]).await;
        assert_eq!(
            some,
            json!({"count": 1, "runtime": "subagent", "status": "succeeded", "tasks": [good]})
        );
        for lookup in ["taskId", "runId", "childSessionKey", "ownerKey"] {
            assert_eq!(site.json(&["tasks", "show", good[lookup].as_str().unwrap()]).await, good);
        }
        assert_has(&site.ok(&["tasks", "show", "ops"]).await, "no way");
        for args in [
            &["tasks"][..],
            &["tasks", "show", "main"],
            &["tasks", "flow", "list"],
            &["tasks", "flow", "show", "main"],
        ] {
            let shown = site.ok(args).await;
            assert_has(&shown, "[2J");
            assert!(
                !shown.contains(['\x1b', '\u{202e}']) && !shown.contains("\nerror:"),
                "{shown}"
            );
        }
        assert_has(&site.run(&["tasks", "--limit", "1"]).await.stderr, "there are more");
        assert!(!site.run(&["tasks", "--limit", "2"]).await.stderr.contains("there are more"));
        assert_eq!(
            site.json(&["tasks", "flow", "list", "--status", "failed"]).await["flows"][0]["goal"],
            "doomed"
        );
        assert_has(
            &site.ok(&["status"]).await,
            "0 active · 0 queued · 0 running · 1 issue · audit clean · 2 tracked",
        );

        let miss = site.run(&["tasks", "show", "nothing", "--json"]).await;
        let message = "no task matches `nothing`; give a task id, a run id or a session key";
        let refusal = json!({"ok": false, "error": {"type": "cli_error", "message": message}});
        assert_eq!(serde_json::from_str::<Value>(&miss.stdout).unwrap(), refusal);
        assert_eq!(miss.status.code(), Some(1));
        assert_has(&site.error(&["tasks", "cancel", "ops"]).await, "has already ended as failed");
        if let Some(server) = server.take() {
            server.stop().await;
        }
    }
}

#[tokio::test]
async fn a_list_is_one_page_unless_more_is_asked_for() {
    let site = Site::with("tasks.max_children = 200");
    let server = site.serve().await;
    let spawns = (0..101).map(|_| spawn(&server, "main", "linger", json!({})));
    futures_util::future::join_all(spawns).await;
    assert_eq!(site.json(&["tasks"]).await["count"], 100);
    assert_eq!(site.json(&["tasks", "list", "--all"]).await["count"], 101);
    let first = server.get("/v1/tasks").await;
    let rest = server.get(&format!("/v1/tasks?cursor={}", first["next"])).await;
    assert_eq!((column(&rest, "taskId").len(), &rest["next"]), (1, &Value::Null));
}

#[tokio::test]
async fn a_bad_name_gets_the_valid_ones() {
    let site = Site::new();
    for (args, valid) in [
        (&["tasks", "--runtime", "x"][..], "subagent, acp, cron"),
        (&["tasks", "list", "--status", "x"], "queued, running, succeeded"),
        (&["tasks", "notify", "main", "x"], "done_only, state_changes, silent"),
        (&["tasks", "audit", "--severity", "x"], "error, warn"),
        (&["tasks", "audit", "--code", "x"], "stale_queued, stale_running"),
        (&["tasks", "flow", "list", "--status", "x"], "waiting, blocked"),
        (&["tasks", "--status", "lost", "audit"], "go after the command"),
    ] {
        assert_has(&site.error(args).await, valid);
    }
    let server = site.serve().await;
    for (path, valid) in [
        ("tasks?status=x", "queued, running"),
        ("tasks?state=lost", "`status`"),
        ("ledger/audit?code=x", "stale_queued"),
    ] {
        let refusal = server.expect(400, &format!("GET /v1/{path}"), Value::Null).await;
        assert_has(refusal["error"]["message"].as_str().unwrap(), valid);
    }
}

#[tokio::test]
async fn no_ledger_is_empty_and_an_unreadable_one_is_an_error() {
    let site = Site::new();
    assert_eq!(site.ok(&["tasks"]).await, "No tasks.\n");
    let audit = site.json(&["tasks", "audit"]).await;
    assert_eq!(
        keys(&audit),
        ["count", "displayed", "filteredCount", "filters", "findings", "summary"]
    );
    assert_eq!(audit["filters"], json!({"severity": null, "code": null, "limit": null}));
    assert_eq!(
        keys(&audit["summary"]),
        ["byCode", "combined", "errors", "taskFlows", "total", "warnings"]
    );
    assert_eq!(audit["summary"]["byCode"]["lost"], 0);
    assert_eq!(audit["summary"]["taskFlows"]["byCode"]["cancel_stuck"], 0);
    assert!(!site.state().exists());

    site.ok(&["agent", "-m", "hi"]).await;
    let database = rusqlite::Connection::open(site.state().join("turnlane.sqlite")).unwrap();
    database.execute("UPDATE task_runs SET record = '{}'", []).unwrap();
    assert_has(&site.error(&["tasks"]).await, "error: store:");
    database.execute("DROP TABLE task_delivery_state", []).unwrap();
    assert_has(&site.error(&["tasks", "maintenance"]).await, "error: store:");
}

#[tokio::test]
async fn the_audit_finds_a_lost_task_and_maintenance_prunes_only_when_applied() {
    let site = Site::new();
    let server = site.serve().await;
    let task = spawn(&server, "main", "linger", json!({"notify": "silent"})).await;
    task_with(&server, "linger", "status", "running").await;
    server.kill().await;
    let server = site.serve().await;
    let audit = site
        .json(&["tasks", "audit", "--severity", "warn", "--code", "lost", "--limit", "5"])
        .await;
    assert_eq!(audit["filters"], json!({"severity": "warn", "code": "lost", "limit": 5}));
    assert_eq!(column(&audit["findings"], "taskId"), [id(&task)]);
    assert_eq!(audit["summary"]["byCode"]["lost"], 1);
    assert_eq!(site.ok(&["tasks", "audit", "--severity", "error"]).await, "No finding matches.\n");
    server.expect(403, "POST /v1/ledger/maintenance", json!({"sender": "bob"})).await;
    assert_eq!(site.json(&["tasks", "maintenance", "--apply"]).await["pruned"], 0);
    server.stop().await;

    assert_has(&site.ok(&["tasks", "audit"]).await, id(&task));
    let database = rusqlite::Connection::open(site.state().join("turnlane.sqlite")).unwrap();
    database.execute("UPDATE task_runs SET prune_at = 1", []).unwrap();
    assert_eq!(site.json(&["tasks", "maintenance"]).await["pruned"], 1);
    assert_eq!(site.json(&["tasks"]).await["count"], 1);
    site.ok(&["tasks", "maintenance", "--apply"]).await;
    assert_eq!(site.json(&["tasks"]).await["count"], 0);
}

#[tokio::test]
async fn a_task_is_announced_and_obeys_only_its_owner() {
    let site = Site::new();
    let server = site.serve().await;
    let mut events = server.events("?session=main", None).await;
    let task = spawn(&server, "main", "linger", json!({"input": {"sender": "ann"}})).await;
    let heard = events.until(|event| event["type"] == "task" && event["status"] == "running").await;
    assert_eq!(id(heard.last().unwrap()), id(&task));

    let route = |action| format!("POST /v1/tasks/{}/{action}", id(&task));
    server.expect(403, &route("cancel"), json!({"sender": "bob"})).await;
    server.expect(403, &route("notify"), json!({"sender": "bob", "policy": "silent"})).await;
    assert_eq!(
        site.json(&["tasks", "notify", id(&task), "silent"]).await["notifyPolicy"],
        "silent"
    );
    let ended = server.expect(200, &route("cancel"), json!({"sender": "ann"})).await;
    assert_eq!([&ended["status"], &ended["deliveryStatus"]], ["cancelled", "not_applicable"]);
}

#[tokio::test]
async fn a_blocked_delivery_is_retried_or_dismissed() {
    let site = Site::new();
    let server = site.serve().await;
    server.hold("main").await;
    // Taking a result out of a busy parent's queue blocks its delivery.
    for text in ["one", "two"] {
        let task = spawn(&server, "main", text, json!({"label": text})).await;
        task_with(&server, text, "deliveryStatus", "session_queued").await;
        assert_has(&site.error(&["tasks", "retry", id(&task)]).await, "not blocked");
        site.ok(&["inputs", "cancel", &format!("task:{}:result:0", id(&task))]).await;
    }
    let one = task_with(&server, "one", "deliveryStatus", "failed").await;
    let two = task_with(&server, "two", "deliveryStatus", "failed").await;
    assert_eq!(site.json(&["tasks", "audit", "--code", "delivery_failed"]).await["displayed"], 2);
    site.model.release();
    site.ok(&["tasks", "retry", id(&one)]).await;
    task_with(&server, "one", "deliveryStatus", "delivered").await;
    server.stop().await;
    assert_has(&site.error(&["tasks", "retry", id(&two)]).await, "no service is running");
    assert_eq!(site.json(&["tasks", "dismiss", id(&two)]).await["deliveryStatus"], "dismissed");
    assert_eq!(site.ok(&["tasks", "audit"]).await, "The audit is clean.\n");
}

#[tokio::test]
async fn a_managed_flow_is_driven_over_http_and_cancelled_from_the_command_line() {
    let site = Site::new();
    let server = site.serve().await;
    let flow = server.expect(201, "POST /v1/sessions/main/flows", json!({"goal": "release"})).await;
    let flow_id = flow["flowId"].as_str().unwrap();
    let change = json!({"action": "resume", "step": "build", "state": {"tries": 1}});
    let (route, body) = (
        format!("PATCH /v1/flows/{flow_id}"),
        json!({"revision": flow["revision"], "change": change}),
    );
    assert_eq!(server.expect(200, &route, body.clone()).await["currentStep"], "build");
    server.expect(409, &route, body).await;
    let task = spawn(&server, "main", "linger", json!({"flow": flow_id})).await;
    assert_eq!(column(&server.get("/v1/flows?status=running").await, "flowId"), [flow_id]);

    assert_has(&site.ok(&["tasks", "flow", "cancel", flow_id]).await, "has ended as cancelled");
    let shown = site.json(&["tasks", "flow", "show", flow_id]).await;
    assert_eq!((&shown["state"], id(&shown["tasks"][0])), (&json!({"tries": 1}), id(&task)));
    assert_eq!(shown["tasks"][0]["status"], "cancelled");
    assert_has(&site.error(&["tasks", "flow", "show", "nothing"]).await, "give a flow id");
}

#[tokio::test]
async fn a_flows_tasks_are_paged_from_the_latest() {
    let site = Site::new();
    let server = site.serve().await;
    let flow = server.expect(201, "POST /v1/sessions/main/flows", json!({"goal": "release"})).await;
    for text in ["one", "two", "three"] {
        spawn(&server, "main", text, json!({"flow": flow["flowId"]})).await;
    }
    let latest = server.get("/v1/flows/main?limit=2").await;
    assert_eq!(column(&latest["tasks"], "task"), ["two", "three"]);
    let earlier = server.get(&format!("/v1/flows/main?limit=2&cursor={}", latest["next"])).await;
    assert_eq!((column(&earlier["tasks"], "task"), &earlier["next"]), (vec!["one"], &json!(null)));
}

#[tokio::test]
async fn a_chat_command_sent_by_agent_is_no_task() {
    let site = Site::new();
    assert_has(&site.ok(&["agent", "-m", "/tasks"]).await, "no active or recent tasks");
    assert_eq!(site.json(&["tasks"]).await["count"], 0);
}

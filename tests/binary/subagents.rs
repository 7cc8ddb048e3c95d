//! Real children of real turns, under `serve`, `agent` and `chat`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Api, Site, assert_has, column, eventually};

/// Waits until the task with this text has `value` in `field`.
pub async fn task_with(api: &Api, text: &str, field: &str, value: &str) -> Value {
    let find = async || {
        let page = api.get("/v1/tasks").await;
        let is_it = |task: &&Value| task["task"] == text && task[field] == value;
        page["items"].as_array().unwrap().iter().find(is_it).cloned()
    };
    eventually(&format!("`{text}` to be {value}"), find).await
}

pub fn id(task: &Value) -> &str {
    task["taskId"].as_str().unwrap()
}

#[tokio::test]
async fn a_parent_hears_once_of_each_child_across_a_cancel_and_a_crash() {
    let site = Site::new();
    let server = site.serve().await;
    server.ask("main", json!({"text": "spawn hold one; linger two; linger three"})).await;
    let one = task_with(&server, "hold one", "status", "running").await;
    let two = task_with(&server, "linger two", "status", "running").await;
    let three = task_with(&server, "linger three", "status", "running").await;
    assert_eq!(server.ask("main", json!({"text": "hello"})).await["reply"]["text"], "echo: hello");
    assert_has(
        &site.ok(&["status"]).await,
        "3 active · 0 queued · 3 running · 0 issues · audit clean · 3 tracked",
    );

    site.model.release();
    task_with(&server, "hold one", "deliveryStatus", "delivered").await;
    assert_has(&site.ok(&["tasks", "cancel", id(&two)]).await, "has ended as cancelled");
    server.kill().await;

    // With no service, nothing is taken as proof that the third is gone.
    assert_eq!(site.json(&["tasks", "maintenance"]).await["lost"], 0);
    assert_eq!(site.json(&["tasks", "show", id(&three)]).await["status"], "running");

    let mut server = site.serve().await;
    for text in ["linger two", "linger three"] {
        task_with(&server, text, "deliveryStatus", "delivered").await;
    }
    server.kill().await;
    server = site.serve().await;
    server.ask("main", json!({"text": "anything else?", "mode": "followup"})).await;

    let history = server.get("/v1/sessions/main/history").await;
    let said = history["items"].as_array().unwrap().iter().filter(|entry| entry["role"] == "user");
    let said: String = said.map(|entry| entry["text"].as_str().unwrap()).collect();
    for news in [
        "[Background task \"hold one\" succeeded]\nholding released",
        "[Background task \"linger two\" was cancelled]",
        "[Background task \"linger three\" was cut off]",
    ] {
        assert_eq!(said.matches(news).count(), 1, "{news} in {said}");
    }
    let table = site.ok(&["tasks", "list"]).await;
    assert_eq!(table.lines().count(), 4, "{table}");
    for (task, status) in [(one, "succeeded"), (two, "cancelled"), (three, "lost")] {
        let row = table.lines().find(|row| row.starts_with(id(&task))).unwrap();
        let cells: Vec<_> = row.split_whitespace().collect();
        assert_eq!([cells[1], cells[3], cells[4]], [status, "subagent", "delivered"]);
    }
}

#[tokio::test]
async fn an_embedded_command_waits_for_children_and_shows_the_turn_that_they_cause() {
    for args in [&["agent", "-m", "spawn hold it"][..], &["chat"]] {
        let site = Site::new();
        let mut command = site.spawn(args);
        command.enter("spawn hold it");
        command.child.stdin = None;
        command.says("waiting for 1 subagent").await;
        site.model.release();
        let ended = command.end().await;
        let notes = format!("{}{}", ended.stdout, ended.stderr);
        for note in ["subagent \"hold it\" started", "subagent \"hold it\" succeeded"] {
            assert_eq!(notes.matches(note).count(), 1, "{notes}");
        }
        // The update itself is hidden. The model's echo of it is the turn.
        let shown = ended.ok();
        assert_has(&shown, "echo: [Background task \"hold it\" succeeded]\nholding released\n");
        assert_eq!(shown.matches("[Background task").count(), 1, "{shown}");
    }
}

#[tokio::test]
async fn an_embedded_agent_waits_for_grandchildren_and_prints_one_json_object() {
    let site = Site::new();
    let agent = site.spawn(&["agent", "--json", "-m", "spawn spawn hold on"]);
    agent.says("waiting for 1 subagent").await;
    site.model.release();
    let report: Value = serde_json::from_str(&agent.end().await.ok()).unwrap();
    assert_eq!(report["state"], "answered");
    let tasks = site.json(&["tasks", "--runtime", "subagent"]).await;
    assert_eq!(column(&tasks["tasks"], "status"), ["succeeded"; 2]);
    assert_eq!(column(&tasks["tasks"], "deliveryStatus"), ["delivered"; 2]);
}

#[tokio::test]
async fn ctrl_c_cancels_the_children_that_agent_waits_for() {
    let site = Site::new();
    let agent = site.spawn(&["agent", "-m", "spawn linger"]);
    agent.says("waiting for 1 subagent").await;
    agent.signal(Signal::INT);
    assert_has(&agent.end().await.error(), "the subagents were cancelled");
    assert_eq!(column(&site.json(&["tasks"]).await["tasks"], "status"), ["cancelled", "succeeded"]);
}

#[tokio::test]
async fn a_chat_that_leaves_early_says_that_its_children_are_cut_off() {
    let site = Site::with("queue.shutdown_grace = 0");
    let mut chat = site.spawn(&["chat"]);
    chat.enter("spawn linger");
    chat.says("subagent \"linger\" started").await;
    chat.signal(Signal::TERM);
    chat.says("1 subagent will be cut off").await;
    chat.end().await.ok();
    assert_eq!(column(&site.json(&["tasks"]).await["tasks"], "status"), ["lost"]);
}

#[tokio::test]
async fn on_a_service_agent_records_its_task_and_leaves_children_running() {
    let site = Site::new();
    let server = site.serve().await;
    let ended = site.run(&["agent", "-m", "spawn linger"]).await;
    assert_has(&ended.stderr, "leaving 1 subagent at work in the service");
    ended.ok();
    task_with(&server, "linger", "status", "running").await;
    let own = task_with(&server, "spawn linger", "runtime", "cli").await;
    assert_eq!([&own["status"], &own["notifyPolicy"]], ["succeeded", "silent"]);
    let counts = site.json(&["status"]).await;
    assert_eq!(counts["tasks"]["byRuntime"], json!({"subagent": 1, "cli": 1}));
}

#[tokio::test]
async fn a_brief_command_leaves_a_childs_news_for_the_next_service() {
    let site = Site::new();
    let server = site.serve().await;
    server.ask("main", json!({"text": "spawn linger on"})).await;
    let child = task_with(&server, "linger on", "status", "running").await;
    server.kill().await;

    let history = site.json(&["sessions", "history", "main"]).await;
    site.ok(&["cron", "add", "-m", "hi", "--every", "1d"]).await;
    site.ok(&["tasks", "maintenance", "--apply"]).await;
    assert_eq!(site.json(&["tasks", "show", id(&child)]).await["status"], "lost");
    assert_eq!(site.json(&["sessions", "history", "main"]).await, history);

    let server = site.serve().await;
    task_with(&server, "linger on", "deliveryStatus", "delivered").await;
    let news = format!("task:{}:result:0", id(&child));
    assert_eq!(server.outcome("main", &news).await["state"], "answered");
}

#[tokio::test]
async fn agent_names_another_session_whose_turn_it_cuts_off() {
    let site = Site::with("queue.shutdown_grace = '1s'");
    let server = site.serve().await;
    server.ask("other", json!({"text": "spawn linger everywhere"})).await;
    task_with(&server, "linger everywhere", "status", "running").await;
    server.kill().await;

    let agent = site.spawn(&["agent", "-m", "hold"]);
    let is_woken = async || {
        let open = site.json(&["inputs", "list", "--session", "other"]).await;
        (open[0]["state"] == "consumed").then_some(())
    };
    eventually("the other session's turn", is_woken).await;
    site.model.release();
    assert_has(&agent.end().await.stderr, "in session `other` will be cut off");
}

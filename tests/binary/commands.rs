//! Each command, with the service up and down.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Site, assert_has, column, eventually};

const READS: [&[&str]; 6] = [
    &["status"],
    &["lanes"],
    &["sessions", "list"],
    &["sessions", "history", "main"],
    &["inputs", "list"],
    &["inputs", "show", "run"],
];

#[tokio::test]
async fn agent_prints_the_answer_or_fails_with_the_cause() {
    let site = Site::new();
    for is_up in [false, true] {
        let _server = if is_up { Some(site.serve().await) } else { None };
        assert_eq!(site.ok(&["agent", "--message", "-1 안녕"]).await, "echo: -1 안녕\n");
        assert_eq!(site.json(&["agent", "--message", "hi"]).await["reply"]["text"], "echo: hi");
        assert_has(&site.error(&["agent", "--message", "fail"]).await, "no way");
        assert_has(&site.error(&["agent", "--message", " "]).await, "the text is empty");
        assert_has(&site.error(&["agent", "-m", "hi", "-s", "agent:x:y"]).await, "unknown agent");

        let mut asked = site.spawn(&["agent", "--message", "ask"]);
        asked.says("Which one?").await;
        asked.enter("the blue one");
        assert_eq!(asked.end().await.ok(), "the tool said: the blue one\n");
        assert_has(&site.error(&["agent", "--message", "ask"]).await, "has no answer");
    }
}

#[tokio::test]
async fn ctrl_c_in_agent_aborts_its_run() {
    let site = Site::new();
    let server = site.serve().await;
    let mut events = server.events("", None).await;
    let agent = site.spawn(&["agent", "--message", "hold"]);
    events.until(|event| event["type"] == "delta").await;
    agent.signal(Signal::INT);
    assert_has(&agent.end().await.error(), "aborted (cancelled)");
}

#[tokio::test]
async fn agent_fails_when_the_service_dies() {
    let site = Site::new();
    let server = site.serve().await;
    server.hold("main").await;
    let agent = site.spawn(&["agent", "--message", "hello"]);
    let waits = async || (site.json(&["status"]).await["waiting"] == 1).then_some(());
    eventually("the message", waits).await;
    server.kill().await;
    assert_has(&agent.end().await.error(), "error: the service");
}

#[tokio::test]
async fn reads_are_the_same_from_the_service_and_from_the_store_it_left() {
    let site = Site::with("lanes.batch = { slots = 4, per_tenant = 2 }");
    let server = site.serve().await;
    server.ask("other", json!({"text": "tools"})).await;
    server.hold("main").await;
    server.send("main", json!({"id": "steer", "text": "staging only"})).await;

    let read_all = async || {
        let mut printed = Vec::new();
        for args in &READS[2..] {
            printed.push((site.ok(args).await, site.json(args).await));
        }
        printed
    };
    let up = read_all().await;
    assert_eq!(column(&up[0].1, "key"), ["agent:main:main", "agent:main:other"]);
    assert_eq!(up[1].0, "user: hold on\n");
    assert_eq!(column(&up[2].1, "state"), ["steering", "consumed"]);
    assert_has(&up[2].0, "staging only");
    assert_has(&up[3].0, "consumed");
    assert_has(&site.ok(&["status"]).await, "1 waiting, 1 with a run, 0 interrupted");
    let mut lanes = site.json(&["lanes"]).await;
    assert_eq!(column(&lanes, "name"), ["batch", "main", "background"]);
    assert_eq!(std::mem::replace(&mut lanes[1]["active"], json!(0)), 1);

    server.kill().await;
    let files = || {
        ["turnlane.sqlite", "turnlane.sqlite-wal"]
            .map(|name| fs::read(site.state().join(name)).unwrap())
    };
    let before = files();
    assert_eq!(read_all().await, up);
    assert_eq!(site.json(&["lanes"]).await, lanes);
    let status = site.json(&["status"]).await;
    assert_eq!([&status["address"], &status["waiting"]], [&Value::Null, &json!(1)]);
    assert!(files() == before, "a read changed the store");
}

#[tokio::test]
async fn a_history_is_read_across_pages_and_can_be_limited() {
    let site = Site::with("agents.main.history = 1");
    let server = site.serve().await;
    for turn in 0..201 {
        server.ask("main", json!({"text": format!("tools {turn}")})).await;
    }
    let history = site.json(&["sessions", "history", "main"]).await;
    let texts = column(&history, "text");
    assert_eq!((texts.len(), texts[0], texts[1000]), (1005, "tools 0", "tools 200"));
    let end = site.json(&["sessions", "history", "main", "--limit", "5"]).await;
    assert_eq!(column(&end, "text"), texts[1000..]);
}

#[tokio::test]
async fn with_no_store_lists_are_empty_and_with_a_broken_one_they_fail() {
    let site = Site::new();
    assert_eq!(site.json(&["sessions", "list"]).await, json!([]));
    assert_eq!(site.ok(&["inputs", "list"]).await, "No open inputs.\n");
    assert_has(&site.error(&["sessions", "history", "main"]).await, "no session");
    assert!(!site.state().exists());

    fs::create_dir(site.state()).unwrap();
    let (path, junk) = (site.state().join("turnlane.sqlite"), "not a database ".repeat(100));
    fs::write(&path, &junk).unwrap();
    for args in READS.into_iter().chain([&["serve"][..], &["chat"]]) {
        assert_has(&site.error(args).await, "turnlane.sqlite");
    }
    assert_eq!(fs::read_to_string(path).unwrap(), junk);
}

#[tokio::test]
async fn changes_work_up_and_down_but_a_resend_needs_the_service() {
    let site = Site::new();
    site.crash_with(&["a", "b", "c", "d"]).await;
    assert_eq!(site.ok(&["inputs", "cancel", "a"]).await, "Cancelled `a`.\n");
    assert_has(&site.error(&["inputs", "resend", "--all"]).await, "start `turnlane serve`");
    assert_eq!(column(&site.json(&["inputs", "list"]).await, "state"), ["interrupted"; 3]);

    let server = site.serve().await;
    site.ok(&["inputs", "cancel", "b"]).await;
    assert_has(&site.error(&["inputs", "cancel", "b"]).await, "too late");
    assert_has(&site.error(&["inputs", "cancel", ".."]).await, "cannot be part of a URL");
    assert_has(&site.ok(&["inputs", "resend", "c"]).await, "started");
    assert_eq!(column(&site.json(&["inputs", "resend", "--all"]).await, "id"), ["d"]);
    for (id, state) in
        [("a", "cancelled"), ("b", "cancelled"), ("c", "answered"), ("d", "answered")]
    {
        assert_eq!(server.outcome("main", id).await["state"], state);
    }

    server.ask("other", json!({"text": "hi"})).await;
    site.ok(&["sessions", "delete", "other"]).await;
    server.stop().await;
    site.ok(&["sessions", "delete", "main"]).await;
    assert_has(&site.error(&["sessions", "delete", "main"]).await, "no session");
    assert_eq!(site.json(&["sessions", "list"]).await, json!([]));
}

#[tokio::test]
async fn a_brief_command_does_not_start_inputs_that_wait_to_resume() {
    let site = Site::with("queue.on_restart = 'resume'");
    site.crash_with(&["a"]).await;
    assert_has(&site.error(&["agent", "-m", "hi"]).await, "start `turnlane serve`");
    site.ok(&["tasks", "maintenance", "--apply"]).await;
    assert_eq!(site.json(&["inputs", "show", "a"]).await["state"], "queued");
    assert_eq!(site.serve().await.outcome("main", "a").await["state"], "answered");
}

#[tokio::test]
async fn escapes_in_text_are_shown_and_not_obeyed() {
    let site = Site::new();
    let text = "red\u{1b}[31m \u{1b}]0;title\u{7} \u{9b}2J \u{202e}back\rover";
    let server = site.serve().await;
    server.hold("busy").await;
    server.send("busy", json!({"id": "m", "text": text})).await;
    let mut chat = site.spawn(&["chat"]);
    chat.enter(text);
    let mut printed = vec![chat.end().await.ok(), site.ok(&["agent", "--message", text]).await];
    printed.push(site.ok(&["sessions", "history", "main"]).await);
    printed.push(site.ok(&["inputs", "show", "m", "--session", "busy"]).await);
    printed.iter().for_each(|output| assert_has(output, r"red\u{1b}[31m"));

    printed.push(site.ok(&["inputs", "list"]).await);
    printed.push(site.ok(&["inputs", "list", "--json"]).await);
    for output in printed {
        assert!(!output.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']), "{output:?}");
    }
    assert_eq!(site.json(&["inputs", "list"]).await[0]["input"]["text"], text);
}

#[tokio::test]
async fn the_named_configuration_is_used_and_its_faults_are_shown() {
    let site = Site::new();
    let write = |source| fs::write(site.root.path().join("other.toml"), source).unwrap();
    write("lanes.main = 33\nqueue.cap = 0");
    let ended = site.run(&["lanes", "--json", "--config", "other.toml"]).await;
    assert_has(&ended.stderr, "note: other.toml");
    assert_has(&ended.ok(), "\"slots\": 33");
    write("\nqueue.mood = 'steer'");
    assert_has(&site.error(&["--config", "other.toml", "status"]).await, "other.toml:2");
}

#[tokio::test]
async fn script_fails_on_a_mismatch_and_updates_it() {
    let site = Site::new();
    fs::write(site.root.path().join("one.txt"), "send chat \"hi\"\n----\nchat: something else\n")
        .unwrap();
    let ended = site.run(&["script", "one.txt"]).await;
    assert_has(&ended.stdout, "0 passed, 1 failed");
    ended.error();
    site.ok(&["script", "one.txt", "--update"]).await;
    assert_has(&site.ok(&["script", "one.txt"]).await, "1 passed, 0 failed");
}

//! A store of each format opens whole.
//!
//! Beside this file, `N.sqlite` is a store that a crash left in format `N`, and `N.json` is what
//! commands printed of it then. Once their format is released, neither changes. To add the pair
//! for a new format: `cargo test --test binary -- --ignored formats::record`.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::PathBuf,
};

use serde_json::{Value, json};

use crate::{
    subagents::task_with,
    support::{Site, assert_has},
};

fn fixture(format: u32, extension: &str) -> PathBuf {
    format!("{}/tests/binary/formats/{format}.{extension}", env!("CARGO_MANIFEST_DIR")).into()
}

fn format_of(site: &Site) -> u32 {
    site.database().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

/// A later release may add fields, and nothing else.
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            for (name, then) in fields {
                assert_keeps(&now[name], then, &format!("{path}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[tokio::test]
async fn every_format_opens_whole_and_carries_on() {
    let new = Site::new();
    new.serve().await.stop().await;
    for format in 1..=format_of(&new) {
        let site = Site::new();
        fs::DirBuilder::new().mode(0o700).create(site.state()).unwrap();
        let database = site.state().join("turnlane.sqlite");
        fs::copy(fixture(format, "sqlite"), &database).unwrap();
        fs::set_permissions(database, fs::Permissions::from_mode(0o600)).unwrap();

        let printed = fs::read_to_string(fixture(format, "json")).unwrap();
        let printed: serde_json::Map<_, _> = serde_json::from_str(&printed).unwrap();
        for (command, then) in &printed {
            assert_keeps(&site.json(&command.split(' ').collect::<Vec<_>>()).await, then, command);
        }

        let server = site.serve().await;
        let mut events = server.events("?session=main", Some(0)).await;
        events.until(|event| event["id"] == "first" && event["state"] == "answered").await;
        events.until(|event| event["id"] == "run" && event["cause"] == "crash").await;
        assert_eq!(server.input("main", "waiting").await["state"], "interrupted");
        let settings = server.ask("main", json!({"text": "/queue"})).await;
        assert_has(settings["reply"]["text"].as_str().unwrap(), "followup");
        site.ok(&["inputs", "resend", "waiting"]).await;
        assert_eq!(server.outcome("main", "waiting").await["reply"]["text"], "echo: and then");
    }
}

#[tokio::test]
#[ignore = "it writes the fixture of the current format"]
async fn record() {
    // It never answers, so a reply stays in the outbox.
    let chat = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::with(&format!(
        "channels.chat = {{ url = 'http://{}', secret = 'whsec_{}' }}",
        chat.local_addr().unwrap(),
        "A".repeat(32)
    ));
    let server = site.serve().await;
    let file = json!({"mediaType": "image/png", "name": "dot.png", "data": "AA=="});
    let route = json!({"channel": "chat", "peer": "ops", "thread": "7"});
    let rich = json!({"id": "rich", "text": "Grüße 👋", "sender": "guest", "route": route,
                      "context": {"plan": "team"}, "metadata": {"line": 3}});
    server.ask("main", json!({"id": "first", "text": "tools"})).await;
    server.ask("main", json!({"id": "failed", "text": "fail"})).await;
    server.ask("main", json!({"text": "/queue followup"})).await;
    server.ask("guest", rich).await;
    server.ask("parent", json!({"text": "spawn count; linger on"})).await;
    task_with(&server, "count", "deliveryStatus", "delivered").await;
    task_with(&server, "linger on", "status", "running").await;
    server.expect(201, "POST /v1/sessions/main/flows", json!({"goal": "release"})).await;
    site.ok(&["cron", "add", "--id", "new-year", "-m", "hi", "--at", "2999-01-01 00:00"]).await;
    server.hold("main").await;
    server.send("main", json!({"id": "waiting", "text": "and then"})).await;
    server.send("main", json!({"id": "picture", "text": "look", "attachments": [file]})).await;
    server.kill().await;

    let mut printed = serde_json::Map::new();
    for command in [
        "sessions list",
        "sessions history main",
        "sessions history guest",
        "sessions history parent",
        "inputs list",
        "inputs show first",
        "inputs show failed",
        "inputs show rich --session guest",
        "tasks list",
        "tasks flow list",
        "cron list",
    ] {
        printed.insert(command.into(), site.json(&command.split(' ').collect::<Vec<_>>()).await);
    }
    let format = format_of(&site);
    site.ok(&["backup", fixture(format, "sqlite").to_str().unwrap()]).await;
    fs::write(fixture(format, "json"), serde_json::to_string(&printed).unwrap()).unwrap();
}

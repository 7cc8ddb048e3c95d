//! Remote workers over HTTP. The rules of leases are in `tests/scripts/workers`.

mod examples;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Api, Server, Site, assert_has, column, eventually};

const SECRET: &str = "a-secret-for-the-workers-0123456789";

/// A site whose agent `main` is remote, with the token `crew` for any session and `acme` for some.
fn site(settings: &str) -> Site {
    let site = Site::with(&format!(
        "agents.main.runtime = 'remote'
         tokens.crew = {{ secret_file = 'crew', scopes = ['worker'] }}
         tokens.acme = {{ secret_file = 'acme', scopes = ['worker'], prefixes = ['acme:'] }}
         {settings}"
    ));
    for name in ["crew", "acme"] {
        std::fs::write(site.root.path().join(name), format!("{name}-{SECRET}")).unwrap();
    }
    site
}

fn worker(server: &Server, token: &str) -> Api {
    let mut api = server.api.clone();
    api.token = format!("{token}-{SECRET}");
    api
}

/// Returns the start of the lease's routes, and the run.
async fn take(worker: &Api, start: Value) -> (String, Value) {
    let offer =
        async || Some(worker.call("POST /v1/leases", Value::Null).await).filter(|it| it.0 != 204);
    let (status, offer) = eventually("an offer", offer).await;
    assert_eq!(status, 200, "{offer}");
    let lease = format!("POST /v1/leases/{}", offer["lease"].as_str().unwrap());
    let run = worker.expect(200, &format!("{lease}/start"), start).await;
    (lease, run)
}

#[tokio::test]
async fn a_worker_gets_the_whole_input_and_what_it_stored() {
    let site = site("");
    let server = site.serve().await;
    let crew = worker(&server, "crew");
    let image = json!({"mediaType": "image/png", "data": "AAAA"});
    let input = json!({
        "id": "m1", "text": "look", "sender": "ann", "attachments": [image], "context": {"plan": 2},
    });
    let receipt = server.send("chat", input).await;
    assert_eq!([&receipt["state"], &receipt["reason"]], ["queued", "no_worker"]);
    assert_eq!(server.get("/v1/sessions/chat").await["waiting"][0]["reason"], "no_worker");

    let (lease, run) = take(&crew, Value::Null).await;
    assert_eq!((&run["session"], &run["history"]), (&json!("agent:main:chat"), &json!([])));
    assert_eq!(run["prompt"]["attachments"], json!([image]));
    let source = &run["prompt"]["inputs"][0];
    assert_eq!(
        (&source["caller"]["owner"]["sender"], &source["context"]["plan"]),
        (&json!("ann"), &json!(2))
    );
    crew.expect(200, &format!("{lease}/steps/1"), json!({"type": "value", "value": "t-7"})).await;
    crew.expect(400, &format!("{lease}/steps/2"), json!({"type": "strem", "text": "x"})).await;
    crew.expect(400, &format!("{lease}/finish"), json!({"answer": "misnamed"})).await;
    crew.expect(200, &format!("{lease}/finish"), json!({"text": "A cat."})).await;
    assert_eq!(server.outcome("chat", "m1").await["reply"]["text"], "A cat.");

    server.send("chat", json!({"text": "sure?"})).await;
    let (_, run) = take(&crew, json!({"history": 10})).await;
    assert_eq!(column(&run["history"], "text"), ["look", "A cat.", "sure?"]);
    assert_eq!(run["value"], "t-7");
}

#[tokio::test]
async fn a_worker_reaches_only_its_own_sessions_and_leases() {
    let site = site("");
    let server = site.serve().await;
    let (crew, acme) = (worker(&server, "crew"), worker(&server, "acme"));
    server.send("globex:1", json!({"text": "theirs"})).await;
    server.send("acme:1", json!({"text": "ours"})).await;
    assert_eq!(take(&acme, Value::Null).await.1["prompt"]["text"], "ours");

    let (lease, _) = take(&crew, Value::Null).await;
    for route in ["start", "heartbeat", "finish"] {
        acme.expect(409, &format!("{lease}/{route}"), Value::Null).await;
    }
    acme.expect(409, &format!("{lease}/steps/1"), json!({"type": "progress"})).await;
    crew.expect(200, &format!("{lease}/finish"), Value::Null).await;
    crew.expect(403, "GET /v1/sessions", Value::Null).await;
}

/// Adds a token that is no worker's, and that [`worker`] finds likewise.
fn site_with_client(table: &str, settings: &str) -> Site {
    let site = site(&format!("tokens.client = {{ secret_file = 'client', {table} }}\n{settings}"));
    std::fs::write(site.root.path().join("client"), format!("client-{SECRET}")).unwrap();
    site
}

#[tokio::test]
async fn a_confined_worker_does_not_learn_where_else_a_sender_reaches() {
    let site = site_with_client("scopes = ['write'], prefixes = ['acme:', 'globex:']", "");
    let server = site.serve().await;
    let (client, acme) = (worker(&server, "client"), worker(&server, "acme"));
    client.send("acme:1", json!({"text": "hello"})).await;
    let (lease, run) = take(&acme, Value::Null).await;
    client.send("acme:1", json!({"text": "and this"})).await;
    let done = acme.expect(200, &format!("{lease}/steps/1"), json!({"type": "boundary"})).await;
    for said in [&run["prompt"], &done["steers"][0]] {
        assert_eq!(said["inputs"][0]["caller"]["confinement"], json!(["agent:main:acme:"]));
    }
}

#[tokio::test]
async fn a_confined_run_in_a_subagents_session_asks_nobody_outside() {
    let table = "scopes = ['read', 'write'], agents = ['support']";
    let site = site_with_client(table, "agents.support.runtime = 'remote'");
    let server = site.serve().await;
    let (client, crew) = (worker(&server, "client"), worker(&server, "crew"));
    let spawn = async |key: &str| {
        let task = json!({"input": {"text": "work"}, "agent": "support"});
        let task = server.expect(202, &format!("POST /v1/sessions/{key}/tasks"), task).await;
        (task["childSessionKey"].as_str().unwrap().to_owned(), take(&crew, Value::Null).await.0)
    };
    // The child's task stays active after its run, since it waits for a child of its own.
    let (child, first) = spawn("main").await;
    let (_, grandchild) = spawn(&child).await;
    crew.expect(200, &format!("{first}/finish"), json!({"text": "Delegated."})).await;
    client.send(&child, json!({"text": "hello"})).await;
    let (second, _) = take(&crew, Value::Null).await;

    let ask = |lease: &str, text: &str| {
        let step = crew.request(&format!("{lease}/steps/1"));
        tokio::spawn(step.json(&json!({"type": "ask", "text": text})).send())
    };
    let shown_in = async |key: &str| {
        let path = format!("/v1/sessions/{key}");
        let first = async || server.get(&path).await["questions"].get(0).cloned();
        eventually("a question", first).await["text"].to_string()
    };
    let _inside = ask(&second, "From the client?");
    assert_has(&shown_in(&child).await, "From the client?");
    let _own = ask(&grandchild, "From the task?");
    assert_has(&shown_in("main").await, "From the task?");
}

#[tokio::test]
async fn a_worker_can_finish_during_a_drain() {
    let site = site("queue.shutdown_grace = '2m'");
    let server = site.serve().await;
    let crew = worker(&server, "crew");
    server.send("chat", json!({"id": "m1", "text": "hello"})).await;
    let (lease, _) = take(&crew, Value::Null).await;
    server.process.signal(Signal::TERM);
    server.process.says("draining").await;
    crew.expect(200, &format!("{lease}/finish"), json!({"text": "Bye."})).await;
    server.process.end().await.ok();

    let server = site.serve().await;
    assert_eq!(server.input("chat", "m1").await["reply"]["text"], "Bye.");
}

#[tokio::test]
async fn a_command_says_why_a_remote_agent_does_not_answer() {
    let site = site("");
    let ask = ["agent", "--message", "hello"];
    assert_has(&site.error(&ask).await, "start `turnlane serve`");

    let server = site.serve().await;
    let (command, crew) = (site.spawn(&ask), worker(&server, "crew"));
    command.says("no worker is connected").await;
    let (lease, _) = take(&crew, Value::Null).await;
    crew.expect(200, &format!("{lease}/finish"), json!({"text": "Hello."})).await;
    assert_eq!(command.end().await.ok(), "Hello.\n");
}

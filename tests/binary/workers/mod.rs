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

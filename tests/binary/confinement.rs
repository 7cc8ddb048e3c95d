//! A confined token learns nothing of what is outside, and can use all that is inside.

use serde_json::{Value, json};

use crate::{
    schema::operations,
    support::{Api, Site, assert_has, column, eventually},
    tokens::{ACME, site_with},
};

/// Makes a body that names something.
type Naming = fn(&str) -> Value;

fn site() -> Site {
    let wide = "scopes = ['read', 'write'], prefixes = ['acme:', 'globex:']";
    let settings = "agents.hidden = {}\nlanes.main = 8\nlanes.narrow = 1";
    site_with(settings, &[("acme", ACME), ("wide", wide)])
}

/// Gives the session `name` one of everything, each called `name`. Returns the generated ids.
async fn fill(api: &Api, name: &str) -> Vec<String> {
    let post = async |status, what: &str, body| {
        api.expect(status, &format!("POST /v1/sessions/{name}/{what}"), body).await
    };
    api.hold(name).await;
    api.send(name, json!({"id": name, "text": "waits", "mode": "followup"})).await;
    let task = post(202, "tasks", json!({"input": {"text": "linger"}})).await;
    let running = eventually("the task to run", async || {
        Some(api.get(&format!("/v1/tasks/{name}")).await).filter(|task| task["runId"].is_string())
    });
    let run = running.await["runId"].clone();
    let flow = post(201, "flows", json!({"goal": "goal"})).await;
    let block = json!({"action": "block", "task": "none", "reason": "for the audit"});
    let change = json!({"revision": flow["revision"], "change": block});
    api.expect(200, &format!("PATCH /v1/flows/{name}"), change).await;
    post(201, "cron", json!({"id": name, "every": "1d", "input": {"text": "tick"}})).await;
    [&task["taskId"], &task["childSessionKey"], &run, &flow["flowId"]]
        .map(|id| id.as_str().unwrap().to_owned())
        .into()
}

/// What every route answers about `name`, with that name and the passing of time taken out.
async fn walk(api: &Api, name: &str, is_wanted: fn(&str) -> bool) -> Vec<String> {
    let mut answers = Vec::new();
    // A worker's claim would wait for a run.
    let routes = operations().filter(|it| !it.is_public() && it.scope() != Some("worker"));
    for operation in routes.filter(|operation| is_wanted(&operation.route)) {
        let (status, mut answer) = api.probe(&operation, name).await;
        if let Some(Value::Array(findings)) = answer.get_mut("findings") {
            findings.iter_mut().for_each(|finding| finding["ageMs"] = 0.into());
        }
        for ever_new in ["now", "code"] {
            answer.get_mut(ever_new).map(Value::take);
        }
        let answer = answer.to_string().replace(&format!("agent:main:{name}"), name);
        answers.push(format!("{} {status} {}", operation.route, answer.replace(name, "NAME")));
    }
    answers
}

#[tokio::test]
async fn no_route_answers_differently_once_there_is_something_outside() {
    let site = site();
    let server = site.serve().await;
    let acme = server.as_token("acme");
    let inside = fill(&acme, "acme:one").await;
    // The child's first words are the last thing that changes by itself.
    let child = format!("/v1/sessions/{}", inside[1]);
    eventually("the child to speak", async || {
        acme.get(&child).await.to_string().contains("holding").then_some(())
    })
    .await;
    let (all, is_read) = (|_: &str| true, |route: &str| route.starts_with("GET "));
    let before = walk(&acme, "globex:one", all).await;
    let mut events = acme.events("", None).await;

    let mut names = fill(&server, "globex:one").await;
    names.extend(fill(&server, "agent:hidden:acme:one").await);
    names.extend(["globex:one", "agent:hidden:acme:one", "agent:absent:one"].map(String::from));
    for key in ["globex:a", "globex:b"] {
        server.send(key, json!({"text": "linger", "lane": "narrow"})).await;
    }
    server.send("globex:c", json!({"text": "linger", "lane": "globex"})).await;
    let admins_view = async || server.get("/v1/inputs").await;
    let open = admins_view().await;
    for name in &names {
        assert_eq!(walk(&acme, name, all).await, before, "{name}");
    }
    assert_eq!(admins_view().await, open);

    // The same walk does find what the token can reach.
    let missing = |answers: Vec<String>| answers.iter().filter(|it| it.contains("} 404 ")).count();
    assert_eq!(missing(walk(&acme, "acme:one", is_read).await), 0);
    assert_eq!(missing(walk(&server, "globex:one", is_read).await), 0);
    assert!(missing(before) >= 5);
    assert_eq!(acme.get("/v1/ledger/audit").await["count"], 1);

    let report = acme.ask("acme:two", json!({"id": "last", "text": "/tasks"})).await;
    assert_has(report["reply"]["text"].as_str().unwrap(), "1 active of 1 tracked");
    let is_last = |event: &Value| event["id"] == "last";
    let mut heard = events.until(is_last).await;
    heard.extend(acme.events("", Some(0)).await.until(is_last).await);
    assert!(heard.iter().all(|it| it["session"].as_str().unwrap().starts_with("agent:main:acme:")));
    acme.expect(404, "GET /v1/events?session=globex:one", Value::Null).await;
    acme.expect(404, "GET /v1/inputs?session=globex:one", Value::Null).await;
}

#[tokio::test]
async fn a_body_cannot_name_anything_outside() {
    let site = site();
    let server = site.serve().await;
    let (acme, outside) = (server.as_token("acme"), fill(&server, "globex:one").await);
    let refusal = async |route: &str, body: Naming, name: &str| {
        let (status, answer) = acme.call(route, body(name)).await;
        assert!(status >= 400, "{route}: {answer}");
        (status, answer.to_string().replace(name, "NAME"))
    };
    acme.expect(201, "POST /v1/sessions/acme:one/flows", json!({"goal": "goal"})).await;
    let spawn = "POST /v1/sessions/acme:one/tasks";
    let cases: [(_, Naming, _); 5] = [
        (spawn, |agent| json!({"input": {"text": "hi"}, "agent": agent}), "hidden"),
        (spawn, |flow| json!({"input": {"text": "hi"}, "flow": flow}), &outside[3]),
        (
            "PATCH /v1/flows/acme:one",
            |task| json!({"revision": 1, "change": {"action": "link", "task": task}}),
            &outside[0],
        ),
        (
            "POST /v1/sessions/acme:one/cron",
            |id| json!({"id": id, "every": "1d", "input": {"text": "hi"}}),
            "globex:one",
        ),
        ("POST /v1/sessions/acme:one/messages", |it| json!({"text": "hi", "lane": it}), "globex"),
    ];
    for (route, body, name) in cases {
        assert_eq!(refusal(route, body, name).await, refusal(route, body, "absent").await);
    }
    assert_eq!(acme.get("/v1/me").await["agents"], json!(["main"]));

    // Nor does another token's input say where else that token reaches.
    server.as_token("wide").ask("acme:one", json!({"id": "m", "text": "hi"})).await;
    assert_has(&server.input("acme:one", "m").await.to_string(), "globex");
    assert!(!acme.input("acme:one", "m").await.to_string().contains("globex"));
}

#[tokio::test]
async fn its_subagents_and_cron_runs_stay_inside_and_its_lists_page() {
    let site = site();
    let server = site.serve().await;
    let acme = server.as_token("acme");
    acme.ask("acme:one", json!({"text": "spawn spawn count"})).await;
    server.ask("between", json!({"text": "spawn count"})).await;
    let job = json!({"id": "acme:job", "every": "1d", "isolated": true, "input": {"text": "hi"}});
    acme.expect(201, "POST /v1/sessions/acme:one/cron", job).await;
    acme.expect(202, "POST /v1/cron/acme:job/runs", Value::Null).await;
    let tasks = eventually("three tasks to succeed", async || {
        let tasks = acme.get("/v1/tasks?status=succeeded").await;
        (column(&tasks, "taskId").len() == 3).then_some(tasks)
    });
    let tasks = tasks.await;
    let mut expected = column(&tasks, "childSessionKey");
    for (key, task) in expected.iter().zip(column(&tasks, "taskId")) {
        let input = &acme.input(key, &format!("task:{task}")).await["input"];
        assert_eq!(input["caller"]["confinement"], json!(["agent:main:acme:"]));
        assert_eq!(input["tenant"], "acme");
    }

    let (mut listed, mut query) = (Vec::new(), String::new());
    while !query.ends_with("null") {
        let page = acme.get(&format!("/v1/sessions?limit=2{query}")).await;
        assert_eq!(column(&page, "key").len(), 2);
        listed.extend(column(&page, "key").into_iter().map(String::from));
        query = format!("&cursor={}", page["next"]);
    }
    expected.push("agent:main:acme:one");
    expected.sort_unstable();
    listed.sort();
    assert_eq!(listed, expected);
}

#[tokio::test]
async fn its_input_never_runs_with_a_wider_reach() {
    let site = site();
    let server = site.serve().await;
    let (acme, wide) = (server.as_token("acme"), server.as_token("wide"));
    let both = json!(["read", "write"]);
    for key in ["acme:one", "acme:two", "globex:one"] {
        wide.send(key, json!({"text": "linger", "lane": "narrow"})).await;
    }
    let steer = acme.send("acme:one", json!({"text": "hi", "permissions": both})).await;
    assert_eq!(steer["state"], "queued");
    let interrupt = acme.send("acme:one", json!({"text": "hi", "mode": "interrupt"})).await;
    assert_eq!(interrupt["mode"], "followup");

    let use_of_narrow = async |api: &Api| {
        let lane = &api.get("/v1/lanes?cursor=1&limit=1").await["items"][0];
        json!([lane["name"], lane["active"], lane["waiting"]])
    };
    assert_eq!(use_of_narrow(&acme).await, json!(["narrow", 1, 1]));
    assert_eq!(use_of_narrow(&server).await, json!(["narrow", 1, 2]));
    acme.expect(403, "PUT /v1/lanes/narrow", json!({"slots": 3})).await;
    server.expect(204, "PUT /v1/lanes/narrow", json!({"slots": 3})).await;
    assert_eq!(use_of_narrow(&server).await, json!(["narrow", 3, 0]));
}

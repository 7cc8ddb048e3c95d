//! Cron jobs and the heartbeat through the command and the HTTP API, on the real clock.

use serde_json::{Value, json};

use crate::support::{Site, assert_has, column, eventually};

async fn runs(site: &Site, job: &str, wanted: usize) -> Value {
    eventually("the job's runs", async || {
        let runs = site.json(&["cron", "history", job]).await;
        (runs.as_array().unwrap().len() >= wanted).then_some(runs)
    })
    .await
}

#[tokio::test]
async fn a_job_is_added_run_read_and_removed_with_the_service_up_or_down() {
    let site = Site::new();
    assert_eq!(site.ok(&["cron", "list"]).await, "No jobs.\n");
    let add = ["cron", "add", "--id", "new/year", "-m", "hi\x1b[2J", "--at", "2999-01-01 00:00"];
    let job = site.json(&[&add[..], &["--zone", "asia/seoul", "--isolated"]].concat()).await;
    assert_eq!(job["nextRunAt"], 32_472_111_600_000_i64);
    assert_has(&site.error(&["cron", "run", "new/year"]).await, "turnlane serve");

    let server = site.serve().await;
    assert_has(&site.error(&add).await, "exists");
    let task = site.json(&["cron", "run", "new/year"]).await;
    assert_eq!((&task["runtime"], &task["sourceId"]), (&json!("cron"), &json!("new/year")));
    let history = runs(&site, "new/year", 1).await;
    assert_eq!(column(&history, "result"), ["echo: hi\x1b[2J"]);
    let jobs = site.json(&["cron", "list"]).await;
    assert_eq!(jobs[0]["nextRunAt"], job["nextRunAt"]);
    server.kill().await;

    assert_eq!(site.json(&["cron", "list"]).await, jobs);
    assert_eq!(site.json(&["cron", "history", "new/year"]).await, history);
    for listing in [&["cron", "list"][..], &["cron", "history", "new/year"]] {
        let table = site.ok(listing).await;
        assert!(table.contains("succeeded") && !table.contains('\x1b'), "{table}");
    }
    site.ok(&["cron", "remove", "new/year"]).await;
    assert_has(&site.error(&["cron", "history", "new/year"]).await, "there is no job");
}

#[tokio::test]
async fn a_job_that_is_due_waits_for_a_service_and_not_for_a_brief_command() {
    let site = Site::new();
    let job = site.json(&["cron", "add", "--id", "tick", "-m", "hi", "--every", "1s"]).await;
    let due = job["nextRunAt"].as_i64().unwrap();
    let is_due = async || (jiff::Timestamp::now().as_millisecond() > due).then_some(());
    eventually("the job to be due", is_due).await;
    site.ok(&["agent", "-m", "hello"]).await;
    assert_eq!(site.json(&["cron", "list"]).await[0], job);

    let _server = site.serve().await;
    assert_eq!(column(&runs(&site, "tick", 2).await, "status")[..2], ["succeeded"; 2]);
}

#[tokio::test]
async fn the_routes_refuse_a_bad_job_and_someone_elses() {
    let site = Site::new();
    let server = site.serve().await;
    let (api, add) = (&server.api, "POST /v1/sessions/main/cron");
    let input = json!({"text": "hold on", "sender": "alice"});
    for (body, part) in [
        (json!({"input": input}), "exactly one of"),
        (json!({"input": input, "cron": "61 * * * *"}), "minute (0-59)"),
        (json!({"input": input, "cron": "@daily", "zone": "Berlin"}), "Europe/Berlin"),
        (json!({"input": input, "every": "1h", "when": 1}), "unknown field"),
    ] {
        assert_has(&api.expect(400, add, body).await.to_string(), part);
    }
    let job = api.expect(201, add, json!({"id": "j", "input": input, "every": "1d"})).await;
    assert_eq!(api.get("/v1/cron/j").await, job);
    for route in ["POST /v1/cron/j/runs", "DELETE /v1/cron/j"] {
        api.expect(403, route, json!({"sender": "bob"})).await;
    }
    api.expect(202, "POST /v1/cron/j/runs", json!({"sender": "alice"})).await;
    api.expect(409, "POST /v1/cron/j/runs", Value::Null).await;
    site.ok(&["cron", "remove", "j"]).await;
    api.expect(404, "GET /v1/cron/j/runs", Value::Null).await;
}

#[tokio::test]
async fn a_heartbeat_that_could_never_be_sent_stops_the_start() {
    let site = Site::with("heartbeat.session = 'agent:nobody:main'");
    assert_has(&site.error(&["serve"]).await, "[heartbeat]: unknown agent `nobody`");
}

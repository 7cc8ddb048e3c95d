//! Starting and stopping `serve`.

use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Site, assert_has, eventually};

#[tokio::test]
async fn a_second_service_on_one_directory_is_refused() {
    let site = Site::new();
    let server = site.serve().await;
    assert_has(&site.error(&["serve"]).await, "another turnlane is using it");
    assert_eq!(site.json(&["status"]).await["address"], server.address);
}

#[tokio::test]
async fn a_port_in_use_is_reported_with_its_setting() {
    let (site, taken) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    site.configure("", &taken.local_addr().unwrap().to_string());
    assert_has(&site.error(&["serve"]).await, "(`server.bind`)");
}

#[tokio::test]
async fn a_drain_finishes_the_run_tells_its_clients_and_keeps_a_successor_waiting() {
    let site = Site::new();
    let server = site.serve().await;
    server.hold("s").await;
    let mut events = server.events("", None).await;
    let _never_read = server.events("", None).await;

    let drain = async {
        events.until(|event| event["id"] == "late").await;
        server.process.signal(Signal::TERM);
        let lock = std::fs::File::open(site.state().join("draining.lock")).unwrap();
        eventually("the drain", async || lock.try_lock_shared().and(Ok(lock.unlock())).err()).await;

        let mut successor = site.spawn(&["serve"]);
        // A command that starts later and has finished gives the successor time to fail.
        assert_eq!(site.json(&["status"]).await["consumed"], 1);
        assert!(successor.is_running() && !successor.stderr().contains("listening"));
        site.model.release();
        successor
    };
    let late = server.ask("s", json!({"id": "late", "text": "two", "mode": "followup"}));
    let (late, successor) = tokio::join!(late, drain);
    assert_eq!(late["state"], "interrupted");
    events.until(|event| event["type"] == "run.ended" && event["outcome"] == "answered").await;
    while events.next().await.is_some() {}
    server.process.end().await.ok();

    let successor = site.ready(successor).await;
    assert_eq!(successor.input("s", "run").await["reply"]["text"], "holding released");
}

#[tokio::test]
async fn ctrl_c_aborts_a_run_that_outlasts_the_grace() {
    let site = Site::with("queue.shutdown_grace = 10");
    let server = site.serve().await;
    server.hold("main").await;
    server.process.signal(Signal::INT);
    server.process.end().await.ok();
    assert_eq!(site.json(&["inputs", "show", "run"]).await["cause"], "shutdown");
}

#[tokio::test]
async fn a_second_signal_cuts_the_drain_short() {
    let site = Site::with("queue.shutdown_grace = '1h'");
    let server = site.serve().await;
    server.hold("s").await;
    server.process.signal(Signal::TERM);
    server.process.says("draining").await;
    server.process.signal(Signal::TERM);
    assert_has(&server.process.end().await.error(), "cut short");
    assert_eq!(site.serve().await.input("s", "run").await["state"], "aborted");
}

//! Mixed traffic with abrupt disconnects, under which memory, descriptors and the log stay flat.
//!
//! `TURNLANE_SOAK_SECONDS` sets its length.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::future::{join, join_all};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::support::{Api, PATIENCE, Site, eventually};

const CLIENTS: usize = 4;
/// The arms of [`act`].
const KINDS: usize = 12;
const PAUSE: Duration = Duration::from_millis(60);
const SAMPLES: u32 = 20;
const MIB: f64 = (1 << 20) as f64;
/// By then SQLite's page caches are full, and memory has no reason left to grow.
const WARM: Duration = Duration::from_mins(5);

/// Sends a request, or part of one, reads until `cue` if there is one, and resets the connection.
async fn vanish(api: &Api, route: &str, body: &str, unsent: usize, cue: &str) {
    let Api { address, token, .. } = api;
    let request = format!(
        "{route} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len() + unsent
    );
    let (mut stream, mut heard) = (TcpStream::connect(address).await.unwrap(), Vec::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    while !String::from_utf8_lossy(&heard).contains(cue) {
        assert_ne!(stream.read_buf(&mut heard).await.unwrap(), 0, "{route} ended early");
    }
    sleep(PAUSE / 4).await;
    stream.set_zero_linger().unwrap();
}

/// Each round has sessions of its own, so whatever is kept for a session would pile up.
async fn act(api: &Api, round: usize) {
    let (key, text) = (format!("s{round}"), format!("round {round} {}", "x".repeat(2000)));
    let session = format!("/v1/sessions/{key}");
    let stop = async || api.expect(200, &format!("POST {session}/abort"), Value::Null).await;
    match round % KINDS {
        0 => assert_eq!(api.ask(&key, json!({"text": text})).await["state"], "answered"),
        1 => {
            // One long conversation, which several clients write in at once.
            let mode = ["steer", "collect", "followup"][round / KINDS % 3];
            api.send("shared", json!({"text": "tools", "mode": mode})).await;
            api.ask("shared", json!({"text": text, "mode": mode})).await;
        }
        2 => {
            let mut events = api.events(&format!("?session={key}"), None).await;
            api.send(&key, json!({"text": "spawn one; two"})).await;
            for _ in 0..2 {
                events
                    .until(|event| event["type"] == "task" && event["status"] == "succeeded")
                    .await;
            }
        }
        3 => {
            api.send(&key, json!({"text": "linger"})).await;
            api.send(&key, json!({"id": "extra", "text": text, "mode": "followup"})).await;
            api.expect(200, &format!("DELETE {session}/inputs/extra"), Value::Null).await;
            api.ask(&key, json!({"text": "never mind", "mode": "interrupt"})).await;
        }
        4 => {
            api.expect(202, &format!("POST {session}/tasks"), json!({"input": {"text": "linger"}}))
                .await;
            stop().await;
        }
        5 => {
            api.send(&key, json!({"id": "run", "text": "linger"})).await;
            vanish(api, &format!("GET {session}/inputs/run?wait=true"), "", 0, "").await;
            stop().await;
        }
        6 => vanish(api, "GET /v1/events", "", 0, "200 OK").await,
        7 => vanish(api, &format!("POST {session}/messages"), r#"{"text":"#, 50_000, "").await,
        8 => assert_eq!(api.ask(&key, json!({"text": "fail"})).await["state"], "failed"),
        9 => {
            let mut socket = api.gateway().await;
            assert_eq!(socket.ask(&key, &key, &text).await["state"], "final");
            socket.ok("chat.history", json!({"sessionKey": key})).await;
        }
        10 => {
            // It goes with no closing handshake, while its run streams and a call waits.
            let mut socket = api.gateway().await;
            socket.send(&key, &key, "linger").await;
            socket.request("agent.wait", json!({"runId": key})).await;
            sleep(PAUSE / 4).await;
            drop(socket);
            stop().await;
        }
        _ => {
            api.get("/v1/tasks?limit=20").await;
            api.get("/v1/sessions?limit=20").await;
        }
    }
}

#[derive(Clone, Copy)]
struct Sample {
    memory: f64,
    descriptors: f64,
    log: f64,
    database: f64,
}

async fn sample(api: &Api) -> Sample {
    let metrics = api.metrics().await;
    Sample {
        memory: metrics["process_resident_memory_bytes"] / MIB,
        descriptors: metrics["process_open_fds"],
        log: metrics["turnlane_wal_bytes"] / MIB,
        database: metrics["turnlane_database_bytes"] / MIB,
    }
}

#[tokio::test]
async fn memory_descriptors_and_the_log_stay_flat() {
    let seconds = std::env::var("TURNLANE_SOAK_SECONDS").map_or(4, |it| it.parse().unwrap());
    let length = Duration::from_secs(seconds);
    let site = Site::with("retention.idle_sessions = '1s'");
    let server = site.serve().await;
    let (api, began, rounds) = (&server.api, Instant::now(), Cell::new(0));
    let at_rest = sample(api).await;

    let client = async |_| {
        while began.elapsed() < length || rounds.get() < 10 * KINDS {
            let round = rounds.replace(rounds.get() + 1);
            timeout(PATIENCE, act(api, round))
                .await
                .unwrap_or_else(|_| panic!("round {round} hung"));
            sleep(PAUSE).await;
        }
    };
    // These stay for the whole time, and hear every session.
    let events = api.request("GET /v1/events").timeout(length + 10 * PATIENCE).send();
    let (mut socket, mut events) = (api.gateway().await, events.await.unwrap());
    let listen = async {
        tokio::join!(
            async {
                loop {
                    socket.next().await;
                }
            },
            async {
                loop {
                    events.chunk().await.unwrap().expect("the stream ended");
                }
            }
        )
    };
    let watch = async {
        let mut samples = Vec::new();
        println!("seconds  rounds  memory MiB  descriptors  WAL MiB  database MiB");
        for step in 1..=SAMPLES {
            tokio::time::sleep_until((began + length * step / SAMPLES).into()).await;
            let now @ Sample { memory, descriptors, log, database } = sample(api).await;
            let (seconds, rounds) = (began.elapsed().as_secs(), rounds.get());
            println!(
                "{seconds:7} {rounds:7} {memory:11.1} {descriptors:12} {log:8.1} {database:13.1}"
            );
            samples.push(now);
        }
        samples
    };
    let samples = tokio::select! {
        (samples, _) = join(watch, join_all((0..CLIENTS).map(client))) => samples,
        (never, _) = listen => never,
    };
    drop((socket, events));

    let is_idle = async || {
        let status = api.get("/v1/status").await;
        let lanes = status["lanes"].as_array().unwrap();
        let left = [&status["liveSessions"], &status["waiting"], &status["tasks"]["active"]];
        left.into_iter()
            .chain(lanes.iter().map(|lane| &lane["active"]))
            .all(|count| count == 0)
            .then_some(())
    };
    eventually("all work to end and every session to leave memory", is_idle).await;
    // Each reader has two, and the pool keeps about one connection to the model for each slot.
    let kept = at_rest.descriptors + 24.;
    let closed = async || Some(sample(api).await).filter(|now| now.descriptors <= kept);
    let end = eventually("the descriptors to be closed", closed).await;
    let metrics = api.metrics().await;
    let runs = metrics[r#"turnlane_run_seconds_count{agent="main"}"#];
    println!(
        "{runs} runs; descriptors: {} at the start, {} at the end",
        at_rest.descriptors, end.descriptors
    );

    let (middle, later) = (samples[samples.len() / 2 - 1], &samples[samples.len() / 2..]);
    let growth = later.iter().map(|now| now.memory - middle.memory).fold(0., f64::max);
    let allowed = if length / 2 >= WARM { 4. } else { 48. };
    assert!(growth < allowed, "memory grew by {growth:.1} MiB in the second half");
    assert!(samples.iter().chain([&end]).all(|now| now.log < 48.), "the write-ahead log grew");
    assert!(!server.process.stderr().contains("ERROR"), "{}", server.process.stderr());
    server.stop().await;
}

//! Steers that cross the end of a turn. The model recites Codex's history, which is the evidence.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use turnlane::{Builder, Config, script::Conformance};

use super::rig::{Held, Peer, Rig};
use crate::support::Site;

const SESSIONS: u64 = 5;

/// Sends `prompt`, a steer `lead` after the turn shows work, and then calls `then`, `rounds` times
/// in each session. Returns how many steers went each way.
async fn race(
    rig: &Rig,
    rounds: u64,
    prompt: impl Fn(u64) -> String,
    lead: impl Fn(u64) -> Duration,
    then: impl AsyncFn(&str, u64),
) -> BTreeMap<String, usize> {
    let session = async |number: u64| {
        let key = format!("race{number}");
        let mut events = rig.events(&format!("?session={key}"), None).await;
        let mut fates = Vec::new();
        for round in (0..rounds).map(|round| round * SESSIONS + number) {
            let (first, steer) = (format!("p{round}"), format!("steer-{round}."));
            rig.send(&key, json!({"id": first, "text": prompt(round)})).await;
            events.until(|event| event["id"] == first.as_str()).await;
            events.until(|event| event["type"] == "delta" || event["type"] == "tool.started").await;
            sleep(lead(round)).await;
            rig.send(&key, json!({"id": steer, "text": steer})).await;
            then(&key, round).await;

            let (first, outcome) =
                (rig.outcome(&key, &first).await, rig.outcome(&key, &steer).await);
            let was_sent = std::cell::Cell::new(false);
            let is_last = |event: &Value| {
                let is_its = event["id"] == steer.as_str();
                was_sent.set(was_sent.get() || is_its && event["reason"] == "delivering");
                is_its && event["state"] == outcome["state"]
            };
            events.until(is_last).await;
            let way = match (outcome["runId"] == first["runId"], was_sent.get()) {
                (true, _) => "in the turn",
                (false, true) => "after it came back",
                (false, false) => "never sent as a steer",
            };
            fates.push((steer, outcome["state"].as_str().unwrap().to_owned(), way));
        }
        let history = rig.reply_to(&key, "recite").await;
        let check = |(steer, state, way): (String, String, &str)| {
            let times = match &*state {
                "answered" | "aborted" => 1,
                "cancelled" => 0,
                _ => panic!("{steer} ended {state}"),
            };
            assert_eq!(history.matches(&steer).count(), times, "{steer} {state} {way}: {history}");
            format!("{state} {way}")
        };
        fates.into_iter().map(check).collect::<Vec<_>>()
    };
    let mut tally = BTreeMap::new();
    for fate in join_all((0..SESSIONS).map(session)).await.concat() {
        *tally.entry(fate).or_default() += 1;
    }
    println!("{tally:?}");
    tally
}

pub async fn steers_race_the_end_of_a_turn(peer: Peer) {
    let rig = Rig::start(peer, "").await;
    let lead = |round| Duration::from_millis(round / 2);
    let tally = race(&rig, 40, |_| "slow 30".into(), lead, async |_, _| ()).await;
    assert!(tally.keys().all(|fate| fate.starts_with("answered")), "{tally:?}");
}

pub async fn steers_race_an_abort(peer: Peer) {
    let (rig, command) = (Rig::start(peer, "").await, Held::new());
    let prompt = |round| match round % 2 {
        0 => "hang".into(),
        _ => format!("run sleep {}", command.0),
    };
    // A stop takes the waiting steer with it, and a cancel of the run leaves it.
    let abort = async |key: &str, round| {
        sleep(Duration::from_millis(round / 2)).await;
        let route = match round % 3 {
            0 => format!("POST /v1/sessions/{key}/abort"),
            _ => format!("DELETE /v1/sessions/{key}/inputs/p{round}"),
        };
        rig.call(&route, Value::Null).await;
    };
    race(&rig, 10, prompt, |_| Duration::ZERO, abort).await;
    command.dies().await;
}

pub async fn it_keeps_the_five_promises(peer: Peer) {
    let site = Site::new();
    let config: Config = peer.settings(&site).parse().unwrap();
    let suite = Conformance::new(Builder::new(config)).prompt("work sleep 0.05 #");
    let tally = suite.patience(Duration::from_mins(3)).run().await.unwrap();
    println!("{tally:?}");
    assert!(tally.steered > 0 && tally.aborted > 0 && tally.calls > 0, "{tally:?}");
}

//! The promises, under load, when the process is killed or frozen and when the disk is full.
//!
//! `TURNLANE_CRASH_ROUNDS` sets how often each of those happens.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    completions::{self, Ledger},
    support::{Api, Site, answer, eventually},
};

const SENDERS: usize = 12;
const MODES: [&str; 5] = ["steer", "followup", "steer", "collect", "steer-backlog"];

/// Answers to questions are consumed with no user message, so they have a session of their own.
const ASKING: &str = "asking";

fn rounds() -> usize {
    std::env::var("TURNLANE_CRASH_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap())
}

/// Concurrent senders, and all that the service has told them.
#[derive(Default)]
struct Load {
    sent: Cell<usize>,
    refused: Cell<usize>,
    is_over: Cell<bool>,
    /// By session and id, the last status that was seen.
    acknowledged: RefCell<BTreeMap<(String, String), Value>>,
    /// What got no acknowledgement. It is sent again, as a careful client would.
    unsure: RefCell<Vec<(String, Value)>>,
    ledger: Ledger,
}

impl Load {
    /// Sends for as long as `trouble` takes. Sessions are used for five rounds each.
    async fn during<T>(&self, api: &Api, round: usize, trouble: impl Future<Output = T>) -> T {
        self.is_over.set(false);
        let sender = async |sender: usize| {
            let name = ["a", "b", "c", ASKING][sender % 4];
            while !self.is_over.get() {
                self.send(api, format!("{}-{name}", round / 5), sender.is_multiple_of(3)).await;
            }
        };
        let watcher = async {
            while !self.is_over.get() {
                self.ledger.glance(api).await;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let trouble = async { (trouble.await, self.is_over.set(true)).0 };
        tokio::join!(join_all((0..SENDERS).map(sender)), trouble, watcher).1
    }

    async fn send(&self, api: &Api, key: String, is_patient: bool) {
        let again = self.unsure.borrow_mut().pop();
        let (key, input) = again.unwrap_or_else(|| {
            let number = self.sent.replace(self.sent.get() + 1);
            let word =
                if key.ends_with(ASKING) { "ask" } else { ["say", "tools", "spawn"][number % 3] };
            let mode = if number % 41 == 40 { "interrupt" } else { MODES[number % MODES.len()] };
            let text = format!("{word} {number}");
            (key, json!({"id": format!("m{number}"), "text": text, "mode": mode}))
        });
        let request = api.request(&format!("POST /v1/sessions/{key}/messages")).json(&input);
        let Ok((202, receipt)) = self.count_refusal(answer(request).await) else {
            self.unsure.borrow_mut().push((key, input));
            return tokio::time::sleep(Duration::from_millis(5)).await;
        };
        let id = receipt["id"].as_str().unwrap().to_owned();
        self.record(&key, &id, receipt);
        // An outcome that a sender has seen must survive too. Waiting also paces the load.
        if is_patient && !key.ends_with(ASKING) {
            let request = api.request(&format!("GET /v1/sessions/{key}/inputs/{id}?wait=true"));
            if let Ok((200, outcome)) = answer(request).await {
                self.record(&key, &id, outcome);
            }
        }
    }

    fn count_refusal(
        &self,
        answer: reqwest::Result<(u16, Value)>,
    ) -> reqwest::Result<(u16, Value)> {
        if let Ok((status, body)) = &answer
            && *status != 202
        {
            assert_eq!((*status, body["error"]["code"].as_str()), (503, Some("store")), "{body}");
            self.refused.set(self.refused.get() + 1);
        }
        answer
    }

    /// A final outcome never changes.
    fn record(&self, key: &str, id: &str, status: Value) {
        let status = json!({"state": status["state"], "runId": status["runId"]});
        let before = self.acknowledged.borrow_mut().insert((key.into(), id.into()), status.clone());
        let is_final = |status: &Value| has_outcome(status) && status["state"] != "interrupted";
        assert!(
            before.as_ref().is_none_or(|before| !is_final(before) || *before == status),
            "{key} {id}: {before:?}, then {status}"
        );
    }

    async fn acknowledges(&self, more: usize) {
        let target = self.acknowledged.borrow().len() + more;
        let reached = async || (self.acknowledged.borrow().len() >= target).then_some(());
        eventually("acknowledgements", reached).await;
    }

    /// Checks the sessions whose keys start with `prefix`, on a service that has nothing to do.
    async fn check(&self, api: &Api, prefix: &str) {
        let mut sessions = BTreeMap::<String, Vec<String>>::new();
        for (key, id) in
            self.acknowledged.borrow().keys().filter(|(key, _)| key.starts_with(prefix))
        {
            sessions.entry(key.clone()).or_default().push(id.clone());
        }
        assert!(!sessions.is_empty());
        for (key, ids) in sessions {
            let consumed = check_transcript(api, &key).await;
            for id in ids {
                let status = api.input(&key, &id).await;
                assert!(has_outcome(&status), "{status}");
                // Nothing but the disk may fail a run.
                assert!(
                    status["error"].as_str().is_none_or(|why| why.contains("store:")),
                    "{status}"
                );
                let ran =
                    ["answered", "failed", "aborted"].contains(&status["state"].as_str().unwrap());
                let may_be_an_answer = ran && key.ends_with(ASKING);
                assert!(ran == consumed.contains(&id) || may_be_an_answer, "{status}");
                self.record(&key, &id, status);
            }
        }
    }

    async fn check_completions(&self, api: &Api) {
        let (tasks, mut consumed) = (self.ledger.read(api).await, BTreeSet::new());
        for key in BTreeSet::from_iter(tasks.iter().map(|task| task["ownerKey"].as_str().unwrap()))
        {
            consumed.extend(check_transcript(api, key).await);
        }
        let endings = completions::check(&tasks, &consumed);
        println!("tasks: {endings:?}");
        assert!(endings.contains_key("succeeded, delivered"), "{endings:?}");
    }

    /// Sends until a child has come to its end, which a short round cannot count on.
    async fn completes_a_task(&self, api: &Api) {
        let has_one =
            async || api.get("/v1/tasks?status=succeeded&limit=1").await["items"].get(0).map(drop);
        self.during(api, rounds(), eventually("a task to succeed", has_one)).await;
    }

    /// Lets the work under way finish, checks everything, and says what there was.
    async fn finish(&self, site: &Site, api: &Api) {
        self.completes_a_task(api).await;
        eventually("the sessions to fall idle", async || {
            for input in api.get("/v1/inputs?limit=1000").await["items"].as_array().unwrap() {
                if let Some(key) = input["session"].as_str().filter(|key| key.ends_with(ASKING)) {
                    api.call(&format!("POST /v1/sessions/{key}/abort"), Value::Null).await;
                }
            }
            // A turn can start a task and a task a turn, so both must be at rest at one commit.
            let status = api.get("/v1/status").await;
            let is_settled = self.ledger.read(api).await.iter().all(completions::is_settled);
            let is_still = api.get("/v1/status").await == status;
            (status["waiting"] == 0 && status["consumed"] == 0 && is_settled && is_still)
                .then_some(())
        })
        .await;
        self.check_completions(api).await;
        self.check(api, "").await;
        let is_free = |lanes: Value| (lanes["items"][0]["active"] == 0).then_some(());
        eventually("every slot to be free", async || is_free(api.get("/v1/lanes").await)).await;
        let verdict = site.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
        assert_eq!(verdict, Ok(String::from("ok")));

        let mut states = BTreeMap::<String, usize>::new();
        for status in self.acknowledged.borrow().values() {
            *states.entry(status["state"].as_str().unwrap().into()).or_default() += 1;
        }
        println!("{} rounds, {} refusals, acknowledged: {states:?}", rounds(), self.refused.get());
        assert!(states.contains_key("answered"), "{states:?}");
    }
}

fn has_outcome(status: &Value) -> bool {
    !["queued", "steering", "consumed"].contains(&status["state"].as_str().unwrap())
}

/// Checks that calls and results pair up and that no input appears twice. Returns those that appear.
async fn check_transcript(api: &Api, key: &str) -> BTreeSet<String> {
    let (mut entries, mut query) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("/v1/sessions/{key}/history?limit=1000{query}")).await;
        entries.splice(..0, page["items"].as_array().unwrap().clone());
        let Some(cursor) = page["next"].as_i64() else { break };
        query = format!("&cursor={cursor}");
    }
    let (mut consumed, mut open) = (BTreeSet::new(), Vec::<&Value>::new());
    for entry in &entries {
        let list = |field: &str| entry[field].as_array().into_iter().flatten();
        if entry["role"] == "tool" {
            // The results of parallel calls are stored as they finish.
            let call = open.iter().position(|id| **id == entry["callId"]);
            open.remove(call.unwrap_or_else(|| panic!("{key}: no call is open for {entry}")));
        } else {
            assert!(open.is_empty(), "{key}: calls are open before {entry}");
            open.extend(list("calls").map(|call| &call["id"]));
        }
        for id in list("inputs") {
            assert!(consumed.insert(id.as_str().unwrap().to_owned()), "{key}: {id} came twice");
        }
    }
    assert!(open.is_empty(), "{key}: calls are open at the end");
    consumed
}

#[tokio::test]
async fn sigkill_loses_nothing_acknowledged_and_repeats_nothing() {
    let (site, load) = (Site::with("lanes.main = 3"), Load::default());
    let mut server = site.serve().await;
    for round in 0..rounds() {
        let kill = async {
            load.acknowledges(30 + round * 37 % 90).await;
            server.process.signal(Signal::KILL);
        };
        load.during(&server, round, kill).await;
        server.process.end().await;
        server = site.serve().await;
        load.check(&server, &format!("{}-", round / 5)).await;
        load.ledger.read(&server).await;
        if round % 2 == 1 {
            server.expect(202, "POST /v1/inputs/resend", Value::Null).await;
        }
    }
    load.finish(&site, &server).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_input_and_service_returns_with_the_disk() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let (site, load) = (Site::with("lanes.main = 3"), Load::default());
    let server = site.serve().await;
    let usual = getrlimit(Resource::Fsize);
    let limit = |current| {
        prlimit(Some(server.process.pid()), Resource::Fsize, Rlimit { current, ..usual }).unwrap();
    };
    for round in 0..rounds() {
        let fill = async {
            load.acknowledges(30).await;
            // SQLite reuses its log from the start, so only a limit inside that is sure to be met.
            // There a write is torn partway. With no room at all, the service's own log fails too.
            let log = std::fs::metadata(site.state().join("turnlane.sqlite-wal")).unwrap();
            limit(Some(if round % 2 == 0 { log.len() / 2 + 1000 } else { 0 }));
            let enough = load.refused.get() + 20;
            eventually("refusals", async || (load.refused.get() >= enough).then_some(())).await;
            server.get("/v1/sessions").await;
            limit(usual.current);
            load.acknowledges(30).await;
        };
        load.during(&server, round, fill).await;
    }
    load.finish(&site, &server).await;
    server.kill().await;
    load.check(&site.serve().await.api, "").await;
}

#[tokio::test]
async fn a_frozen_service_carries_on() {
    let (site, load) = (Site::with("lanes.main = 3"), Load::default());
    let server = site.serve().await;
    for round in 0..rounds() {
        let freeze = async {
            load.acknowledges(30).await;
            server.process.signal(Signal::STOP);
            tokio::time::sleep(Duration::from_millis(500)).await;
            server.process.signal(Signal::CONT);
            load.acknowledges(30).await;
        };
        load.during(&server, round, freeze).await;
    }
    load.finish(&site, &server).await;
    assert_eq!(server.get("/v1/status").await["interrupted"], 0);
    assert_eq!(load.acknowledged.borrow().len(), load.sent.get());
}

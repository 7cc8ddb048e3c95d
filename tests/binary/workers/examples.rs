//! The example workers. `tests/peers/run workers` runs these, with Python and Node on the path.

use std::{
    collections::{BTreeMap, HashMap},
    io::{BufRead, BufReader, PipeWriter},
    process::{Child, Command},
    sync::{Arc, Mutex},
};

use serde_json::json;

use super::{SECRET, site};
use crate::support::{Server, column, eventually};

const PYTHON: [&str; 3] = ["python3", "-B", "examples/workers/worker.py"];
const TYPESCRIPT: [&str; 3] = ["node", "--no-warnings", "examples/workers/worker.ts"];

/// Workers that print to one pipe, so that its lines are in the order that things happened.
struct Crew {
    workers: Vec<Child>,
    pipe: PipeWriter,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Crew {
    fn new() -> Self {
        let ((from, pipe), lines) = (std::io::pipe().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let log = lines.clone();
        std::thread::spawn(move || {
            BufReader::new(from).lines().for_each(|line| log.lock().unwrap().push(line.unwrap()))
        });
        Self { workers: Vec::new(), pipe, lines }
    }

    fn hire(&mut self, [program, args @ ..]: [&str; 3], server: &Server) {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("TURNLANE_URL", format!("http://{}", server.address));
        command.env("WORKER_TOKEN", format!("crew-{SECRET}"));
        self.workers.push(command.stdout(self.pipe.try_clone().unwrap()).spawn().unwrap());
    }

    /// What has been printed about a session.
    fn said(&self, session: &str) -> Vec<String> {
        let (lines, start) = (self.lines.lock().unwrap(), format!("agent:main:{session} "));
        lines.iter().filter_map(|line| line.strip_prefix(&start)).map(Into::into).collect()
    }

    async fn says(&self, session: &str, line: &str) {
        eventually(line, async || self.said(session).contains(&line.into()).then_some(())).await;
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.workers.iter_mut().for_each(|worker| _ = (worker.kill(), worker.wait()));
    }
}

/// A word that is a number is a tool that takes so many seconds.
async fn is_steered_and_interrupted(program: [&str; 3]) {
    // Only the worker's own word can end its aborted run within the test's patience.
    let site = site("workers.lease = '1h'\nqueue.abort_grace = '1h'");
    let (server, mut crew) = (site.serve().await, Crew::new());
    crew.hire(program, &server);

    server.send("a", json!({"id": "m1", "text": "build 5 test ship"})).await;
    crew.says("a", "calls 5").await;
    assert_eq!(server.send("a", json!({"text": "stage"})).await["disposition"], "steering");
    assert_eq!(server.outcome("a", "m1").await["reply"]["text"], "Did stage.");
    let history = server.get("/v1/sessions/a/history").await;
    let results = history["items"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    let results = results.cloned().collect();
    assert_eq!(column(&results, "status"), ["ok", "ok", "skipped", "skipped", "ok"]);
    crew.says("a", "ends").await;
    assert_eq!(crew.said("a"), ["begins", "calls build", "calls 5", "calls stage", "ends"]);

    server.send("b", json!({"id": "m1", "text": "3600 ship"})).await;
    crew.says("b", "calls 3600").await;
    let answer = server.ask("b", json!({"text": "undo", "mode": "interrupt"})).await;
    assert_eq!(answer["reply"]["text"], "Did undo.");
    assert_eq!(server.input("b", "m1").await["cause"], "interrupt");
    crew.says("b", "calls undo").await;
    assert_eq!(crew.said("b")[..5], ["begins", "calls 3600", "ends", "begins", "calls undo"]);
}

#[tokio::test]
#[ignore = "tests/peers/run workers"]
async fn the_python_worker_is_steered_and_interrupted() {
    is_steered_and_interrupted(PYTHON).await;
}

#[tokio::test]
#[ignore = "tests/peers/run workers"]
async fn the_typescript_worker_is_steered_and_interrupted() {
    is_steered_and_interrupted(TYPESCRIPT).await;
}

#[tokio::test]
#[ignore = "tests/peers/run workers"]
async fn three_workers_share_a_hundred_sessions_and_one_is_killed() {
    const MODES: [&str; 4] = ["steer", "followup", "collect", "interrupt"];
    let site = site("workers.lease = '10s'");
    let (server, mut crew) = (site.serve().await, Crew::new());
    let sessions: Vec<_> = (0..100).map(|n| format!("s{n}")).collect();

    // The first worker is alone when it takes `s0`, so that is the run that dies with it.
    crew.hire(PYTHON, &server);
    server.send("s0", json!({"id": "m0", "text": "3600"})).await;
    crew.says("s0", "calls 3600").await;
    crew.hire(TYPESCRIPT, &server);
    crew.hire(PYTHON, &server);
    let send = async |session: &str, id: &str, mode: &str| {
        server.send(session, json!({"id": id, "text": format!("{id} more"), "mode": mode})).await
    };
    for session in &sessions[1..] {
        send(session, "m0", "steer").await;
    }
    // Each session gets two more messages as soon as its first run has begun.
    for (n, session) in sessions.iter().enumerate() {
        crew.says(session, "begins").await;
        send(session, "m1", MODES[n % 4]).await;
        send(session, "m2", "followup").await;
        if n == 30 {
            crew.workers[0].kill().unwrap();
        }
    }

    let mut outcomes = BTreeMap::<String, usize>::new();
    for session in &sessions {
        for id in ["m0", "m1", "m2"] {
            let status = server.outcome(session, id).await;
            let state = status["state"].as_str().unwrap();
            let may_be = match id {
                "m0" if session == "s0" => ["failed"; 2],
                "m0" => ["answered", "aborted"],
                _ => ["answered"; 2],
            };
            assert!(may_be.contains(&state), "{session}: {status}");
            *outcomes.entry(state.into()).or_default() += 1;
        }
    }

    crew.says("s0", "calls m2").await;
    let (mut running, mut runs) = (HashMap::new(), 0);
    for line in crew.lines.lock().unwrap().iter() {
        match line.split_once(' ').unwrap() {
            // The killed worker never printed the end of its run.
            (session, "calls 3600") => _ = running.remove(session),
            (session, "begins") => {
                assert_eq!(
                    running.insert(session.to_owned(), runs),
                    None,
                    "{session} ran twice at once"
                );
                runs += 1;
            }
            (session, "ends") => assert!(running.remove(session).is_some(), "{line}"),
            _ => {}
        }
    }
    println!("{runs} runs, none beside another of its session; 300 inputs: {outcomes:?}");
    assert!(runs >= 200 && outcomes["aborted"] > 0);
}

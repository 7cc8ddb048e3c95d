//! A fake app-server, with the real one's traps. It is this test binary, run as a child.
//!
//! It follows the directions that `tests/peers/codex/model.mjs` does, and a few of its own.

use std::{
    collections::HashMap,
    fs,
    io::{self, Read},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use uuid::Uuid;

#[derive(Default)]
struct State {
    /// Entries as `thread/items/list` gives them.
    history: Vec<Value>,
    turn: Option<Active>,
    commands: Vec<Pid>,
    variable: String,
    has_reviewed: bool,
}

#[derive(Default)]
struct Active {
    id: String,
    /// The id in `turn/started`, once that has been sent.
    started_as: Option<String>,
    /// Messages that have been accepted and are not yet in the history.
    pending: Vec<Value>,
    is_interrupted: bool,
}

#[derive(Clone)]
struct Thread {
    id: String,
    state: Arc<Mutex<State>>,
    responses: Arc<Mutex<HashMap<String, Value>>>,
}

#[test]
#[ignore = "the other tests run it as a program"]
fn serve() {
    let (mut threads, responses) = (HashMap::<String, Thread>::new(), Arc::default());
    if std::env::args().next_back().as_deref() != Some("app-server") {
        return;
    }
    println!();
    for line in io::stdin().lines() {
        let frame: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let (id, params) = (&frame["id"], &frame["params"]);
        let key =
            params["threadId"].as_str().map_or_else(|| Uuid::new_v4().to_string(), Into::into);
        let load =
            || Thread { id: key.clone(), state: Arc::default(), responses: Arc::clone(&responses) };
        let result = match (frame["method"].as_str(), threads.get(&key)) {
            (None, _) => {
                responses.lock().insert(word(id), frame.get("result").unwrap_or(&frame).clone());
                continue;
            }
            (Some("initialized"), _) => continue,
            (Some("initialize"), _) => Ok(json!({})),
            (Some(method @ ("thread/start" | "thread/resume")), None) => {
                load().open(method, params).map(|thread| {
                    threads.insert(key.clone(), thread);
                    json!({"thread": {"id": key}})
                })
            }
            (Some(method), Some(thread)) => thread.call(method, params),
            (Some(_), None) => Err("thread not found"),
        };
        match result {
            Ok(result) => println!("{}", json!({"id": id, "result": result})),
            Err(message) => println!("{}", json!({"id": id, "error": {"message": message}})),
        }
    }
    threads.values().for_each(Thread::kill_commands);
}

fn word(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn text_of(message: &Value) -> String {
    let parts = message["input"].as_array().into_iter().flatten();
    parts.map(|part| part["text"].as_str().unwrap_or("[image]")).collect::<Vec<_>>().join(" + ")
}

impl Thread {
    fn file(&self) -> PathBuf {
        PathBuf::from(std::env::var("CODEX_HOME").unwrap()).join(&self.id)
    }

    fn open(self, method: &str, params: &Value) -> Result<Self, &'static str> {
        let mut state = self.state.lock();
        state.variable =
            word(&params["config"]["shell_environment_policy.set.TURNLANE_CODEX_SESSION"]);
        if method == "thread/resume" {
            let stored = fs::read(self.file()).map_err(|_| "no rollout found")?;
            state.history = serde_json::from_slice(&stored).unwrap();
        }
        drop(state);
        Ok(self)
    }

    fn call(&self, method: &str, params: &Value) -> Result<Value, &'static str> {
        let state = &mut *self.state.lock();
        let text = text_of(params);
        match (method, &mut state.turn) {
            ("thread/resume", turn) => {
                let status = if turn.is_some() || state.has_reviewed { "active" } else { "idle" };
                return Ok(json!({"thread": {"status": {"type": status}}}));
            }
            ("turn/start" | "review/start" | "thread/compact/start", None) => {
                let id = self.begin(state, method, params.clone());
                return Ok(if method.starts_with("thread") {
                    json!({})
                } else {
                    json!({"turn": {"id": id}})
                });
            }
            ("turn/steer" | "turn/interrupt", None) => return Err("no active turn"),
            ("turn/steer", Some(_)) if text == "refuse this" => return Err("it is refused"),
            ("turn/steer", Some(turn)) if params["expectedTurnId"] != turn.id => {
                return Err("wrong id");
            }
            ("turn/steer", Some(_)) if text == "store and die" => {
                self.store(state, params);
                (0..25).for_each(|_| _ = self.store(state, &json!({})));
                std::process::exit(1);
            }
            ("turn/start" | "turn/steer", Some(turn)) => {
                turn.pending.push(params.clone());
                fs::write(self.file().with_extension("last"), &text).unwrap();
            }
            ("turn/interrupt", Some(turn)) => match (&turn.started_as, word(&params["turnId"])) {
                (None, _) => return Err("no active turn to interrupt"),
                (Some(id), asked) if !asked.is_empty() && asked != *id => return Err("wrong id"),
                _ => turn.is_interrupted = !turn.pending.iter().any(|it| text_of(it) == "go deaf"),
            },
            ("thread/items/list", _) => {
                if fs::read(self.file().with_extension("last")).is_ok_and(|it| it == b"unlistable")
                {
                    return Err("the history cannot be read");
                }
                let from = params["cursor"].as_u64().unwrap_or(0) as usize;
                let of_turn =
                    state.history.iter().rev().filter(|it| it["turnId"] == params["turnId"]);
                let page: Vec<_> = of_turn.skip(from).take(10).collect();
                return Ok(
                    json!({"nextCursor": (page.len() == 10).then_some(from + 10), "data": page}),
                );
            }
            ("thread/backgroundTerminals/clean", _) => {
                state
                    .commands
                    .drain(..)
                    .for_each(|group| _ = kill_process_group(group, Signal::KILL));
            }
            _ => {}
        }
        Ok(json!({}))
    }

    fn kill_commands(&self) {
        self.call("thread/backgroundTerminals/clean", &Value::Null).unwrap();
    }

    fn begin(&self, state: &mut State, method: &str, message: Value) -> String {
        let id = Uuid::new_v4().to_string();
        state.has_reviewed = method == "review/start";
        state.turn = Some(Active { id: id.clone(), ..Active::default() });
        let (turn, method) = (Turn { thread: self.clone(), id: id.clone() }, method.to_owned());
        thread::spawn(move || turn.run(&method, message));
        id
    }

    fn store(&self, state: &mut State, message: &Value) -> Value {
        let client = &message["clientUserMessageId"];
        let item = json!({"type": "userMessage", "clientId": client, "text": text_of(message)});
        state.history.push(json!({"turnId": state.turn.as_ref().unwrap().id, "item": item}));
        fs::write(self.file().with_extension("new"), json!(state.history).to_string()).unwrap();
        fs::rename(self.file().with_extension("new"), self.file()).unwrap();
        item
    }
}

struct Turn {
    thread: Thread,
    id: String,
}

/// The status that a turn which was cut short ends with.
type Step<T> = Result<T, &'static str>;

impl Turn {
    fn notify(&self, method: &str, mut params: Value) {
        (params["threadId"], params["turnId"]) = (json!(self.thread.id), json!(self.id));
        println!("{}", json!({"method": method, "params": params}));
    }

    fn item(&self, stage: &str, item: Value) {
        self.notify(&format!("item/{stage}"), json!({"item": item}));
    }

    /// Waits until `is_done`, which is told whether a steer waits.
    fn until(&self, mut is_done: impl FnMut(bool) -> bool) -> Step<()> {
        loop {
            let has_steer = match self.thread.state.lock().turn.as_ref().unwrap() {
                Active { is_interrupted: true, .. } => return Err("interrupted"),
                turn => !turn.pending.is_empty(),
            };
            if is_done(has_steer) {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    fn run(self, method: &str, message: Value) {
        let review = message["target"]["instructions"].as_str();
        // So that an interrupt can come too early.
        thread::sleep(Duration::from_millis(if message["own"] == true { 0 } else { 3 }));
        let started_as = review.map_or(self.id.clone(), |_| Uuid::new_v4().to_string());
        self.thread.state.lock().turn.as_mut().unwrap().started_as = Some(started_as.clone());
        let params = json!({"threadId": self.thread.id, "turn": {"id": started_as}});
        println!("{}", json!({"method": "turn/started", "params": params}));

        let (mut messages, mut last) = (vec![message.clone()], String::new());
        let (status, mut state) = loop {
            let step = match (method, review) {
                ("thread/compact/start", _) => {
                    self.item("completed", json!({"type": "contextCompaction", "id": self.id}));
                    Ok(())
                }
                (_, Some(instructions)) => self.respond(instructions, instructions),
                _ => {
                    messages.iter().for_each(|it| self.receive(&mut self.thread.state.lock(), it));
                    last = text_of(messages.last().unwrap());
                    let state = self.thread.state.lock();
                    let heard: Vec<_> =
                        state.history.iter().map(|it| word(&it["item"]["text"])).collect();
                    drop(state);
                    self.respond(last.lines().next_back().unwrap_or_default(), &heard.join(" | "))
                }
            };
            let mut state = self.thread.state.lock();
            messages = std::mem::take(&mut state.turn.as_mut().unwrap().pending);
            if step.is_err() || messages.is_empty() {
                break (step.err().unwrap_or("completed"), state);
            }
        };
        // The other steers are lost without a word.
        messages.retain(|it| text_of(it) == "store when interrupted");
        messages.iter().for_each(|it| self.receive(&mut state, it));
        state.turn = None;
        if last == "then go on" {
            self.thread.begin(
                &mut state,
                "turn/start",
                json!({"own": true, "input": [{"text": "hang"}]}),
            );
            state.turn.as_mut().unwrap().started_as = Some(String::new());
        }
        let turn = json!({"status": status, "error": {"message": "the model refuses"}});
        self.notify("turn/completed", json!({"turn": turn}));
    }

    fn receive(&self, state: &mut State, message: &Value) {
        self.item("completed", self.thread.store(state, message));
    }

    fn respond(&self, direction: &str, heard: &str) -> Step<()> {
        let (verb, rest) = direction.split_once(' ').unwrap_or((direction, ""));
        let result = match verb {
            "fail" => return Err("failed"),
            "run" | "escalate" => Some(self.shell(rest, verb == "escalate")?),
            "work" => self.shell(rest, false).map(|_| None)?,
            "ask" => {
                let options = ["red", "blue"]
                    .map(|it| json!({"label": it, "description": format!("in {it}")}));
                let questions =
                    json!({"questions": [{"id": "q", "question": rest, "options": options}]});
                Some(self.request("item/tool/requestUserInput", questions)?.to_string())
            }
            "request" => {
                let (method, params) = rest.split_once(' ').unwrap();
                Some(self.request(method, params.parse().unwrap())?.to_string())
            }
            "items" => {
                rest.split(' ').for_each(|step| match step.split_at(1) {
                    ("+", id) => {
                        self.item("started", json!({"type": "commandExecution", "id": id}))
                    }
                    ("-", id) => {
                        self.item("completed", json!({"type": "commandExecution", "id": id}))
                    }
                    _ => self.say(step),
                });
                Some(String::new())
            }
            "slow" | "hang" => {
                self.notify("item/agentMessage/delta", json!({"delta": "thinking "}));
                let end = Instant::now() + Duration::from_millis(rest.parse().unwrap_or(1 << 30));
                self.until(|has_steer| has_steer || Instant::now() >= end).map(|()| None)?
            }
            _ => None,
        };
        if self.thread.state.lock().turn.as_ref().unwrap().pending.is_empty() {
            self.say(&result.map_or(format!("heard: {heard}"), |it| format!("result: {it}")));
        }
        Ok(())
    }

    fn say(&self, text: &str) {
        self.item("started", json!({"type": "agentMessage"}));
        self.notify("item/agentMessage/delta", json!({"delta": text}));
        self.item("completed", json!({"type": "agentMessage", "text": text}));
    }

    fn request(&self, method: &str, mut params: Value) -> Step<Value> {
        let (id, fields) = (Uuid::new_v4().to_string(), params.as_object_mut().unwrap());
        fields.entry("threadId").or_insert(json!(self.thread.id));
        fields.entry("turnId").or_insert(json!(self.id));
        println!("{}", json!({"id": id, "method": method, "params": params}));
        self.until(|_| self.thread.responses.lock().contains_key(&id))?;
        self.notify("serverRequest/resolved", json!({"requestId": id}));
        Ok(self.thread.responses.lock().remove(&id).unwrap())
    }

    /// An interrupt leaves the command running, and so does this program's death.
    fn shell(&self, command: &str, asks: bool) -> Step<String> {
        let mut item =
            json!({"type": "commandExecution", "id": Uuid::new_v4(), "command": command});
        self.item("started", item.clone());
        let (mut output, method) = (String::new(), "item/commandExecution/requestApproval");
        if asks && self.request(method, json!({"command": command}))?["decision"] != "accept" {
            item["status"] = "declined".into();
        } else {
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).process_group(0);
            shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut state = self.thread.state.lock();
            let mut child = shell.env("TURNLANE_CODEX_SESSION", &state.variable).spawn().unwrap();
            state.commands.push(Pid::from_child(&child));
            drop(state);
            self.until(|_| child.try_wait().unwrap().is_some())?;
            self.thread.state.lock().commands.retain(|pid| *pid != Pid::from_child(&child));
            child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
            let code = child.wait().unwrap().code();
            item["status"] = if code == Some(0) { "completed" } else { "failed" }.into();
            (item["exitCode"], item["aggregatedOutput"]) = (json!(code), json!(output));
        }
        self.item("completed", item);
        Ok(output)
    }
}

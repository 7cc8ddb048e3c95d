//! A turn follows the directions that `tests/peers/codex/model.mjs` does, and a few of its own.

use std::{
    io::Read,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Pid;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Active, State, Thread, text_of, word};

pub struct Turn {
    pub thread: Thread,
    pub id: String,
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

    pub fn run(self, method: &str, message: Value) {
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
            let mut child = shell.env("TURNLANE_PROGRAM", &state.variable).spawn().unwrap();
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

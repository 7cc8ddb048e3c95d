//! The built-in tools that start a subagent and report on a session.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    config::{AgentConfig, Config},
    runtime::{RunContext, Tool, ToolSpec, tool_fn},
    tasks::{NewTask, Tasks},
    types::{BoxError, Caller, Error, TaskRuntime, names},
};

/// Tools are made before the service is, so they reach it through this.
#[derive(Clone, Default)]
pub(crate) struct LateTasks(pub(super) Arc<OnceLock<Weak<Tasks>>>);

impl LateTasks {
    fn get(&self) -> Result<Arc<Tasks>, Error> {
        self.0.get().and_then(Weak::upgrade).ok_or(Error::ShuttingDown)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spawn {
    task: String,
    label: Option<String>,
    runtime: Option<TaskRuntime>,
    agent: Option<String>,
    run_timeout_seconds: Option<u64>,
}

pub(super) fn sessions_spawn(tasks: LateTasks, config: &Config) -> impl Tool + use<> {
    let description = "Starts a subagent on a task and returns at once. It sees only the task, so say \
                       all that it needs. Its result reaches you later by itself: do not poll for it.";
    let mut parameters = json!({
        "type": "object",
        "properties": {
            "task": {"type": "string"},
            "label": {"type": "string", "description": "A short name for the task."},
            "runtime": {"type": "string", "enum": ["subagent"]},
            "runTimeoutSeconds": {"type": "integer", "minimum": 0},
        },
        "required": ["task"],
    });
    if config.agents.values().any(AgentConfig::is_acp) {
        let properties = &mut parameters["properties"];
        let description = "`acp` hands the task to an outside agent, such as a coding agent.";
        properties["runtime"] =
            json!({"type": "string", "enum": ["subagent", "acp"], "description": description});
        let description = "With `acp`: which agent, if there are several.";
        properties["agent"] = json!({"type": "string", "description": description});
    }
    let spec = ToolSpec::new("sessions_spawn", description).parameters(parameters);
    tool_fn(spec, move |arguments, run| spawn(tasks.clone(), arguments, run))
}

/// The ACP agent that is `asked` for, or the only one, among those in the caller's reach.
fn acp_agent(config: &Config, by: &Caller, asked: Option<String>) -> Result<String, String> {
    let agents = config.agents.iter().filter(|(_, agent)| agent.is_acp()).map(|(name, _)| name);
    let known: Vec<_> = agents.filter(|name| by.confinement.allows_agent(name)).cloned().collect();
    match (asked, &known[..]) {
        (_, []) => Err("no `acp` child can be started here; valid: subagent".into()),
        (Some(asked), _) if known.contains(&asked) => Ok(asked),
        (Some(asked), _) => Err(names::unknown("ACP agent", &asked, &known)),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(format!("name the `agent`; valid: {}", known.join(", "))),
    }
}

async fn spawn(tasks: LateTasks, arguments: Spawn, run: RunContext) -> Result<String, BoxError> {
    let Spawn { task, label, runtime, agent, run_timeout_seconds } = arguments;
    let (tasks, input) = (tasks.get()?, run.input());
    let agent = match runtime {
        None | Some(TaskRuntime::Subagent) => None,
        Some(TaskRuntime::Acp) => {
            Some(acp_agent(&tasks.sessions.config.load(), &input.caller, agent)?)
        }
        Some(other) => {
            return Err(format!("no `{other}` child can be started here; valid: subagent").into());
        }
    };
    let timeout = run_timeout_seconds.map(Duration::from_secs);
    let timeout = timeout.and_then(|it| tasks.sessions.config.load().queue.shorter_timeout(it));
    let new = NewTask { label: label.map(Into::into), timeout, agent, ..NewTask::new(task) };
    let record = tasks.spawn(run.session(), &input.caller, Some(input), new).await?;
    // A stop that came while the child was being recorded has missed it.
    if run.is_aborted() {
        tasks.amend(&record.task_id, |task, now| task.request_cancel(true, now)).await?;
    }
    Ok(json!({"status": "accepted", "taskId": record.task_id, "childSessionKey": record.child_session_key}).to_string())
}

pub(super) fn session_status(tasks: LateTasks) -> impl Tool {
    let spec = ToolSpec::new(
        "session_status",
        "Says what waits in this session, and how its background tasks stand.",
    );
    tool_fn(spec.parallel(), move |_: Value, run: RunContext| {
        let tasks = tasks.get();
        async move {
            let tasks = tasks?;
            let session = tasks.sessions.view(run.session()).await?;
            let report = tasks.status_report(run.session()).await?;
            Ok(format!("{}\n{}", session.summary(), report.as_deref().unwrap_or("Tasks: none.")))
        }
    })
}

//! Gives each configured agent its runtime.

use std::{collections::BTreeMap, sync::Arc};

use arc_swap::ArcSwap;

use super::{
    Builder,
    ask_user::AskUser,
    task_tools::{session_status, sessions_spawn},
};
#[cfg(feature = "remote")]
use crate::runtime::remote;
use crate::{
    config::{AgentConfig, Config, ModelConfig},
    runtime::{
        AgentLoop, DemoModel, Described, Model, Runtime, Tool, ToolSource, Tuning, demo_tools,
    },
    session::Agents,
    types::{Error, check_name, names},
};

const BUILT_IN: &str = "builtin";
#[cfg(feature = "acp")]
const ACP: &str = "acp";

pub(crate) fn agents(builder: &Builder) -> Result<Agents, Error> {
    #[cfg(feature = "mcp")]
    builder.mcp.set(crate::runtime::mcp::McpServers::new(&builder.config)?).ok();
    let mut agents = builder.config.agents.clone();
    agents.entry("main".into()).or_default();
    let assemble = |(name, agent): (String, AgentConfig)| {
        let in_table = |error| in_table(&name, error);
        check_name("the name", &name).map_err(in_table)?;
        if name.contains(':') {
            return Err(in_table(Error::Invalid("the name contains a colon".into())));
        }
        let runtime = runtime(builder, &name, agent).map_err(in_table)?;
        Ok((name.as_str().into(), builder.wrap.iter().fold(runtime, |inner, wrap| wrap(inner))))
    };
    agents.into_iter().map(assemble).collect()
}

fn in_table(name: &str, error: Error) -> Error {
    Error::Config(format!("[agents.{}]: {error}", name.escape_debug()))
}

fn runtime(builder: &Builder, name: &str, agent: AgentConfig) -> Result<Arc<dyn Runtime>, Error> {
    #[cfg(feature = "acp")]
    if agent.is_acp() || agent.runtime.as_deref() == Some(ACP) {
        return acp(builder, agent);
    }
    match (agent.runtime.as_deref(), &builder.runtime) {
        #[cfg(feature = "codex")]
        (Some("codex"), _) => {
            unread(&agent, "Codex", false)?;
            let programs = builder.programs.clone();
            Ok(Arc::new(crate::runtime::codex::Codex::new(agent, &builder.config, programs)?))
        }
        #[cfg(feature = "codex")]
        _ if agent.codex.is_some() => {
            Err(Error::Invalid("its `codex` table needs `runtime = \"codex\"`".into()))
        }
        (None, Some(default)) => Ok(default.clone()),
        (None | Some(BUILT_IN), _) => Ok(Arc::new(built_in(builder, name, agent)?)),
        #[cfg(feature = "remote")]
        (Some(remote::NAME), _) => Ok(Arc::new(remote::Remote(builder.workers.clone()))),
        (Some(name), _) => builder.runtimes.get(name).cloned().ok_or_else(|| {
            let mut known: Vec<_> =
                builder.runtimes.keys().map(String::as_str).chain([BUILT_IN]).collect();
            #[cfg(feature = "remote")]
            known.push(remote::NAME);
            #[cfg(feature = "acp")]
            known.push(ACP);
            known.extend(cfg!(feature = "codex").then_some("codex"));
            known.sort_unstable();
            Error::Invalid(names::unknown("runtime", name, &known))
        }),
    }
}

#[cfg(feature = "acp")]
fn acp(builder: &Builder, agent: AgentConfig) -> Result<Arc<dyn Runtime>, Error> {
    use crate::runtime::acp::AcpAgent;

    unread(&agent, "an ACP agent", agent.prompt.is_some())?;
    if agent.runtime.is_some_and(|runtime| runtime != ACP) {
        return Err(Error::Invalid("with an `acp` table, `runtime` can only be \"acp\"".into()));
    }
    let Some(config) = agent.acp.filter(|config| !config.command.is_empty()) else {
        return Err(Error::Invalid("set `acp.command` to the agent's program".into()));
    };
    Ok(Arc::new(AcpAgent::new(config, builder.config.limits, builder.programs.clone())))
}

/// Refuses the keys that would seem to direct or restrain `program`, and never reach it.
#[cfg(any(feature = "acp", feature = "codex"))]
fn unread(agent: &AgentConfig, program: &str, loses_prompt: bool) -> Result<(), Error> {
    let keys = [
        ("tools", agent.tools.is_some()),
        ("model", agent.model.is_some()),
        ("prompt", loses_prompt),
    ];
    match keys.iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(Error::Invalid(format!(
            "`{key}` does not reach {program}; remove it, and configure the program itself"
        ))),
        None => Ok(()),
    }
}

fn built_in(builder: &Builder, name: &str, agent: AgentConfig) -> Result<AgentLoop, Error> {
    let mut tools = builder.tools.clone();
    if agent.model.is_none() && builder.model.is_none() && builder.config.model.is_none() {
        tools.extend(demo_tools());
    }
    let hosts_model = builder.model.clone();
    let tuning = tuning(&builder.config, agent.clone(), hosts_model.as_ref())?;
    let tuning = Arc::new(ArcSwap::from_pointee(tuning));
    builder.tuners.lock().insert(name.into(), Tuner { tuning: tuning.clone(), hosts_model });
    // A host's tool of the same name takes the place of a built-in one.
    let tasks = || builder.tasks.clone();
    for built_in in [
        Arc::new(AskUser) as Arc<dyn Tool>,
        Arc::new(sessions_spawn(tasks(), &builder.config)),
        Arc::new(session_status(tasks())),
    ] {
        if !tools.iter().any(|tool| tool.spec().name == built_in.spec().name) {
            tools.push(built_in);
        }
    }
    let (sources, chosen) = tool_sources(builder, agent.tools);
    Ok(AgentLoop {
        tuning,
        tools: choose_tools(tools, chosen.as_deref())?,
        sources,
        hooks: builder.hooks.clone(),
    })
}

fn tuning(
    config: &Config,
    agent: AgentConfig,
    hosts_model: Option<&Arc<dyn Model>>,
) -> Result<Tuning, Error> {
    let model = match (&agent.model, hosts_model, &config.model) {
        (Some(config), ..) | (None, None, Some(config)) => configured_model(config)?,
        (None, Some(model), _) => model.clone(),
        (None, None, None) => Arc::new(DemoModel),
    };
    Ok(Tuning { model, config: agent, steer_at: config.queue.steer_at, limits: config.limits })
}

/// The agents on the built-in loop, by name.
pub(super) type Tuners = BTreeMap<String, Tuner>;

/// Lets a reload reach one agent on the built-in loop.
pub(super) struct Tuner {
    tuning: Arc<ArcSwap<Tuning>>,
    hosts_model: Option<Arc<dyn Model>>,
}

impl Tuner {
    /// Does all that can fail, and returns the step that makes the change.
    pub fn prepare(&self, name: &str, config: &Config) -> Result<impl FnOnce() + use<>, Error> {
        let agent = config.agents.get(name).cloned().unwrap_or_default();
        let next = tuning(config, agent, self.hosts_model.as_ref());
        let (next, live) = (next.map_err(|error| in_table(name, error))?, self.tuning.clone());
        Ok(move || live.store(Arc::new(next)))
    }
}

/// An agent's `tools` list, if it has one.
type Chosen = Option<Vec<String>>;

/// The sources that `chosen` draws on, and the rest of `chosen`.
#[cfg(feature = "mcp")]
fn tool_sources(builder: &Builder, mut chosen: Chosen) -> (Vec<Arc<dyn ToolSource>>, Chosen) {
    (builder.mcp.get().map(|mcp| mcp.sources(chosen.as_mut())).unwrap_or_default(), chosen)
}

#[cfg(not(feature = "mcp"))]
fn tool_sources(_: &Builder, chosen: Chosen) -> (Vec<Arc<dyn ToolSource>>, Chosen) {
    (Vec::new(), chosen)
}

fn choose_tools(
    tools: Vec<Arc<dyn Tool>>,
    chosen: Option<&[String]>,
) -> Result<Vec<Described>, Error> {
    let mut tools: Vec<Described> = tools.into_iter().map(|tool| (tool.spec(), tool)).collect();
    let known: Vec<&String> = tools.iter().map(|(spec, _)| &spec.name).collect();
    if let Some((_, name)) = known.iter().enumerate().find(|(at, name)| known[..*at].contains(name))
    {
        return Err(Error::Invalid(format!("two tools are named `{name}`")));
    }
    if let Some(name) = chosen.unwrap_or_default().iter().find(|name| !known.contains(name)) {
        return Err(Error::Invalid(names::unknown("tool", name, &known)));
    }
    tools.retain(|(spec, _)| chosen.is_none_or(|chosen| chosen.contains(&spec.name)));
    Ok(tools)
}

#[cfg(feature = "openai")]
fn configured_model(config: &ModelConfig) -> Result<Arc<dyn Model>, Error> {
    Ok(Arc::new(crate::runtime::OpenAiModel::new(config)?))
}

#[cfg(not(feature = "openai"))]
fn configured_model(_: &ModelConfig) -> Result<Arc<dyn Model>, Error> {
    Err(Error::Invalid("a configured model needs turnlane's `openai` feature".into()))
}

//! Gives each configured agent its runtime.

use std::sync::Arc;

use super::{
    Builder,
    ask_user::AskUser,
    task_tools::{session_status, sessions_spawn},
};
use crate::{
    config::{AgentConfig, ModelConfig},
    runtime::{AgentLoop, DemoModel, Model, Runtime, Tool, ToolSpec, demo_tools},
    session::Agents,
    types::{Error, check_name, names},
};

const BUILT_IN: &str = "builtin";

pub(crate) fn agents(builder: &Builder) -> Result<Agents, Error> {
    let mut agents = builder.config.agents.clone();
    agents.entry("main".into()).or_default();
    let assemble = |(name, agent): (String, AgentConfig)| {
        let in_table = |error| Error::Config(format!("[agents.{}]: {error}", name.escape_debug()));
        check_name("the name", &name).map_err(in_table)?;
        if name.contains(':') {
            return Err(in_table(Error::Invalid("the name contains a colon".into())));
        }
        Ok((name.as_str().into(), runtime(builder, agent).map_err(in_table)?))
    };
    agents.into_iter().map(assemble).collect()
}

fn runtime(builder: &Builder, agent: AgentConfig) -> Result<Arc<dyn Runtime>, Error> {
    match (agent.runtime.as_deref(), &builder.runtime) {
        (None, Some(default)) => Ok(default.clone()),
        (None | Some(BUILT_IN), _) => Ok(Arc::new(built_in(builder, agent)?)),
        (Some(name), _) => builder.runtimes.get(name).cloned().ok_or_else(|| {
            let mut known: Vec<_> =
                builder.runtimes.keys().map(String::as_str).chain([BUILT_IN]).collect();
            known.sort_unstable();
            Error::Invalid(names::unknown("runtime", name, &known))
        }),
    }
}

fn built_in(builder: &Builder, agent: AgentConfig) -> Result<AgentLoop, Error> {
    let mut tools = builder.tools.clone();
    let model = match (&agent.model, &builder.model, &builder.config.model) {
        (Some(config), ..) | (None, None, Some(config)) => configured_model(config)?,
        (None, Some(model), _) => model.clone(),
        (None, None, None) => {
            tools.extend(demo_tools());
            Arc::new(DemoModel)
        }
    };
    // A host's tool of the same name takes the place of a built-in one.
    let tasks = || builder.tasks.clone();
    for built_in in [
        Arc::new(AskUser) as Arc<dyn Tool>,
        Arc::new(sessions_spawn(tasks())),
        Arc::new(session_status(tasks())),
    ] {
        if !tools.iter().any(|tool| tool.spec().name == built_in.spec().name) {
            tools.push(built_in);
        }
    }
    Ok(AgentLoop {
        model,
        tools: choose_tools(tools, agent.tools.as_deref())?,
        hooks: builder.hooks.clone(),
        config: agent,
        steer_at: builder.config.queue.steer_at,
        limits: builder.config.limits,
    })
}

type Described = (ToolSpec, Arc<dyn Tool>);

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

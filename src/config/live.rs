//! The configuration in force, which a reload replaces.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Config;

/// Read it with `load` at each use. That takes no lock and writes to no shared memory.
pub(crate) type LiveConfig = Arc<ArcSwap<Config>>;

impl Config {
    /// Puts back from `old` each setting that is read only at the start, and names those that
    /// differed. `is_built_in` says whether an agent runs on the built-in loop.
    pub(crate) fn keep_start_settings(
        &mut self,
        old: &Self,
        is_built_in: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let mut kept = Vec::new();
        macro_rules! keep {
            ($first:ident $(. $rest:ident)*) => {
                if self.$first$(.$rest)* != old.$first$(.$rest)* {
                    self.$first$(.$rest)*.clone_from(&old.$first$(.$rest)*);
                    kept.push(concat!(stringify!($first) $(, ".", stringify!($rest))*).to_owned());
                }
            };
        }
        keep!(state_dir);
        keep!(server.bind);
        keep!(limits.connections);
        keep!(channels);
        keep!(cron.enabled);
        keep!(heartbeat);
        #[cfg(feature = "mcp")]
        keep!(mcp);
        keep!(limits.program_line_bytes);
        // The demo model comes with tools of its own.
        if self.model.is_some() != old.model.is_some() {
            keep!(model);
        }
        self.keep_agents(old, is_built_in, &mut kept);

        (self.served, self.starts_no_runs) = (old.served.clone(), old.starts_no_runs);
        #[cfg(feature = "script")]
        self.poison.clone_from(&old.poison);
        kept
    }

    fn keep_agents(
        &mut self,
        old: &Self,
        is_built_in: impl Fn(&str) -> bool,
        kept: &mut Vec<String>,
    ) {
        let mut asked = std::mem::replace(&mut self.agents, old.agents.clone());
        for agents in [&mut asked, &mut self.agents] {
            agents.entry("main".into()).or_default();
        }
        let mut keep = |name: &str| kept.push(format!("agents.{}", name.escape_debug()));
        for (name, agent) in &mut self.agents {
            let asked = asked.remove(name);
            let on_same_runtime = asked.as_ref().filter(|asked| asked.runtime == agent.runtime);
            if let Some(asked) = on_same_runtime.filter(|_| is_built_in(name)) {
                agent.prompt.clone_from(&asked.prompt);
                (agent.history, agent.max_steps) = (asked.history, asked.max_steps);
                if old.model.is_some() || agent.model.is_some() == asked.model.is_some() {
                    agent.model.clone_from(&asked.model);
                }
            }
            if asked.as_ref() != Some(agent) {
                keep(name);
            }
        }
        asked.keys().for_each(|name| keep(name));
    }
}

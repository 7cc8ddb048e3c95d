//! The keys that every table which starts a program has.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Deserializer, de};

use super::ModelConfig;

/// A program to start, and all that it is given.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub pass_env: Vec<String>,
}

impl Program {
    /// Why the variable `name` may not be passed on to another program, if it may not.
    pub fn check_passed(name: &str) -> Result<(), String> {
        if !ModelConfig::is_variable_name(name) {
            Err("this takes the name of a variable, such as `API_KEY`, and not its value".into())
        } else if name.starts_with("TURNLANE_") {
            Err(format!("`{name}` is turnlane's own, and is given to no other program"))
        } else {
            Ok(())
        }
    }
}

/// Leaves out the arguments and the variables, which may hold credentials.
impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut program = f.debug_struct("Program");
        program.field("command", &self.command).field("cwd", &self.cwd).finish_non_exhaustive()
    }
}

pub(super) fn passed_names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(from)?;
    names.iter().try_for_each(|name| Program::check_passed(name)).map_err(de::Error::custom)?;
    Ok(names)
}

/// Declares a table with the keys of a [`Program`] and some of its own. `serde(flatten)` would
/// lose the line of a mistake, and the nearest valid name.
macro_rules! program_table {
    ($(#[$meta:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, PartialEq, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            /// The program: a path, or a name on `PATH`. No shell reads it.
            #[serde(default)]
            pub command: String,
            /// Its arguments.
            #[serde(default)]
            pub args: Vec<String>,
            /// The directory that it works in. With none, the service's own.
            pub cwd: Option<std::path::PathBuf>,
            /// Variables to set for it.
            #[serde(default)]
            pub env: std::collections::BTreeMap<String, String>,
            /// The service's variables that it gets too, such as the one with its API key.
            #[serde(default, deserialize_with = "crate::config::program::passed_names")]
            pub pass_env: Vec<String>,
            $($own)*
        }

        impl $name {
            pub(crate) fn program(&self) -> crate::config::Program {
                let Self { command, args, cwd, env, pass_env, .. } = self.clone();
                crate::config::Program { command, args, cwd, env, pass_env }
            }
        }

        /// Leaves out whatever may be a credential.
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.program()).finish()
            }
        }
    };
}
pub(super) use program_table;

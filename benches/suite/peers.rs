//! The outside programs, which `benches/run` installs.

use std::{path::PathBuf, process::Command};

use crate::measure::Result;

/// Where `benches/run` has put the packages, and the scripts that use them.
pub fn directory() -> Result<PathBuf> {
    let directory = std::env::var_os("TURNLANE_BENCH_PEERS");
    Ok(directory.ok_or("this scenario needs its peers; start it with `benches/run`")?.into())
}

pub fn node(script: &str) -> Result<Command> {
    let mut command = Command::new("node");
    command.arg(directory()?.join(script));
    Ok(command)
}

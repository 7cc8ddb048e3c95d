//! Ends all that a program has started when the program or the service ends, however that happens.
//!
//! A guard reads a pipe from the service, which the kernel closes even after SIGKILL. A parent-death
//! signal would reach the child alone, and launchers such as `npx` leave the real program to a
//! grandchild. The guard leads the program's process group. What leaves that group, as each command
//! of Codex does, is found by a mark in a variable that it inherits. Only Linux shows those.

use std::{io, process::Stdio};

use tokio::process::{Child, Command};

/// The variable that holds a process's mark. Any value that contains a mark bears it.
pub(crate) const MARK: &str = "TURNLANE_PROGRAM";

/// `signal` fails if no process has the mark. One can fork between being found and being killed,
/// so `sweep` searches again.
const FUNCTIONS: &str = r#"
trap '' HUP INT TERM
mark=$1
signal() {
    found=$(grep -lsF -e "$mark" /proc/[0-9]*/environ)
    for file in $found; do id=${file#/proc/}; kill "-$1" "${id%/*}"; done
    [ -n "$found" ]
}
sweep() { for _ in 1 2 3 4 5 6 7 8; do signal KILL || break; done; }
"#;

/// Its output closes once no process has the mark.
const GUARD: &str = "
read -r _
kill -TERM 0
signal TERM || exec >&-
sleep 1
sweep
kill -KILL 0";

/// Dropping it terminates the program's processes, and kills those left a second later.
pub(super) struct Guard(Child);

impl Guard {
    /// The guard comes first, so that there is no moment at which `command` runs without one.
    #[cfg(unix)]
    pub fn around(command: &mut Command, mark: &str) -> io::Result<Self> {
        let mut guard = shell(GUARD, mark);
        let guard = guard.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let id = guard.id().and_then(|id| id.try_into().ok());
        command.process_group(id.ok_or(io::ErrorKind::NotFound)?).env(MARK, mark);
        Ok(Self(guard))
    }

    #[cfg(not(unix))]
    pub fn around(_: &mut Command, _: &str) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Like dropping it, but waits until no process has the mark.
    pub async fn release(mut self) {
        drop(self.0.stdin.take());
        if let Some(mut output) = self.0.stdout.take() {
            _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
        }
    }
}

/// Kills every process that has `mark`, which comes from [`super::Process::mark`].
#[cfg(feature = "codex")]
pub(crate) async fn kill_marked(mark: &str) {
    if let Err(error) = shell("sweep", mark).status().await {
        tracing::warn!(%error, "cannot look for commands that a program has left running");
    }
}

/// The script is fixed text and the mark is ours: nothing from the configuration reaches a shell.
fn shell(script: &str, mark: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{FUNCTIONS}{script}"), "turnlane-guard", mark]).current_dir("/");
    shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

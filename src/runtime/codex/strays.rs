//! Finds the commands that Codex has lost track of.
//!
//! Each command leads a session of its own, so no process group reaches it. One that was being
//! launched as its turn was interrupted, or whose Codex was killed, runs on with nobody to stop it.
//! A variable that its children inherit says whose it is.

use uuid::Uuid;

use crate::types::SessionKey;

pub(super) const VARIABLE: &str = "TURNLANE_CODEX_SESSION";

pub(super) fn mark(agent: Uuid, session: &SessionKey) -> String {
    Uuid::new_v5(&agent, session.as_str().as_bytes()).to_string()
}

/// Kills every process that has this mark.
#[cfg(target_os = "linux")]
pub(super) async fn kill(mark: String) {
    use rustix::process::{Pid, Signal, kill_process};

    /// A process can fork between being found and being killed, so the search is repeated.
    const ROUNDS: usize = 8;

    let wanted = format!("{VARIABLE}={mark}");
    let marked = move |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let variables = std::fs::read(entry.path().join("environ")).ok()?;
        variables.split(|byte| *byte == 0).any(|it| it == wanted.as_bytes()).then_some(pid)
    };
    let sweep = move || {
        for _ in 0..ROUNDS {
            let found = std::fs::read_dir("/proc").into_iter().flatten().flatten();
            let killed = found.filter_map(&marked).map(|pid| kill_process(pid, Signal::KILL));
            if killed.filter(Result::is_ok).count() == 0 {
                return;
            }
        }
    };
    _ = tokio::task::spawn_blocking(sweep).await;
}

/// Only Linux shows other processes' variables.
#[cfg(not(target_os = "linux"))]
pub(super) async fn kill(_: String) {}

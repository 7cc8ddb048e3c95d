//! A process group that ends when the service does, however that happens.
//!
//! The group's leader is a guard that reads a pipe from the service. The kernel closes that pipe
//! even after SIGKILL, and the guard then signals its own group. A parent-death signal would reach
//! the child alone, and launchers such as `npx` leave the real program to a grandchild.

use std::io;

use tokio::process::{Child, Command};

/// Dropping it terminates every process in the group, and kills those left a second later.
pub(super) struct Group {
    _guard: Child,
}

impl Group {
    /// Makes a group for `command` to start in. The guard comes first, so that there is no moment
    /// at which the program runs without one.
    #[cfg(unix)]
    pub fn around(command: &mut Command) -> io::Result<Self> {
        use std::process::Stdio;

        /// Fixed text: nothing from the configuration reaches this shell.
        const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD, "turnlane-guard"]).current_dir("/").process_group(0);
        guard.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let guard =
            guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let id = guard.id().and_then(|id| id.try_into().ok());
        command.process_group(id.ok_or(io::ErrorKind::NotFound)?);
        Ok(Self { _guard: guard })
    }

    #[cfg(not(unix))]
    pub fn around(_: &mut Command) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

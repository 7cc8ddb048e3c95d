//! The programs that a scenario starts. None outlives it.

use std::{
    collections::HashMap,
    fs::{self, File},
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpStream;

use crate::measure::{self, Result};

/// Only a scenario that has hung takes this long.
const PATIENCE: Duration = Duration::from_mins(10);

/// Runs `work` on an actix system of its own, and gives up if another program leaves it waiting.
pub fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    measure::on_actix(async { tokio::time::timeout(PATIENCE, work).await? })
}

/// A loopback address that nothing listens on.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Keeps `command` away from the user's home, settings and proxies.
pub fn isolated(mut command: Command, directory: &Path) -> Command {
    let path = std::env::vars_os().filter(|(name, _)| name == "PATH");
    command.env_clear().envs(path).current_dir(directory);
    command.env("HOME", directory).env("TMPDIR", directory).env("DO_NOT_TRACK", "1");
    command
}

/// A child that is killed, with its descendants, when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
    started: Instant,
}

impl Process {
    /// What it prints goes to `log`.
    pub fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let started = Instant::now();
        let child = command.spawn().map_err(|error| format!("{command:?}: {error}"))?;
        Ok(Self { child, log, started })
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Tries until `probe` succeeds, with pauses of a hundredth of the time so far.
    pub async fn ready<T>(&mut self, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        loop {
            match probe().await {
                Ok(found) => return Ok(found),
                Err(error) if self.child.try_wait()?.is_some() || self.age() > PATIENCE / 4 => {
                    let log = fs::read_to_string(&self.log)?;
                    return Err(format!("a program did not start ({error}): {log}").into());
                }
                Err(_) => tokio::time::sleep(self.age() / 100).await,
            }
        }
    }

    pub async fn listening(&mut self, address: SocketAddr) -> Result {
        self.ready(async || Ok(TcpStream::connect(address).await.map(drop)?)).await
    }

    /// Waits for it to end, which it should not.
    pub async fn failure(&mut self) -> turnlane::BoxError {
        while let Ok(None) = self.child.try_wait() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        format!("a program ended: {}", fs::read_to_string(&self.log).unwrap_or_default()).into()
    }

    /// Asks it to stop, and waits until it has.
    pub async fn stop(mut self) -> Result {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        while self.child.try_wait()?.is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// The resident memory of it and its descendants, in MiB.
    pub fn resident(&self) -> Result<f64> {
        family(self.child.id()).into_iter().map(|pid| measure::memory(pid, "VmRSS")).sum()
    }

    /// The share of one core that it uses in the next `time`.
    pub async fn cpu_share(&self, time: Duration) -> Result<f64> {
        let before = self.nanoseconds_run()?;
        tokio::time::sleep(time).await;
        let used = |(thread, now): (PathBuf, u64)| now - before.get(&thread).unwrap_or(&0);
        Ok(self.nanoseconds_run()?.into_iter().map(used).sum::<u64>() as f64
            / time.as_nanos() as f64)
    }

    /// For each thread. The figure for a whole process is only good to 10 ms.
    fn nanoseconds_run(&self) -> Result<HashMap<PathBuf, u64>> {
        let read = |thread: PathBuf| {
            let line = fs::read_to_string(thread.join("schedstat"))?;
            Ok((thread, line.split(' ').next().unwrap_or_default().parse()?))
        };
        threads(self.child.id()).map(read).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another program's.
        if let Ok(None) = self.child.try_wait() {
            let family = family(self.child.id()).into_iter();
            for pid in family.filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
                _ = kill_process(pid, Signal::KILL);
            }
            _ = self.child.wait();
        }
    }
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|it| it.path())
}

/// `pid`, then its descendants.
fn family(pid: u32) -> Vec<u32> {
    let children: String =
        threads(pid).flat_map(|thread| fs::read_to_string(thread.join("children"))).collect();
    let descendants = children.split_whitespace().flat_map(str::parse).flat_map(family);
    std::iter::once(pid).chain(descendants).collect()
}

//! The task that tends one child from its start to its end.

use std::{io, process::ExitStatus, sync::Arc, time::Duration};

use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin},
    sync::{SetOnce, mpsc},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Guard, Secrets,
    output::{Tail, TooLong, forward},
};

/// How long each way of ending a program gets before the next is tried.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    pub name: String,
    pub line_bytes: usize,
    pub stop: CancellationToken,
    pub ending: Arc<SetOnce<String>>,
    pub secrets: Arc<Secrets>,
}

impl Watch {
    pub async fn run(
        self,
        mut child: Child,
        guard: Guard,
        input: mpsc::Receiver<String>,
        output: mpsc::Sender<String>,
    ) {
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { return };
        let (mut tail, mut read) = (Tail::new(&self.secrets), Ok(()));
        let ended = CancellationToken::new();
        let living = async {
            let status = self.live(child, guard, feed(stdin, input)).await;
            ended.cancel();
            status
        };
        let lines = async {
            read = forward(stdout, &output, self.line_bytes).await;
            self.stop.cancel();
        };
        let reading = async {
            tokio::select! {
                _ = async { tokio::join!(lines, tail.follow(stderr)) } => {}
                // A process that the guard cannot find can hold the pipes open for ever.
                () = async { ended.cancelled().await; sleep(PATIENCE).await } => {}
            }
        };
        let (status, ()) = tokio::join!(living, reading);

        let how = match (read, status) {
            (Err(TooLong), _) => format!(
                "was stopped for a line of over {} bytes (`limits.program_line_bytes`)",
                self.line_bytes
            ),
            (_, Ok(status)) => format!("ended with {status}"),
            (_, Err(error)) => format!("was lost: {error}"),
        };
        let said = Some(tail.shown()).filter(|said| !said.is_empty());
        let said = said.map(|said| format!("; it last said: {said}")).unwrap_or_default();
        _ = self.ending.set(format!("`{}` {how}{said}", self.name));
    }

    /// Returns once the program has ended, and what it started has too.
    async fn live(
        &self,
        mut child: Child,
        guard: Guard,
        feeding: impl Future<Output = ()>,
    ) -> io::Result<ExitStatus> {
        tokio::select! {
            _ = child.wait() => {}
            _ = self.stop.run_until_cancelled(feeding) => {}
        }
        self.stop.cancel();
        _ = timeout(PATIENCE, child.wait()).await;
        _ = timeout(2 * PATIENCE, guard.release()).await;
        if timeout(PATIENCE, child.wait()).await.is_err() {
            child.start_kill()?;
        }
        child.wait().await
    }
}

async fn feed(mut stdin: ChildStdin, mut input: mpsc::Receiver<String>) {
    while let Some(mut line) = input.recv().await {
        line.push('\n');
        if stdin.write_all(line.as_bytes()).await.is_err() {
            return;
        }
    }
}

//! The signals that ask a command to stop.

use std::io;

use tokio::signal::unix::{self, SignalKind, signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    Interrupt,
    Terminate,
}

/// Once one exists, SIGINT and SIGTERM no longer end the process by themselves.
pub(super) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: signal(SignalKind::terminate())? })
    }

    /// It is cancel safe.
    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Interrupt,
            _ = self.terminate.recv() => Signal::Terminate,
        }
    }
}

/// Makes a write past the file-size limit fail as one to a full disk does. By default it kills.
pub(super) fn survive_file_size_limit() -> io::Result<()> {
    // The handler stays for the life of the process.
    signal(SignalKind::from_raw(libc::SIGXFSZ)).map(drop)
}

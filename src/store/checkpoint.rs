//! Copies the write-ahead log into the database beside the writer, so that commits do not wait.
//!
//! The log starts again only once it has been copied whole, which a steady stream of commits never
//! allows. So the writer still checkpoints when the log is long, and finds little left to copy.

use std::{
    io,
    sync::mpsc::{self, RecvTimeoutError, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use rusqlite::Connection;

/// A page that many commits change in this time is copied once.
const PAUSE: Duration = Duration::from_millis(100);

/// The thread that copies. It sleeps while nothing is committed.
pub(super) struct Checkpointer {
    /// Closing it ends the thread.
    open: mpsc::Sender<()>,
    due: SyncSender<()>,
    thread: JoinHandle<()>,
}

impl Checkpointer {
    pub fn start(connection: Connection) -> io::Result<Self> {
        let ((open, closed), (due, commits)) = (mpsc::channel(), mpsc::sync_channel(1));
        let copy = move || {
            while commits.recv().is_ok()
                && closed.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout)
            {
                // What fails here is left to the writer, whose commits report a failing disk.
                _ = connection.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()));
            }
        };
        let thread = thread::Builder::new().name("turnlane-wal".into()).spawn(copy)?;
        Ok(Self { open, due, thread })
    }

    /// Says that the log may have grown.
    pub fn wake(&self) {
        _ = self.due.try_send(());
    }

    /// Waits until its connection has closed.
    pub fn stop(self) {
        drop((self.open, self.due));
        _ = self.thread.join();
    }
}

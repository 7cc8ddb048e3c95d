//! The one error type of the public API.

use super::{InputId, JobId, SessionKey, text};

/// Why a call was refused. A refused call has changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A value is malformed or names something unknown.
    #[error("{0}")]
    Invalid(String),
    /// A value is larger than the setting that limits it.
    #[error("{what} is {size} bytes; the limit is {limit} (`{setting}`)")]
    TooLarge {
        /// What was too large.
        what: &'static str,
        /// Its size in bytes.
        size: usize,
        /// The limit in bytes.
        limit: usize,
        /// The setting that changes the limit.
        setting: &'static str,
    },
    /// Too much is already waiting. Try again later.
    #[error("too much is already waiting (`{setting}` is {limit}); try again later")]
    Overloaded {
        /// How much may wait.
        limit: usize,
        /// The setting that changes the limit.
        setting: &'static str,
    },
    /// There is no such input or session.
    #[error("{0}")]
    NotFound(String),
    /// The caller may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// The call contradicts what is stored, as when an id is reused with other content.
    #[error("{0}")]
    Conflict(String),
    /// The input has left the queue, or its delivery has begun.
    #[error("{0}")]
    TooLate(String),
    /// The caller would wait for something that it holds itself.
    #[error("{0}")]
    Deadlock(String),
    /// The run was aborted or has ended, and can record nothing more.
    #[error("the run has been stopped")]
    RunStopped,
    /// The configuration cannot be used.
    #[error("{0}")]
    Config(String),
    /// The store could not be opened, read or written.
    #[error("store: {0}")]
    Store(String),
    /// The service is shutting down or has stopped.
    #[error("turnlane is shutting down")]
    ShuttingDown,
    /// A fault inside turnlane.
    #[error("internal fault: {0}")]
    Fault(String),
}

impl Error {
    /// A stable name for the kind of error, as the HTTP API reports it.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "invalid",
            Self::TooLarge { .. } => "too_large",
            Self::Overloaded { .. } => "overloaded",
            Self::NotFound(_) => "not_found",
            Self::Forbidden(_) => "forbidden",
            Self::Conflict(_) => "conflict",
            Self::TooLate(_) => "too_late",
            Self::Deadlock(_) => "deadlock",
            Self::RunStopped => "run_stopped",
            Self::Config(_) => "config",
            Self::Store(_) => "store",
            Self::ShuttingDown => "shutting_down",
            Self::Fault(_) => "fault",
        }
    }

    pub(crate) fn no_session(key: &SessionKey) -> Self {
        Self::NotFound(format!("there is no session `{key}`"))
    }

    pub(crate) fn busy(key: &SessionKey) -> Self {
        Self::Conflict(format!("session `{key}` is busy; stop it, then delete it"))
    }

    pub(crate) fn no_input(key: &SessionKey, id: &InputId) -> Self {
        Self::NotFound(format!("session `{key}` has no input `{}`", text::line(id.as_str(), 80)))
    }

    pub(crate) fn no_job(id: &JobId) -> Self {
        Self::NotFound(format!("there is no job `{}`", text::line(id.as_str(), 80)))
    }

    /// Refuses a `size` over `limit`.
    pub(crate) fn check_size(
        what: &'static str,
        size: usize,
        limit: usize,
        setting: &'static str,
    ) -> Result<(), Self> {
        if size > limit {
            return Err(Self::TooLarge { what, size, limit, setting });
        }
        Ok(())
    }
}

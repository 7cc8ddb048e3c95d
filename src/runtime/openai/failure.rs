//! The ways in which one request fails, and which of them are worth another try.

use std::time::Duration;

use reqwest::StatusCode;

use crate::types::{Error, text};

/// The server's words are kept whole, so that secrets can be taken out before they are cut.
/// `Debug` and `Display` leave them out: only `Endpoint::explain` shows them.
#[derive(thiserror::Error)]
#[error("{}", self.describe().0)]
pub(super) enum Failure {
    Connection(String),
    Silent(Duration),
    Status {
        status: StatusCode,
        retry_after: Option<Duration>,
        said: String,
    },
    NotAStream {
        said: String,
    },
    Reported {
        said: String,
    },
    Malformed {
        said: String,
    },
    Torn,
    /// The answer stopped, for the server's `reason`, before it was of any use.
    CutShort {
        what: &'static str,
        reason: String,
    },
    TooLarge(Error),
}

impl Failure {
    pub fn connection(error: reqwest::Error) -> Self {
        Self::Connection(text::error_chain(&error.without_url()))
    }

    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Status { status, .. } => {
                *status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
            }
            other => matches!(other, Self::Connection(_)),
        }
    }

    /// Whether the server may be refusing a part of the request. llama.cpp does so with a 500.
    pub fn may_be_about_content(&self) -> bool {
        matches!(self, Self::Status { status, .. } if matches!(status.as_u16(), 400 | 413 | 415 | 422 | 500))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// What the server did, and its own words about it.
    pub fn describe(&self) -> (String, &str) {
        match self {
            Self::Connection(cause) => {
                ("could not be reached, or broke the connection".into(), cause)
            }
            Self::Silent(timeout) => {
                let timeout = humantime::format_duration(*timeout);
                (format!("was silent for {timeout} (`model.timeout`)"), "")
            }
            Self::Status { status, said, .. } => {
                let fix = match status.as_u16() {
                    300..=399 => " (redirects are not followed; check `model.base_url`)",
                    401 | 403 => " (check `model.api_key_env`)",
                    404 => " (check `model.base_url` and `model.name`)",
                    _ => "",
                };
                (format!("answered {status}{fix}"), said)
            }
            Self::NotAStream { said } => {
                ("did not answer with an event stream (check `model.base_url`)".into(), said)
            }
            Self::Reported { said } => ("reported an error in its stream".into(), said),
            Self::Malformed { said } => ("sent a malformed event".into(), said),
            Self::Torn => ("ended its stream before the answer was finished".into(), ""),
            Self::CutShort { what, reason } => (format!("stopped {what}"), reason),
            Self::TooLarge(error) => (format!("sent too much: {error}"), ""),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::TooLarge(error)
    }
}

impl From<sse_stream::Error> for Failure {
    fn from(error: sse_stream::Error) -> Self {
        let cause = match error {
            sse_stream::Error::Body(cause) => cause,
            other => other.into(),
        };
        cause
            .downcast()
            .map_or_else(|other| Self::Malformed { said: other.to_string() }, |own| *own)
    }
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

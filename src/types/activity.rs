//! Who holds and waits for the slots, and what has run lately.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Health, LaneName, LaneView, RunId, RunOutcome, SessionKey};

/// What is going on and what just has. Times are milliseconds since the Unix epoch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Activity {
    /// When it was read.
    pub now: i64,
    /// The lanes and the background budget.
    pub lanes: Vec<LaneClaims>,
    /// Up to 200 active runs, oldest first, then up to 200 that have ended, latest first.
    pub runs: Vec<RunSpan>,
}

/// A lane, with the first 100 of those that hold its slots and of those that wait for one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LaneClaims {
    /// Its limits and counts.
    #[serde(flatten)]
    pub lane: LaneView,
    /// The work that has a slot.
    pub holders: Vec<SlotClaim>,
    /// The work that waits, next first.
    pub waiters: Vec<SlotClaim>,
}

/// One piece of work that holds a slot or waits for one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SlotClaim {
    /// Its session. Background work has none.
    pub session: Option<SessionKey>,
    /// Whose share it counts against; in the budget, `review` or `plugin:<name>`.
    pub tenant: Arc<str>,
    /// How long it has waited, if it waits.
    pub waited_ms: Option<u64>,
    /// Whether it is back from being parked, and so goes ahead of new starts.
    pub resuming: bool,
}

/// One run in time. What is no longer known, or is older than the window, is `None`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunSpan {
    /// Its session.
    pub session: SessionKey,
    /// Its id.
    pub run_id: RunId,
    /// Its lane.
    pub lane: Option<LaneName>,
    /// When its first input was accepted.
    pub queued_at: Option<i64>,
    /// When it started.
    pub started_at: Option<i64>,
    /// When it took each further input: a steer, or the answer to a question.
    pub steered_at: Vec<i64>,
    /// When it ended, if it has.
    pub ended_at: Option<i64>,
    /// How it ended.
    pub ending: Option<RunOutcome>,
    /// What the watchdog last found, while it is active.
    pub health: Option<Health>,
}

impl RunSpan {
    pub(crate) fn new(session: SessionKey, run_id: RunId) -> Self {
        let (lane, queued_at, started_at, steered_at, ended_at, ending, health) =
            Default::default();
        Self { session, run_id, lane, queued_at, started_at, steered_at, ended_at, ending, health }
    }
}

//! What inspection returns.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Health, InputId, InputState, InputStatus, LaneName, Mode, Question, QueueOptions, RunId,
    SessionKey, TaskSummary, names::named_enum,
};

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "server", schemars(rename = "{T}Page"))]
#[non_exhaustive]
pub struct Page<T> {
    /// This page's items.
    pub items: Vec<T>,
    /// The cursor for the next page, if there is one.
    pub next: Option<i64>,
}

#[cfg(feature = "server")]
impl<T> Page<T> {
    /// A page of a list that is in memory. Its cursor is a position.
    pub(crate) fn of(all: Vec<T>, paging: Paging) -> Self {
        let from = paging.cursor.map_or(0, |cursor| usize::try_from(cursor).unwrap_or(usize::MAX));
        let to = from.saturating_add(paging.size());
        let next = (to < all.len()).then_some(to as i64);
        Self { items: all.into_iter().take(to).skip(from).collect(), next }
    }
}

/// Which page of a list to read. The default is the first, with up to 100 items.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Paging {
    /// The [`Page::next`] of the page before.
    pub cursor: Option<i64>,
    /// The most items to return, from 1 to 1,000. A page of very large items may have fewer.
    pub limit: Option<usize>,
}

impl Paging {
    pub(crate) const MAX: usize = 1000;

    pub(crate) fn size(self) -> usize {
        self.limit.unwrap_or(100).clamp(1, Self::MAX)
    }
}

/// A lane, or the background budget, at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LaneView {
    /// The lane's name; `background` for the budget.
    pub name: LaneName,
    /// How many slots it has.
    pub slots: usize,
    /// How many of them one tenant may hold.
    pub per_tenant: Option<usize>,
    /// How many are taken.
    pub active: usize,
    /// How many runs wait for one.
    pub waiting: usize,
}

named_enum! {
    /// What a session is doing.
    pub enum Phase as "phase" {
        /// Nothing runs or waits.
        Idle = "idle",
        /// Inputs wait for a slot or a quiet window.
        Waiting = "waiting",
        /// A run, or unstored work, is active.
        Running = "running",
        /// The run has been told to stop and has not yet ended.
        Stopping = "stopping",
    }
}

/// The message that a run is writing. It ends when the transcript next grows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Preview {
    /// The input that would carry the reply. There is none once the run has answered them all.
    pub input: Option<InputId>,
    /// What has been streamed so far, up to about `limits.model_bytes`.
    pub text: String,
}

/// A session at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionView {
    /// Its key.
    pub key: SessionKey,
    /// What it is doing.
    pub phase: Phase,
    /// The active run.
    pub run_id: Option<RunId>,
    /// What that run is writing.
    pub preview: Option<Preview>,
    /// What the watchdog last found about that run.
    pub health: Option<Health>,
    /// People's waiting inputs, next first. Internal updates are not listed.
    pub waiting: Vec<InputStatus>,
    /// The questions that the run waits on, oldest first, and then those of background tasks.
    pub questions: Vec<Question>,
    /// The stored override.
    pub overrides: QueueOptions,
    /// The mode of a message that names neither a mode nor a channel.
    pub mode: Mode,
    /// Whether the `/queue` command, which sets the override, is on.
    pub takes_overrides: bool,
    /// The run's tool calls that have been launched and have no result yet.
    pub launched: Vec<Arc<str>>,
    /// The [id](crate::TranscriptEntry::id) of the transcript's last entry at that moment.
    pub last_entry: Option<i64>,
}

impl SessionView {
    /// Counts only: in a shared session, one person's text is not another's to see.
    pub(crate) fn summary(&self) -> String {
        let steering =
            self.waiting.iter().filter(|status| status.state == InputState::Steering).count();
        let (phase, queued) = (self.phase, self.waiting.len() - steering);
        let question = match self.questions.first() {
            None => "",
            Some(Question { task_id: None, .. }) => " The run waits for an answer.",
            Some(_) => " A background task waits for an answer.",
        };
        format!("The session is {phase}: {steering} steering, {queued} queued.{question}")
    }
}

/// A stored session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its key.
    pub key: SessionKey,
    /// The run that had not ended at the last commit.
    pub run_id: Option<RunId>,
    /// How many messages its transcript holds.
    pub messages: u64,
    /// When it last changed, in milliseconds since the Unix epoch.
    pub updated_at: i64,
}

/// The whole service at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceView {
    /// How many sessions are stored.
    pub sessions: u64,
    /// How many are in memory.
    pub live_sessions: u64,
    /// How many inputs are queued or steering.
    pub waiting: u64,
    /// How many inputs are with a run.
    pub consumed: u64,
    /// How many inputs were interrupted and have been neither resent nor cancelled.
    pub interrupted: u64,
    /// How many pieces of output wait for a channel to take them.
    pub outbox: u64,
    /// How many transactions the store has committed since the service started. It is 0 for a
    /// confined caller.
    pub commits: u64,
    /// The lanes in use and the background budget.
    pub lanes: Vec<LaneView>,
    /// Counts of the background tasks.
    pub tasks: TaskSummary,
}

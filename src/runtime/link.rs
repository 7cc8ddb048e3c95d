//! What a run says to its session.

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, oneshot};

use crate::types::{Error, Place, Prompt, Question, QuestionId, RunId, ToolCall, ToolResult};

/// The inputs that a step consumed or claimed, each with its place.
pub(crate) type StepAnswer = Vec<(Place, Prompt)>;

/// The session's side of a run. It ignores whatever comes from a run that is not its active one.
pub(crate) trait Link: Send + Sync {
    fn note(&self, run: RunId, note: Note);
    fn step(&self, run: RunId, step: Step, to: oneshot::Sender<Result<StepAnswer, Error>>);
}

/// News that is not stored. Each kind counts as progress.
pub(crate) enum Note {
    Progress,
    Delta(Arc<str>),
    /// A model call has begun (`true`) or ended.
    ModelCall(bool),
    /// A tool was launched, and may be silent for this long.
    ToolStarted(Arc<str>, Option<Duration>),
}

/// A change that is stored before it is answered.
pub(crate) enum Step {
    Calls(Arc<str>, Vec<ToolCall>),
    Result(ToolResult),
    Reply(Arc<str>),
    /// If any of `places` still waits: records `answer`, closes the open calls as skipped unless
    /// `decided` has their result, and consumes the steers. Otherwise it changes nothing.
    Boundary {
        places: Vec<Place>,
        decided: Vec<ToolResult>,
        answer: Option<Arc<str>>,
    },
    /// Marks steers as being delivered, after which they cannot be cancelled.
    Claim(Vec<Place>),
    Settle(Vec<Place>, Settlement),
    /// The sender is dropped if the question closes with no answer.
    Ask(Question, mpsc::Sender<StepAnswer>),
    Withdraw(QuestionId),
    Value(serde_json::Value),
}

impl Step {
    /// Whether it reports something that has already happened. Such a step is taken even from a
    /// run that is stopping, and is tried again if its write fails.
    pub fn is_fact(&self) -> bool {
        matches!(self, Self::Settle(..) | Self::Withdraw(_))
    }
}

/// What became of inputs that were being delivered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settlement {
    Consumed,
    Returned,
    Uncertain,
}

//! What was said in a session.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Attachment, Input, InputId, InputStatus, Origin, RunId, names::named_enum};

/// One message of a transcript.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(tag = "role", rename_all = "camelCase")]
pub enum Message {
    /// One input, or several merged into a turn.
    User {
        /// What it says.
        text: Arc<str>,
        /// The files that came with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
        /// Who wrote it. A merged turn names its senders in the text instead.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sender: Option<Arc<str>>,
        /// Who or what wrote it. A chat hides internal updates.
        origin: Origin,
        /// The inputs that it was made from.
        inputs: Vec<InputId>,
    },
    /// What the model said.
    Assistant {
        /// Its words.
        text: Arc<str>,
        /// The tools that it called.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolCall>,
    },
    /// The result of one tool call.
    Tool(ToolResult),
}

impl Message {
    /// The message's text.
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } | Self::Assistant { text, .. } => text,
            Self::Tool(result) => &result.text,
        }
    }
}

/// A message and its place in a transcript.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TranscriptEntry {
    /// It rises along a transcript. As a [cursor](crate::Paging::cursor), it ends a page here.
    pub id: i64,
    /// The run that it belongs to.
    pub run_id: RunId,
    /// When it was stored, in milliseconds since the Unix epoch.
    pub at: i64,
    /// The message.
    #[serde(flatten)]
    pub message: Message,
    /// What has become of a user message's inputs, without their replies, while they are retained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statuses: Vec<InputStatus>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
pub struct ToolCall {
    /// Its id, unique within its batch.
    pub id: Arc<str>,
    /// The tool's name.
    pub name: Arc<str>,
    /// The arguments as the model wrote them, which should be a JSON object.
    pub arguments: Arc<str>,
}

impl ToolCall {
    /// A call with a generated id.
    pub fn new(name: &str, arguments: &serde_json::Value) -> Self {
        Self { id: Self::generate_id(), name: name.into(), arguments: arguments.to_string().into() }
    }

    pub(crate) fn generate_id() -> Arc<str> {
        format!("call_{}", uuid::Uuid::new_v4().simple()).into()
    }

    /// The result of a call that a steer got ahead of. One that `decided` has already stays.
    pub(crate) fn skipped_unless(&self, decided: &[ToolResult]) -> ToolResult {
        let reached = decided.iter().find(|result| result.call_id == self.id).cloned();
        reached.unwrap_or_else(|| {
            self.result(ToolStatus::Skipped, "Skipped to process an incoming message.")
        })
    }

    /// This call's result.
    pub fn result(&self, status: ToolStatus, text: impl Into<Arc<str>>) -> ToolResult {
        ToolResult { call_id: self.id.clone(), name: self.name.clone(), status, text: text.into() }
    }
}

named_enum! {
    /// How a tool call ended.
    pub enum ToolStatus as "tool status" {
        /// The tool ran and returned.
        Ok = "ok",
        /// The tool is unknown, refused its arguments, failed, panicked or timed out.
        Error = "error",
        /// A hook refused the call.
        Denied = "denied",
        /// A steer arrived before the call was launched.
        Skipped = "skipped",
        /// The run ended before the call had a result.
        Aborted = "aborted",
    }
}

/// What the model is told about one tool call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub call_id: Arc<str>,
    /// The tool's name.
    pub name: Arc<str>,
    /// How the call ended.
    pub status: ToolStatus,
    /// The tool's output, or why there is none.
    pub text: Arc<str>,
}

/// A user message for a run, with the inputs behind it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Prompt {
    /// One input's text, verbatim, or the numbered texts of a merged turn.
    pub text: Arc<str>,
    /// The inputs, whole. There is at least one, and all are compatible.
    pub inputs: Vec<Arc<Input>>,
}

impl Prompt {
    pub(crate) fn of(input: Arc<Input>) -> Self {
        Self { text: input.text.clone(), inputs: vec![input] }
    }

    /// The files that came with the inputs.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.inputs.iter().flat_map(|input| &input.attachments)
    }

    /// Whether the text is a plain yes, as an approval needs: `yes`, `y`, `ok`, `approve` or `allow`.
    pub fn is_yes(&self) -> bool {
        super::text::yes_or_no(&self.text) == Some(true)
    }

    /// The prompt as it stands in the transcript.
    pub fn message(&self) -> Message {
        let only = self.inputs.first().filter(|_| self.inputs.len() == 1);
        Message::User {
            text: self.text.clone(),
            attachments: self.attachments().cloned().collect(),
            sender: only
                .filter(|input| input.origin == Origin::Person)
                .and_then(|input| input.caller.owner.sender.clone()),
            origin: only.map_or(Origin::Person, |input| input.origin),
            inputs: self.inputs.iter().map(|input| input.id.clone()).collect(),
        }
    }
}

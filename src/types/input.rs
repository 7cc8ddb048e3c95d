//! An inbound message: as its sender builds it, and as it is stored.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Caller, DropPolicy, InputId, LaneName, Mode, Permissions, QuestionId, QueueOptions, Route,
    TaskLink, TurnKind, names::named_enum, time::optional_duration,
};

named_enum! {
    /// Who or what wrote an input.
    #[derive(Default)]
    pub enum Origin as "origin" {
        /// A person.
        #[default]
        Person = "person",
        /// The host, reporting on other work. It steers, is outside the cap and is never dropped.
        Internal = "internal",
        /// A periodic turn. People go ahead of it.
        Heartbeat = "heartbeat",
        /// turnlane, summing up inputs that were past the cap.
        Summary = "summary",
        /// A background task, whose work it is. It gets a turn of its own and is outside the cap.
        Task = "task",
    }
}

impl Origin {
    /// Whether it asks for a turn that no person waits on, and so no person would resend.
    pub(crate) fn is_scheduled(self) -> bool {
        matches!(self, Self::Heartbeat | Self::Task)
    }
}

/// A file that came with an input.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    /// Its media type, such as `image/png`.
    pub media_type: String,
    /// Its file name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its content.
    #[serde(flatten)]
    pub source: AttachmentSource,
}

impl Attachment {
    pub(crate) fn size(&self) -> usize {
        let (AttachmentSource::Data(content) | AttachmentSource::Url(content)) = &self.source;
        content.len()
    }
}

/// Where an attachment's content is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum AttachmentSource {
    /// The bytes, in base64.
    Data(Arc<str>),
    /// A URL, which turnlane passes on and never fetches.
    Url(Arc<str>),
}

/// A message to submit. A `&str` or `String` converts into one.
///
/// ```
/// use turnlane::{Mode, NewInput, Route};
///
/// let input = NewInput::new("staging only")
///     .id("discord-8812")
///     .sender("alice")
///     .route(Route::new("discord", "ops"))
///     .mode(Mode::Followup);
/// ```
///
/// Its JSON form is the body of the HTTP message route.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[must_use]
pub struct NewInput {
    pub(crate) text: Arc<str>,
    pub(crate) kind: TurnKind,
    pub(crate) id: Option<InputId>,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) sender: Option<Arc<str>>,
    pub(crate) admin: bool,
    pub(crate) permissions: Option<Permissions>,
    pub(crate) route: Route,
    pub(crate) lane: Option<LaneName>,
    pub(crate) mode: Option<Mode>,
    #[serde(with = "optional_duration")]
    #[cfg_attr(feature = "server", schemars(with = "Option<crate::types::time::Written>"))]
    pub(crate) debounce: Option<Duration>,
    pub(crate) cap: Option<i64>,
    pub(crate) drop: Option<DropPolicy>,
    #[serde(with = "optional_duration")]
    #[cfg_attr(feature = "server", schemars(with = "Option<crate::types::time::Written>"))]
    pub(crate) timeout: Option<Duration>,
    pub(crate) context: Value,
    pub(crate) metadata: Value,
    pub(crate) literal: bool,
    pub(crate) answers: Option<QuestionId>,
    pub(crate) tracked: bool,
    // Only the host decides these two, so they are not part of the JSON form.
    #[serde(skip)]
    pub(crate) tenant: Option<Arc<str>>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

impl NewInput {
    /// A message from a person.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// An update from the host itself, such as the result of other work.
    pub fn internal(text: impl Into<Arc<str>>) -> Self {
        Self { origin: Origin::Internal, ..Self::new(text) }
    }

    /// A periodic turn, which waits behind people and runs in the `cron-nested` lane.
    pub fn heartbeat(text: impl Into<Arc<str>>) -> Self {
        Self { origin: Origin::Heartbeat, ..Self::new(text) }.lane("cron-nested")
    }

    /// Asks for a review, with `instructions` or else of the uncommitted changes.
    pub fn review(instructions: impl Into<Arc<str>>) -> Self {
        Self { kind: TurnKind::Review, ..Self::new(instructions) }
    }

    /// Asks the runtime to shorten the history that it keeps.
    pub fn compaction() -> Self {
        Self { kind: TurnKind::Compaction, ..Self::default() }
    }

    /// Sets the idempotency key: sending the same id and content again runs nothing.
    pub fn id(self, id: impl Into<InputId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Adds a file.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.attachments.push(attachment);
        self
    }

    /// Names the person who wrote it. A named sender is not an admin unless [`Self::admin`] says so.
    pub fn sender(self, sender: impl Into<Arc<str>>) -> Self {
        Self { sender: Some(sender.into()), ..self }
    }

    /// Makes the named sender an admin. The handle's own authority must be one.
    pub fn admin(self) -> Self {
        Self { admin: true, ..self }
    }

    /// Narrows the permissions that the input runs under.
    pub fn permissions<T: Into<String>>(self, names: impl IntoIterator<Item = T>) -> Self {
        Self { permissions: Some(names.into_iter().collect()), ..self }
    }

    /// Sets the conversation that the reply goes to.
    pub fn route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// Sets the lane that a run started by this input takes a slot in. The default is `main`.
    pub fn lane(self, lane: impl Into<LaneName>) -> Self {
        Self { lane: Some(lane.into()), ..self }
    }

    /// Sets whose share of a lane the input counts against, unless the handle's authority has a
    /// tenant. The default is its agent.
    pub fn tenant(self, tenant: impl Into<Arc<str>>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Sets this message's own mode.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Sets this message's own quiet window.
    pub fn debounce(self, window: Duration) -> Self {
        Self { debounce: Some(window), ..self }
    }

    /// Sets this message's own cap. It is for admins, or a sender who is alone in the session.
    pub fn cap(self, cap: u32) -> Self {
        Self { cap: Some(cap.into()), ..self }
    }

    /// Sets this message's own drop policy, under the same rule as [`Self::cap`].
    pub fn drop_policy(self, policy: DropPolicy) -> Self {
        Self { drop: Some(policy), ..self }
    }

    /// Sets how long a run that it starts may hold its slot, if that is less than
    /// `queue.run_timeout`. A run that it steers keeps its own limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets the host's data that a run depends on. Inputs share a run only if theirs are equal.
    /// It reaches the runtime, tools and channel, and never the model.
    pub fn context(self, context: Value) -> Self {
        Self { context, ..self }
    }

    /// Sets the host's data about this one message. Like the context, it never reaches the model.
    pub fn metadata(self, metadata: Value) -> Self {
        Self { metadata, ..self }
    }

    /// Treats the text as a prompt even if it looks like a chat command.
    pub fn literal(self) -> Self {
        Self { literal: true, ..self }
    }

    /// Records the turn in the task ledger, as a `cli` task.
    pub fn tracked(self) -> Self {
        Self { tracked: true, ..self }
    }

    /// Makes this the answer to one question. If that question has closed, it is rejected.
    pub fn answers(self, question: QuestionId) -> Self {
        Self { answers: Some(question), ..self }
    }
}

impl From<&str> for NewInput {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for NewInput {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// An accepted message. Its route and caller never change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Input {
    /// Its id within the session.
    pub id: InputId,
    /// What it says, without any command prefix.
    pub text: Arc<str>,
    /// What it asks for.
    #[serde(default, skip_serializing_if = "TurnKind::is_chat")]
    pub kind: TurnKind,
    /// What it said on arrival, if it has been edited since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_from: Option<Arc<str>>,
    /// The files that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// Who sent it, and the permissions that it runs under.
    pub caller: Caller,
    /// Where its reply goes.
    #[serde(default, skip_serializing_if = "Route::is_empty")]
    pub route: Route,
    /// Who or what wrote it.
    pub origin: Origin,
    /// The lane that a run started by it takes a slot in.
    pub lane: LaneName,
    /// Whose share of that lane it counts against.
    pub tenant: Arc<str>,
    /// Its own queue settings.
    #[serde(default, skip_serializing_if = "QueueOptions::is_empty")]
    pub options: QueueOptions,
    /// The host's data that a run depends on.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub context: Value,
    /// The host's data about this one message.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
    /// How long a run that it starts may hold its slot, in place of `queue.run_timeout`.
    #[serde(default, with = "optional_duration", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "server", schemars(with = "Option<crate::types::time::Written>"))]
    pub timeout: Option<Duration>,
    /// The background task that it has to do with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskLink>,
}

impl Input {
    /// An input that is compatible with this one and has its owner, lane and metadata, and no content.
    pub(crate) fn pattern(&self) -> Self {
        Self {
            text: "".into(),
            kind: TurnKind::Chat,
            edited_from: None,
            attachments: Vec::new(),
            options: QueueOptions::default(),
            timeout: None,
            task: None,
            ..self.clone()
        }
    }

    /// The person who wrote it, if the caller named one.
    pub fn sender(&self) -> Option<&str> {
        self.caller.owner.sender.as_deref()
    }

    /// Whether the two may share a run: equal routes, permissions, confinements, tenants and context.
    /// A review or a compaction shares its run with nothing.
    pub fn is_compatible(&self, other: &Self) -> bool {
        self.kind.is_chat()
            && other.kind.is_chat()
            && self.route == other.route
            && self.caller.permissions == other.caller.permissions
            && self.caller.confinement == other.caller.confinement
            && self.tenant == other.tenant
            && self.context == other.context
    }

    /// The bytes in memory of all that its sender can make large.
    pub(crate) fn size(&self) -> usize {
        let files: usize = self.attachments.iter().map(Attachment::size).sum();
        let json = heap_size(&self.context) + heap_size(&self.metadata);
        let text = self.text.len() + self.edited_from.as_deref().map_or(0, str::len);
        text + files + json + self.caller.permissions.excess_size()
    }

    /// Whether this is `stored` sent again. Permissions may have changed in between.
    pub(crate) fn repeats(&self, stored: &Self) -> bool {
        (self.text == stored.text || Some(&self.text) == stored.edited_from.as_ref())
            && self.kind == stored.kind
            && self.attachments == stored.attachments
            && self.caller.owner == stored.caller.owner
            && self.route == stored.route
            && self.origin == stored.origin
            && self.lane == stored.lane
            && self.tenant == stored.tenant
            && self.options == stored.options
            && self.context == stored.context
            && self.metadata == stored.metadata
    }
}

/// Parsed JSON can take a hundred times the bytes of its text.
fn heap_size(value: &Value) -> usize {
    const SLOT: usize = size_of::<Value>();
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.capacity() * SLOT + items.iter().map(heap_size).sum::<usize>(),
        // A map has room for three entries or more, and each holds a key and a hash too.
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| 2 * SLOT + key.len() + heap_size(value));
            4 * SLOT + entries.sum::<usize>()
        }
        _ => 0,
    }
}

//! Where an input came from, and so where its reply goes.

use serde::{Deserialize, Serialize};

use super::names::named_enum;

/// The conversation that an input arrived in. It is fixed on arrival.
///
/// Inputs that name no route share the empty one, which is the default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// The chat system, such as `discord`. Any name works.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub channel: String,
    /// Which of the host's accounts on that system received the input.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub account: String,
    /// The conversation: never the sender or the connection.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub peer: String,
    /// The thread within the conversation.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thread: String,
    /// Who can see the conversation.
    pub kind: RouteKind,
}

impl Route {
    /// A direct conversation with `peer` on `channel`.
    pub fn new(channel: impl Into<String>, peer: impl Into<String>) -> Self {
        Self { channel: channel.into(), peer: peer.into(), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

named_enum! {
    /// Who can see a conversation.
    #[derive(Default)]
    pub enum RouteKind as "route kind" {
        /// One person.
        #[default]
        Direct = "direct",
        /// A closed group.
        Group = "group",
        /// An open channel.
        Channel = "channel",
    }
}

//! The text that a run has streamed, and how much of it a client has been sent.
//!
//! Each event carries all the text so far. So that a long reply does not cost the square of its
//! length, the pause after an event grows with the text.

use std::time::Duration;

use tokio::time::Instant;

use super::events::{Assistant, Chat, Said, Voice};

pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// About 64 KB of text a second.
const PAUSE_PER_BYTE: Duration = Duration::from_micros(16);

#[derive(Default)]
pub(super) struct Speech {
    text: String,
    sent: usize,
    /// The client shows other text, which the next event replaces.
    replaces: bool,
    quiet_until: Option<Instant>,
}

impl Speech {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn is_sent(&self) -> bool {
        self.sent == self.text.len()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn push(&mut self, more: &str) {
        self.text.push_str(more);
    }

    /// Begins another message.
    pub fn restart(&mut self) {
        *self = Self { replaces: self.replaces || self.sent > 0, ..Self::default() };
    }

    /// Takes `whole` for the truth, whatever was streamed or missed.
    pub fn correct(&mut self, whole: &str) {
        if !whole.starts_with(&self.text[..self.sent]) {
            self.restart();
        }
        self.text.truncate(self.sent);
        self.text.push_str(&whole[self.sent..]);
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.quiet_until.is_none_or(|until| until <= now)
    }

    /// Sends what is new, as an `assistant` event and, unless it is to be left out, a `delta`.
    pub fn send(&mut self, voice: &mut Voice<'_>, with_delta: bool) {
        if self.is_sent() {
            return;
        }
        let (text, delta) = (&*self.text, &self.text[self.sent..]);
        voice.agent("assistant", Assistant { text, delta });
        if with_delta {
            let message = Some(Said::new(text));
            voice.chat(Chat::Delta { delta_text: delta, message, replace: self.replaces });
        }
        let pause = PAUSE_PER_BYTE.saturating_mul(text.len().try_into().unwrap_or(u32::MAX));
        self.quiet_until = Some(Instant::now() + pause.max(SHORTEST_PAUSE));
        (self.sent, self.replaces) = (text.len(), false);
    }
}

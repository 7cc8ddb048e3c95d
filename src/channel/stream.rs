//! Turns one run's deltas into previews or blocks.

use super::{Delivery, DeliveryKind, new_id};
use crate::config::Streaming;

/// The text that a run has streamed since its last finished message.
pub(super) struct Stream {
    /// Set with `partial` streaming.
    preview_id: Option<String>,
    text: String,
    /// How much of it the channel has taken as blocks.
    sent: usize,
    /// How much of it has been looked at for the end of a block.
    scanned: usize,
    in_code_fence: bool,
    /// Whether to look for blocks. After one fails, it and all the rest go with the stream's end.
    makes_blocks: bool,
    /// Whether a line has ended since the last look.
    has_new_line: bool,
}

impl Stream {
    pub fn new(mode: Streaming) -> Self {
        Self {
            preview_id: (mode == Streaming::Partial).then(|| new_id().to_string()),
            text: String::new(),
            sent: 0,
            scanned: 0,
            in_code_fence: false,
            makes_blocks: mode == Streaming::Block,
            has_new_line: false,
        }
    }

    pub fn push(&mut self, delta: &str) {
        self.text.push_str(delta);
        self.has_new_line |= delta.contains('\n');
    }

    /// The preview's id and text.
    pub fn preview(&self) -> Option<(&str, &str)> {
        Some((self.preview_id.as_deref()?, &self.text))
    }

    /// A block ends at a blank line that is not inside a code fence.
    pub fn next_block(&mut self) -> Option<Delivery> {
        if !self.makes_blocks || !self.has_new_line {
            return None;
        }
        for line in
            self.text[self.scanned..].split_inclusive('\n').filter(|line| line.ends_with('\n'))
        {
            self.scanned += line.len();
            self.in_code_fence ^= line.trim_start().starts_with("```");
            if line.trim().is_empty() && !self.in_code_fence {
                match part(&self.text[self.sent..self.scanned]) {
                    Some(block) => return Some(block),
                    None => self.sent = self.scanned,
                }
            }
        }
        self.has_new_line = false;
        None
    }

    /// Records what became of the block from [`Self::next_block`].
    pub fn settle_block(&mut self, was_taken: bool) {
        match was_taken {
            true => self.sent = self.scanned,
            false => self.makes_blocks = false,
        }
    }

    /// Ends the stream with no reply, so that what it showed stays as it is.
    pub fn finish(self) -> Option<Delivery> {
        match self.preview_id {
            None => part(&self.text[self.sent..]),
            finalises => {
                Some(Delivery { finalises, ..Delivery::new(self.text, DeliveryKind::Part) })
            }
        }
    }

    /// Makes the whole of what the run said into the end of this stream.
    pub fn finish_with(&self, said: &mut Delivery) {
        said.finalises.clone_from(&self.preview_id);
        if self.sent > 0
            && let Some(rest) = said.text.strip_prefix(self.text[..self.sent].trim_end())
        {
            said.text = trim_blank_lines(rest).into();
        }
    }
}

fn part(text: &str) -> Option<Delivery> {
    let text = trim_blank_lines(text);
    (!text.is_empty()).then(|| Delivery::new(text, DeliveryKind::Part))
}

fn trim_blank_lines(text: &str) -> &str {
    text.trim_start_matches(['\r', '\n']).trim_end()
}

//! Turns one run's deltas into previews or blocks.

use std::sync::Arc;

use super::{Delivery, DeliveryKind};
use crate::{config::Streaming, types::Reply};

/// The text that a run has streamed since its last finished message.
pub(super) struct Stream {
    mode: Streaming,
    preview_id: String,
    text: String,
    /// How much of it has gone out as blocks.
    sent: usize,
    /// How much of it has been looked at for the end of a block.
    scanned: usize,
    in_code_fence: bool,
}

/// What new text calls for.
pub(super) enum Update<'a> {
    Preview { id: &'a str, text: &'a str },
    Blocks(Vec<Delivery>),
}

impl Stream {
    pub fn new(mode: Streaming) -> Self {
        let preview_id = uuid::Uuid::new_v4().to_string();
        Self { mode, preview_id, text: String::new(), sent: 0, scanned: 0, in_code_fence: false }
    }

    pub fn push(&mut self, delta: &str) -> Update<'_> {
        self.text.push_str(delta);
        match self.mode {
            Streaming::Partial => Update::Preview { id: &self.preview_id, text: &self.text },
            _ if delta.contains('\n') => Update::Blocks(self.finished_blocks()),
            _ => Update::Blocks(Vec::new()),
        }
    }

    /// A block ends at a blank line that is not inside a code fence.
    fn finished_blocks(&mut self) -> Vec<Delivery> {
        let mut blocks = Vec::new();
        for line in
            self.text[self.scanned..].split_inclusive('\n').filter(|line| line.ends_with('\n'))
        {
            self.scanned += line.len();
            self.in_code_fence ^= line.trim_start().starts_with("```");
            if line.trim().is_empty() && !self.in_code_fence {
                blocks.extend(part(&self.text[self.sent..self.scanned]));
                self.sent = self.scanned;
            }
        }
        blocks
    }

    /// Ends the stream with no reply, so that what it showed stays as it is.
    pub fn finish(self) -> Option<Delivery> {
        match self.mode {
            Streaming::Partial => Some(Delivery {
                text: self.text.into(),
                finalises: Some(self.preview_id),
                kind: DeliveryKind::Part,
            }),
            _ => part(&self.text[self.sent..]),
        }
    }

    /// Ends the stream, if there is one, with the reply that it led to.
    pub fn finish_with(stream: Option<Self>, text: Arc<str>, reply: Option<Reply>) -> Delivery {
        let rest = stream
            .as_ref()
            .filter(|stream| stream.sent > 0)
            .and_then(|stream| text.strip_prefix(stream.text[..stream.sent].trim_end()));
        Delivery {
            text: rest.map_or_else(|| text.clone(), |rest| trim_blank_lines(rest).into()),
            finalises: stream
                .filter(|stream| stream.mode == Streaming::Partial)
                .map(|stream| stream.preview_id),
            kind: reply.map_or(DeliveryKind::Part, DeliveryKind::Reply),
        }
    }
}

fn part(text: &str) -> Option<Delivery> {
    let text = trim_blank_lines(text);
    (!text.is_empty()).then(|| Delivery {
        text: text.into(),
        finalises: None,
        kind: DeliveryKind::Part,
    })
}

fn trim_blank_lines(text: &str) -> &str {
    text.trim_start_matches(['\r', '\n']).trim_end()
}

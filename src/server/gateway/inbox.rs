//! Whole text messages from a client, under a size limit that grows once it has connected.

use actix_web::web::Bytes;
use actix_ws::{CloseCode, CloseReason, Item, Message, MessageStream, ProtocolError};

use super::outbox::Outbox;

/// The largest message from a client that has not yet shown a token.
const BEFORE_CONNECT: usize = 64 << 10;

/// Why a connection ends.
pub(super) enum Ending {
    /// The client has sent its close frame, or is gone.
    Left(Option<CloseCode>),
    Closed(CloseReason),
    /// The client does not read, so a close frame would never reach it.
    Stalled,
}

impl Ending {
    pub fn with(code: CloseCode, reason: impl Into<String>) -> Self {
        Self::Closed(CloseReason { code, description: Some(reason.into()) })
    }
}

pub(super) struct Inbox {
    frames: MessageStream,
    limit: usize,
    /// Joined as they come: actix-ws would keep each apart, at many times the size of a small one.
    fragments: Vec<u8>,
}

impl Inbox {
    pub fn new(frames: MessageStream) -> Self {
        Self { frames, limit: 0, fragments: Vec::new() }.limited_to(BEFORE_CONNECT)
    }

    pub fn limited_to(self, limit: usize) -> Self {
        Self { frames: self.frames.max_frame_size(limit), limit, ..self }
    }

    /// The next message. It reads nothing while `outbox` is full, and is cancel safe.
    pub async fn next(&mut self, outbox: &Outbox) -> Result<Bytes, Ending> {
        loop {
            outbox.room().await;
            tokio::task::coop::consume_budget().await;
            let frame = self.frames.recv().await.ok_or(Ending::Left(None))?;
            match frame.map_err(|error| self.refuse(&error))? {
                Message::Text(text) => return Ok(text.into_bytes()),
                Message::Continuation(Item::FirstText(part) | Item::Continue(part)) => {
                    self.join(&part)?;
                }
                Message::Continuation(Item::Last(part)) => {
                    self.join(&part)?;
                    return Ok(std::mem::take(&mut self.fragments).into());
                }
                Message::Binary(_) | Message::Continuation(Item::FirstBinary(_)) => {
                    return Err(Ending::with(CloseCode::Unsupported, "frames must be JSON text"));
                }
                Message::Ping(ping) => outbox.pong(&ping),
                Message::Pong(_) | Message::Nop => {}
                Message::Close(reason) => return Err(Ending::Left(reason.map(|it| it.code))),
            }
        }
    }

    /// Discards what comes before the client's close frame. A socket that was closed with bytes
    /// unread would be reset, and the client might never see why.
    pub async fn discard_rest(&mut self) {
        self.fragments = Vec::new();
        while let Some(Ok(_) | Err(ProtocolError::Overflow)) =
            self.frames.recv().await.filter(|frame| !matches!(frame, Ok(Message::Close(_))))
        {
            tokio::task::coop::consume_budget().await;
        }
    }

    fn join(&mut self, part: &[u8]) -> Result<(), Ending> {
        if self.fragments.len() + part.len() > self.limit {
            return Err(self.refuse(&ProtocolError::Overflow));
        }
        self.fragments.extend_from_slice(part);
        Ok(())
    }

    fn refuse(&self, error: &ProtocolError) -> Ending {
        match error {
            ProtocolError::Overflow => {
                Ending::with(CloseCode::Size, format!("a frame may have {} bytes", self.limit))
            }
            error => Ending::with(CloseCode::Protocol, error.to_string()),
        }
    }
}

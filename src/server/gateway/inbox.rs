//! Whole text messages from a client, under limits that change once it has connected.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use actix_web::{
    FromRequest, HttpRequest, dev,
    web::{Bytes, Payload},
};
use actix_ws::{CloseCode, CloseReason, Item, Message, MessageStream, ProtocolError};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{Sleep, sleep_until};

use super::outbox::Outbox;
use crate::server::{
    Api,
    upload::{FREE_BYTES, Upload},
};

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

/// How many bytes have arrived since the last whole frame. actix-ws does not say what it holds.
#[derive(Clone, Default)]
pub(super) struct Meter(Rc<Cell<usize>>);

impl Meter {
    pub async fn on(&self, request: &HttpRequest, body: Payload) -> actix_web::Result<Payload> {
        let arrived = self.0.clone();
        let counted = body.inspect_ok(move |bytes| arrived.set(arrived.get() + bytes.len()));
        let mut counted = dev::Payload::Stream { payload: counted.boxed_local() };
        Payload::from_request(request, &mut counted).await
    }
}

pub(super) struct Inbox {
    frames: MessageStream,
    limit: usize,
    /// Joined as they come: actix-ws would keep each apart, at many times the size of a small one.
    fragments: Vec<u8>,
    meter: Meter,
    /// Set once the client has connected. A stranger must not use up `limits.reading_bytes`.
    api: Option<Api>,
    /// A large message that is still arriving, with its deadline and the size that set that.
    upload: Option<(Upload, Pin<Box<Sleep>>, usize)>,
}

impl Inbox {
    pub fn new(frames: MessageStream, meter: Meter) -> Self {
        let (frames, limit) = (frames.max_frame_size(BEFORE_CONNECT), BEFORE_CONNECT);
        Self { frames, limit, fragments: Vec::new(), meter, api: None, upload: None }
    }

    pub fn connected(self, api: Api) -> Self {
        let limit = api.handle.config().limits.request_bytes;
        Self { frames: self.frames.max_frame_size(limit), limit, api: Some(api), ..self }
    }

    /// The next message. It reads nothing while `outbox` is full, and is cancel safe.
    pub async fn next(&mut self, outbox: &Outbox) -> Result<Bytes, Ending> {
        loop {
            outbox.room().await;
            tokio::task::coop::consume_budget().await;
            let whole = match poll_fn(|cx| self.poll_frame(cx)).await? {
                Message::Text(text) => Some(text.into_bytes()),
                Message::Continuation(Item::FirstText(part) | Item::Continue(part)) => {
                    self.join(&part).map(|()| None)?
                }
                Message::Continuation(Item::Last(part)) => {
                    self.join(&part).map(|()| Some(std::mem::take(&mut self.fragments).into()))?
                }
                Message::Binary(_) | Message::Continuation(Item::FirstBinary(_)) => {
                    return Err(Ending::with(CloseCode::Unsupported, "frames must be JSON text"));
                }
                Message::Ping(ping) => {
                    outbox.pong(&ping);
                    None
                }
                Message::Pong(_) | Message::Nop => None,
                Message::Close(reason) => return Err(Ending::Left(reason.map(|it| it.code))),
            };
            self.upload.take_if(|_| self.fragments.is_empty());
            if let Some(whole) = whole {
                return Ok(whole);
            }
        }
    }

    /// Discards what comes before the client's close frame. A socket that was closed with bytes
    /// unread would be reset, and the client might never see why.
    pub async fn discard_rest(mut self) {
        self.fragments = Vec::new();
        self.frames = self.frames.max_frame_size(BEFORE_CONNECT);
        while let Some(Ok(_) | Err(ProtocolError::Overflow)) =
            self.frames.recv().await.filter(|frame| !matches!(frame, Ok(Message::Close(_))))
        {
            tokio::task::coop::consume_budget().await;
        }
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message, Ending>> {
        if let Poll::Ready(frame) = self.frames.poll_next_unpin(cx) {
            self.meter.0.set(0);
            let frame = frame.ok_or(Ending::Left(None))?;
            return Poll::Ready(frame.map_err(|error| self.refuse(&error)));
        }
        let held = self.fragments.len() + self.meter.0.get();
        let Some(api) = self.api.as_ref().filter(|_| held > FREE_BYTES) else {
            return Poll::Pending;
        };
        let limits = api.handle.config().limits;
        let (upload, deadline, size) = self.upload.get_or_insert_with(|| {
            let upload = Upload::begin(api);
            let deadline = Box::pin(sleep_until(upload.deadline(&limits)));
            (upload, deadline, 0)
        });
        if held > std::mem::replace(size, held) {
            let grown = upload.grow_to(held, &limits);
            grown.map_err(|error| Ending::with(CloseCode::Again, error.to_string()))?;
            deadline.as_mut().reset(upload.deadline(&limits));
        }
        let late = |()| Err(Ending::with(CloseCode::Policy, "a frame came too slowly"));
        deadline.as_mut().poll(cx).map(late)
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

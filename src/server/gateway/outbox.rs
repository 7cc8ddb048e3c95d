//! The frames that wait for a client to read them.
//!
//! The socket pulls from here a little at a time, so what a slow client has not read is counted
//! here and can be freed here. Past `limits.client_buffer_bytes` the connection makes no more
//! frames, which loses none, since it can catch up from the store.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    io,
    pin::Pin,
    rc::Rc,
    time::Duration,
};

use actix_web::{
    body::{BodyStream, BoxBody, MessageBody},
    web::Bytes,
};
use actix_ws::{CloseReason, Session};
use futures_util::stream;
use serde::Serialize;
use tokio::{sync::Notify, task::coop};

use crate::config::Limits;

/// The socket is given this much at a time.
const CHUNK: usize = 32 << 10;

/// actix-ws holds this many frames, and nothing takes them while a batch is being given to it.
const BATCH: usize = 32;

/// Counted for each frame beside its bytes, so that empty ones are bounded too.
const OVERHEAD: usize = 64;

/// One large frame can take a healthy client past the limit, so it has this long to read some.
const AT_THE_LIMIT: Duration = Duration::from_secs(5);

enum Frame {
    Text(String),
    Pong(Bytes),
    Close(Option<CloseReason>),
}

impl Frame {
    fn size(&self) -> usize {
        OVERHEAD
            + match self {
                Self::Text(text) => text.len(),
                Self::Pong(bytes) => bytes.len(),
                Self::Close(_) => 0,
            }
    }
}

#[derive(Default)]
struct Backlog {
    frames: VecDeque<Frame>,
    bytes: usize,
    /// What is left of the last batch, encoded.
    encoded: Bytes,
    is_closing: bool,
    has_ended: bool,
}

pub(super) struct Outbox {
    backlog: RefCell<Backlog>,
    limit: usize,
    patience: Duration,
    chunks_taken: Cell<u64>,
    filled: Notify,
    /// The backlog has gone over or under the limit, or has changed during a close.
    changed: Notify,
}

impl Outbox {
    pub fn new(limits: &Limits) -> Rc<Self> {
        let (backlog, chunks_taken, filled, changed) = Default::default();
        let (limit, patience) = (limits.client_buffer_bytes, limits.client_timeout);
        Rc::new(Self { backlog, limit, patience, chunks_taken, filled, changed })
    }

    pub fn send(&self, frame: &impl Serialize) {
        match serde_json::to_string(frame) {
            Ok(text) => self.push(Frame::Text(text)),
            Err(error) => tracing::error!(%error, "a gateway frame could not be written"),
        }
    }

    pub fn pong(&self, ping: &[u8]) {
        self.push(Frame::Pong(Bytes::copy_from_slice(ping)));
    }

    /// Sends the last frame, and says whether the socket took everything in time.
    pub async fn close(&self, reason: Option<CloseReason>) -> bool {
        self.backlog.borrow_mut().is_closing = true;
        self.push(Frame::Close(reason));
        tokio::time::timeout(self.patience, self.until(|| self.size() == 0)).await.is_ok()
    }

    /// Frees what was not sent, and ends the response.
    pub fn end(&self) {
        self.backlog.replace(Backlog { has_ended: true, ..Backlog::default() });
        self.filled.notify_one();
    }

    /// Waits until more frames may be made.
    pub async fn room(&self) {
        self.until(|| !self.is_full()).await;
    }

    /// Waits until the client is at the limit and has stopped reading.
    pub async fn stalled(&self) {
        loop {
            self.until(|| self.is_full()).await;
            let before = self.chunks_taken.get();
            tokio::time::sleep(self.patience.min(AT_THE_LIMIT)).await;
            if self.chunks_taken.get() == before {
                return;
            }
        }
    }

    /// The response's body. What goes into `session` comes out of `encoder` as bytes.
    pub fn body(self: &Rc<Self>, session: Session, encoder: BoxBody) -> impl MessageBody + use<> {
        let parts = (self.clone(), session, encoder);
        BodyStream::new(stream::unfold(parts, async |(outbox, mut session, mut encoder)| {
            loop {
                if outbox.backlog.borrow().has_ended {
                    return None;
                } else if let Some(chunk) = outbox.take_chunk() {
                    return Some((Ok::<_, io::Error>(chunk), (outbox, session, encoder)));
                } else if outbox.size() == 0 {
                    outbox.filled.notified().await;
                } else {
                    // A batch that yielded halfway would stay behind in the encoder.
                    coop::unconstrained(outbox.encode(&mut session, &mut encoder)).await?;
                }
            }
        }))
    }

    async fn encode(&self, session: &mut Session, encoder: &mut BoxBody) -> Option<()> {
        let mut size = 0;
        for _ in 0..BATCH {
            let next = (size < CHUNK).then(|| self.backlog.borrow_mut().frames.pop_front());
            let Some(frame) = next.flatten() else { break };
            size += frame.size();
            let given = match frame {
                Frame::Text(text) => session.text(text).await,
                Frame::Pong(bytes) => session.pong(&bytes).await,
                Frame::Close(reason) => session.clone().close(reason).await,
            };
            given.ok()?;
        }
        let encoded = poll_fn(|cx| Pin::new(&mut *encoder).poll_next(cx)).await?.ok()?;
        self.change(|backlog| (backlog.encoded, backlog.bytes) = (encoded, backlog.bytes - size));
        Some(())
    }

    fn take_chunk(&self) -> Option<Bytes> {
        let length = self.backlog.borrow().encoded.len();
        (length > 0).then(|| {
            self.chunks_taken.set(self.chunks_taken.get() + 1);
            self.change(|backlog| {
                if length > CHUNK {
                    return backlog.encoded.split_to(CHUNK);
                }
                // A burst must not leave an idle connection with a large queue.
                if backlog.frames.is_empty() {
                    backlog.frames.shrink_to(BATCH);
                }
                std::mem::take(&mut backlog.encoded)
            })
        })
    }

    fn push(&self, frame: Frame) {
        self.change(|backlog| {
            backlog.bytes += frame.size();
            backlog.frames.push_back(frame);
        });
        self.filled.notify_one();
    }

    fn change<T>(&self, change: impl FnOnce(&mut Backlog) -> T) -> T {
        let was_full = self.is_full();
        let result = change(&mut self.backlog.borrow_mut());
        if was_full != self.is_full() || self.backlog.borrow().is_closing {
            self.changed.notify_waiters();
        }
        result
    }

    fn size(&self) -> usize {
        let backlog = self.backlog.borrow();
        backlog.bytes + backlog.encoded.len()
    }

    fn is_full(&self) -> bool {
        self.size() > self.limit
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }
}

//! The frames that wait for a client to read them.
//!
//! The socket pulls from here a little at a time, so what a slow client has not read is counted
//! here and can be freed here. Past `limits.client_buffer_bytes` the connection makes no more
//! frames, which loses no outcome, since it can catch up from the store.

use std::{
    cell::RefCell,
    collections::VecDeque,
    convert::Infallible,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use actix_http::ws::{CloseReason, OpCode, Parser};
use actix_web::{
    body::{BodySize, MessageBody},
    web::{Bytes, BytesMut},
};
use serde::Serialize;
use tokio::{sync::Notify, time::timeout};

use crate::config::Limits;

/// The socket is given this much at a time.
const CHUNK: usize = 32 << 10;

/// Most frames fit in this, and are written with one allocation.
const USUAL_FRAME: usize = 512;

/// One large frame can take a healthy client past the limit, so it has this long to read some.
const AT_THE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Backlog {
    /// Encoded frames, oldest first. Only the last buffer can be smaller than a chunk.
    buffers: VecDeque<BytesMut>,
    bytes: usize,
    taken: u64,
    socket: Option<Waker>,
    is_closing: bool,
    has_ended: bool,
}

pub(super) struct Outbox {
    backlog: RefCell<Backlog>,
    limit: usize,
    patience: Duration,
    /// The backlog has gone over or under the limit, or has changed during a close.
    changed: Notify,
}

impl Outbox {
    pub fn new(limits: &Limits) -> Rc<Self> {
        let (limit, patience) = (limits.client_buffer_bytes, limits.client_timeout);
        Rc::new(Self { backlog: RefCell::default(), limit, patience, changed: Notify::new() })
    }

    pub fn send(&self, frame: &impl Serialize) {
        let mut json = Vec::with_capacity(USUAL_FRAME);
        match serde_json::to_writer(&mut json, frame) {
            Ok(()) => self.write(|to| Parser::write_message(to, json, OpCode::Text, true, false)),
            Err(error) => tracing::error!(%error, "a gateway frame could not be written"),
        }
    }

    pub fn pong(&self, ping: &[u8]) {
        self.write(|to| Parser::write_message(to, ping, OpCode::Pong, true, false));
    }

    /// Sends the last frame, and waits a while for the socket to take everything.
    pub async fn close(&self, reason: Option<CloseReason>) {
        self.write(|to| Parser::write_close(to, reason, false));
        self.backlog.borrow_mut().is_closing = true;
        _ = timeout(self.patience, self.until(|backlog| backlog.bytes == 0)).await;
    }

    /// Frees what was not sent, and ends the response.
    pub fn end(&self) {
        let ended = Backlog { has_ended: true, ..Backlog::default() };
        self.backlog.replace(ended).socket.into_iter().for_each(Waker::wake);
        self.changed.notify_waiters();
    }

    /// Waits until more frames may be made.
    pub async fn room(&self) {
        self.until(|backlog| backlog.bytes <= self.limit).await;
    }

    /// Waits until the socket is gone, or the client is at the limit and has stopped reading.
    pub async fn abandoned(&self) {
        loop {
            self.until(|backlog| backlog.has_ended || backlog.bytes > self.limit).await;
            if self.backlog.borrow().has_ended {
                return;
            }
            let before = self.backlog.borrow().taken;
            let relief = Box::pin(timeout(self.patience.min(AT_THE_LIMIT), self.room()));
            if relief.await.is_err() && self.backlog.borrow().taken == before {
                return tracing::warn!("a gateway client that stopped reading was cut off");
            }
        }
    }

    fn write(&self, encode: impl FnOnce(&mut BytesMut)) {
        self.change(|backlog| {
            let last = backlog.buffers.pop_back_if(|last| last.len() < CHUNK);
            let mut last = last.unwrap_or_default();
            let before = last.len();
            encode(&mut last);
            backlog.bytes += last.len() - before;
            backlog.buffers.push_back(last);
            backlog.socket.take().into_iter().for_each(Waker::wake);
        });
    }

    /// `None` once it has ended.
    fn change<T>(&self, change: impl FnOnce(&mut Backlog) -> T) -> Option<T> {
        let mut backlog = self.backlog.borrow_mut();
        let was_full = backlog.bytes > self.limit;
        let result = (!backlog.has_ended).then(|| change(&mut backlog));
        if was_full != (backlog.bytes > self.limit) || backlog.is_closing {
            self.changed.notify_waiters();
        }
        result
    }

    async fn until(&self, holds: impl Fn(&Backlog) -> bool) {
        while !holds(&self.backlog.borrow()) {
            self.changed.notified().await;
        }
    }
}

/// The socket's end of an outbox: the body of the response to the upgrade.
pub(super) struct Outlet(pub Rc<Outbox>);

impl MessageBody for Outlet {
    type Error = Infallible;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Infallible>>> {
        let take = |backlog: &mut Backlog| {
            let Some(mut chunk) = backlog.buffers.pop_front() else {
                backlog.socket = Some(cx.waker().clone());
                return Poll::Pending;
            };
            // What is put back is at least a chunk, so nothing is ever appended to it.
            if chunk.len() >= 2 * CHUNK {
                backlog.buffers.push_front(chunk.split_off(CHUNK));
            }
            backlog.bytes -= chunk.len();
            backlog.taken += 1;
            Poll::Ready(Some(Ok(chunk.freeze())))
        };
        self.0.change(take).unwrap_or(Poll::Ready(None))
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.0.end();
    }
}

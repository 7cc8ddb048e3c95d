//! Whole text messages from a client, under limits that change once it has connected.

use actix_http::ws::{CloseCode, CloseReason, Codec, Frame, Item, ProtocolError};
use actix_web::{
    dev::Payload,
    web::{Bytes, BytesMut},
};
use futures_util::StreamExt;
use tokio::{
    task::coop,
    time::{Instant, timeout_at},
};
use tokio_util::codec::Decoder;

use super::outbox::Outbox;
use crate::server::{
    Api,
    upload::{FREE_BYTES, Upload},
};

/// The largest message from a client that has not yet shown a token.
const BEFORE_CONNECT: usize = 64 << 10;

/// Each ping leaves a pong in the outbox, which a stranger must not be able to fill.
const PINGS_BEFORE_CONNECT: u8 = 64;

/// What the protocol allows for the reason in a close frame.
const REASON_BYTES: usize = 123;

/// Why a connection ends.
pub(super) enum Ending {
    /// The client has sent its close frame, which is to be echoed.
    Left(Option<CloseCode>),
    Closed(CloseReason),
    /// A close frame would never reach the client.
    Gone,
}

impl Ending {
    pub fn with(code: CloseCode, reason: impl AsRef<str>) -> Self {
        let reason = reason.as_ref();
        let reason = &reason[..reason.floor_char_boundary(REASON_BYTES)];
        Self::Closed(CloseReason { code, description: Some(reason.into()) })
    }
}

pub(super) struct Inbox {
    socket: Payload,
    codec: Codec,
    limit: usize,
    undecoded: BytesMut,
    fragments: Vec<u8>,
    early_pings: u8,
    /// Set once the client has connected. A stranger must not use up `limits.reading_bytes`.
    api: Option<Box<Api>>,
    /// A large message that is still arriving, and when more of it must have come.
    upload: Option<(Upload, Option<Instant>)>,
}

impl Inbox {
    pub fn new(socket: Payload) -> Self {
        let (undecoded, fragments, api, upload) = Default::default();
        let (codec, limit) = (Codec::new().max_size(BEFORE_CONNECT), BEFORE_CONNECT);
        Self { socket, codec, limit, undecoded, fragments, early_pings: 0, api, upload }
    }

    pub fn connected(&mut self, api: Box<Api>) {
        self.limit_to(api.handle.config().limits.request_bytes);
        self.api = Some(api);
    }

    /// The next message. It reads nothing while `outbox` is full, and is cancel safe.
    pub async fn next(&mut self, outbox: &Outbox) -> Result<Bytes, Ending> {
        loop {
            outbox.room().await;
            coop::consume_budget().await;
            let Some(frame) = self.decode().map_err(|error| self.refuse(&error))? else {
                self.read().await?;
                continue;
            };
            let whole = match frame {
                Frame::Text(text) => Some(text),
                Frame::Continuation(Item::FirstText(part) | Item::Continue(part)) => {
                    self.join(&part).map(|()| None)?
                }
                Frame::Continuation(Item::Last(part)) => {
                    self.join(&part).map(|()| Some(std::mem::take(&mut self.fragments).into()))?
                }
                Frame::Binary(_) | Frame::Continuation(Item::FirstBinary(_)) => {
                    return Err(Ending::with(CloseCode::Unsupported, "frames must be JSON text"));
                }
                Frame::Ping(_)
                    if self.api.is_none() && self.early_pings == PINGS_BEFORE_CONNECT =>
                {
                    return Err(Ending::with(CloseCode::Policy, "too many pings before `connect`"));
                }
                Frame::Ping(ping) => {
                    self.early_pings += u8::from(self.api.is_none());
                    outbox.pong(&ping);
                    None
                }
                Frame::Pong(_) => None,
                Frame::Close(reason) => return Err(Ending::Left(reason.map(|it| it.code))),
            };
            self.upload.take_if(|_| self.fragments.is_empty());
            match whole {
                Some(whole) if str::from_utf8(&whole).is_ok() => return Ok(whole),
                Some(_) => return Err(Ending::with(CloseCode::Invalid, "frames must be UTF-8")),
                None => {}
            }
        }
    }

    /// Discards what comes before the client's close frame. A socket that was closed with bytes
    /// unread would be reset, and the client might never see why.
    pub async fn discard_rest(&mut self) {
        (self.fragments, self.api, self.upload) = Default::default();
        self.limit_to(BEFORE_CONNECT);
        loop {
            coop::consume_budget().await;
            match self.decode() {
                Ok(None) if self.read().await.is_ok() => {}
                Ok(None | Some(Frame::Close(_))) => return,
                Ok(Some(_)) | Err(ProtocolError::Overflow) => {}
                Err(_) => return,
            }
        }
    }

    fn limit_to(&mut self, limit: usize) {
        (self.codec, self.limit) = (self.codec.clone().max_size(limit), limit);
    }

    fn decode(&mut self) -> Result<Option<Frame>, ProtocolError> {
        let frame = self.codec.decode(&mut self.undecoded);
        // An idle connection keeps no buffer.
        if self.undecoded.is_empty() {
            self.undecoded = BytesMut::new();
        }
        frame
    }

    /// Reads more of a message that is incomplete.
    async fn read(&mut self) -> Result<(), Ending> {
        let held = self.fragments.len() + self.undecoded.len();
        if let Some(api) = self.api.as_ref().filter(|_| held > FREE_BYTES) {
            let limits = api.handle.config().limits;
            let (upload, deadline) = self.upload.get_or_insert_with(|| (Upload::begin(api), None));
            let grown = upload.grow_to(held, &limits);
            grown.map_err(|error| Ending::with(CloseCode::Again, error.to_string()))?;
            deadline.get_or_insert_with(|| upload.deadline(&limits));
        }
        let read = match self.upload.as_ref().and_then(|(_, deadline)| *deadline) {
            Some(deadline) => Box::pin(timeout_at(deadline, self.socket.next()))
                .await
                .map_err(|_| Ending::with(CloseCode::Policy, "a frame came too slowly"))?,
            None => self.socket.next().await,
        };
        self.undecoded.extend_from_slice(&read.and_then(Result::ok).ok_or(Ending::Gone)?);
        self.upload.iter_mut().for_each(|(_, deadline)| *deadline = None);
        Ok(())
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

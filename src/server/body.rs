//! Request bodies, and the parts of a request that several routes share.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use actix_web::{FromRequest, HttpMessage, HttpRequest, dev, http::header::ContentLength};
use futures_util::{StreamExt, future::LocalBoxFuture};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout_at};

use super::{Api, Failure};
use crate::{service::Handle, types::Error};

/// A value takes a hundred bytes or more in memory, and as few as two in a body.
const MAX_VALUES: usize = 32_768;
const MAX_DEPTH: usize = 100;
/// So much of a body is outside `limits.reading_bytes`, so that uploads never keep out a stop.
const FREE_BYTES: usize = 8 << 10;
/// A body must keep up this many bytes a second, or a trickle could hold its memory for ever.
const SLOWEST: f64 = 8192.0;

/// A JSON object within `limits.request_bytes`. No body at all reads as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Body<T> {
    type Error = Failure;
    type Future = LocalBoxFuture<'static, Result<Self, Failure>>;

    fn from_request(request: &HttpRequest, payload: &mut dev::Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        Box::pin(async move { parse(&read(&request, payload).await?.bytes).map(Self) })
    }
}

/// A body so far, with its share of `limits.reading_bytes`.
struct Reading<'a> {
    bytes: Vec<u8>,
    share: usize,
    total: &'a AtomicUsize,
}

impl Reading<'_> {
    /// Only what has arrived is counted, so a length that is merely declared takes nothing.
    fn push(&mut self, chunk: &[u8], limit: usize) -> Result<(), Error> {
        let more = (self.bytes.len() + chunk.len()).saturating_sub(FREE_BYTES) - self.share;
        self.share += more;
        let total = self.total.fetch_add(more, Relaxed) + more;
        // A body that is alone is limited by `limits.request_bytes` only.
        if more > 0 && total > limit.max(self.share) {
            return Err(Error::Overloaded { limit, setting: "limits.reading_bytes" });
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.share, Relaxed);
    }
}

async fn read(request: &HttpRequest, mut payload: dev::Payload) -> Result<Reading<'_>, Failure> {
    let api = Api::of(request);
    let limits = api.handle.config().limits;
    if request.get_header::<ContentLength>().is_some_and(|length| length.0 > limits.request_bytes) {
        return Err(Failure::too_large(limits.request_bytes));
    }
    let mut body = Reading { bytes: Vec::new(), share: 0, total: &api.reading };
    let began = Instant::now();
    loop {
        let earned = Duration::from_secs_f64(body.bytes.len() as f64 / SLOWEST);
        let deadline = Instant::now().min(began + earned) + limits.client_timeout;
        let next = timeout_at(deadline, payload.next()).await.map_err(|_| Failure::too_slow())?;
        let Some(chunk) = next.transpose().map_err(bad_body)? else { return Ok(body) };
        if body.bytes.len() + chunk.len() > limits.request_bytes {
            return Err(Failure::too_large(limits.request_bytes));
        }
        body.push(&chunk, limits.reading_bytes)?;
    }
}

/// Reads a JSON object, in memory that is bounded by its length.
pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    match bytes.trim_ascii_start().first() {
        None => serde_json::from_str("{}").map_err(bad_body),
        Some(b'{') => {
            check_shape(bytes)?;
            serde_json::from_slice(bytes).map_err(bad_body)
        }
        // serde would fill a struct from an array, by position.
        Some(_) => Err(bad_body("it must be a JSON object")),
    }
}

/// Counts values and depth before anything is built. Whether it is JSON is the parser's to say.
fn check_shape(bytes: &[u8]) -> Result<(), Failure> {
    let (mut values, mut depth, mut in_string) = (0, 0_usize, false);
    let mut bytes = bytes.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => continue,
            b'[' | b'{' => (values, depth) = (values + 1, depth + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => continue,
        }
        if depth > MAX_DEPTH {
            return Err(bad_body(format!("it is nested more than {MAX_DEPTH} deep")));
        } else if values > MAX_VALUES {
            return Err(bad_body(format!("it has more than {MAX_VALUES} values")));
        }
    }
    Ok(())
}

fn bad_body(cause: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("cannot read the body: {cause}"))
}

/// The body of a route that changes something and needs no more than to know for whom.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OnBehalf {
    /// The person that the request is made for. It then reaches only that person's work.
    pub sender: Option<String>,
}

impl OnBehalf {
    pub fn narrow(&self, handle: &Handle) -> Result<Handle, Error> {
        self.sender.as_deref().map_or_else(|| Ok(handle.clone()), |sender| handle.as_sender(sender))
    }
}

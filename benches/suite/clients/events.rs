//! A reader of `GET /v1/events`.

use std::net::SocketAddr;

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use sse_stream::{Sse, SseStream};
use turnlane::Event;

use crate::{measure::Result, site::TOKEN};

pub struct Events(BoxStream<'static, Result<Sse>>);

impl Events {
    /// Follows one session, from now or from just after the event `after`.
    pub async fn open(address: SocketAddr, session: &str, after: Option<u64>) -> Result<Self> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let mut request = client.get(format!("http://{address}/v1/events?session={session}"));
        if let Some(after) = after {
            request = request.header("last-event-id", after);
        }
        let response = request.bearer_auth(TOKEN).send().await?.error_for_status()?;
        Ok(Self(SseStream::from_bytes_stream(response.bytes_stream()).err_into().boxed()))
    }

    /// Fails if any were missed.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            match self.0.try_next().await?.ok_or("the events ended")? {
                Sse { event: Some(name), data, .. } => Err(format!("{name}: {data:?}"))?,
                Sse { data: Some(data), .. } => return Ok(serde_json::from_str(&data)?),
                Sse { .. } => {}
            }
        }
    }
}

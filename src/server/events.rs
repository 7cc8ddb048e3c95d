//! `GET /v1/events`, as server-sent events.

use std::{future::ready, time::Duration};

use actix_web::{
    HttpRequest, HttpResponse,
    http::header,
    web::{Bytes, Query},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    Failure,
    access::Admitted,
    follow::{News, follow},
};
use crate::types::Error;

/// A quiet stream gets a comment this often, so that both ends notice a dead connection.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Within {
    session: Option<String>,
}

pub(super) async fn stream(
    handle: Admitted,
    within: Query<Within>,
    request: HttpRequest,
) -> Result<HttpResponse, Failure> {
    let news = follow(&handle, within.session.as_deref(), last_event_id(&request)?)?;
    let frames = stream::unfold(Box::pin(news), |mut news| async {
        let frame = match tokio::time::timeout(KEEP_ALIVE, news.next()).await {
            Ok(next) => frame(next?),
            Err(_) => Ok(":\n\n".into()),
        };
        Some((frame, news))
    });
    let grant = handle.into_inner();
    let frames = frames.take_until(async move { grant.revoked().await });
    let greeting = stream::once(ready(Ok(": subscribed\n\n".into())));
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .streaming(greeting.chain(frames).map_ok(Bytes::from)))
}

fn last_event_id(request: &HttpRequest) -> Result<Option<u64>, Error> {
    let parse = |value: &header::HeaderValue| {
        let number = value.to_str().ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| Error::Invalid("Last-Event-ID must be an event's number".into()))
    };
    request.headers().get("last-event-id").map(parse).transpose()
}

/// Compact JSON has no line breaks, so it is always one `data` line.
fn frame(news: Result<News, Error>) -> serde_json::Result<String> {
    Ok(match news {
        Ok(News::Event(event)) => {
            let id = event.seq.map(|seq| format!("id: {seq}\n")).unwrap_or_default();
            format!("{id}data: {}\n\n", serde_json::to_string(&event)?)
        }
        Ok(News::Missed(count)) => {
            format!("event: missed\ndata: {}\n\n", json!({ "count": count }))
        }
        Ok(News::CaughtUp) => ": caught up\n\n".into(),
        Err(error) => format!("event: failure\ndata: {}\n\n", Failure::from(error).body()),
    })
}

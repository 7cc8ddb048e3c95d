//! `GET /v1/events`.

use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use sse_stream::{Sse, SseByteStream};

use crate::support::{Api, Site, answer};

pub struct Events(BoxStream<'static, Sse>);

impl Api {
    pub async fn events(&self, query: &str, after: Option<u64>) -> Events {
        let mut request = self.request(&format!("GET /v1/events{query}"));
        if let Some(seq) = after {
            request = request.header("Last-Event-ID", seq);
        }
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Events(SseByteStream::new(response.bytes_stream()).map(Result::unwrap).boxed())
    }
}

impl Events {
    /// A named frame's name is given as its `type`.
    pub async fn next(&mut self) -> Option<Value> {
        let frame = self.0.next().await?;
        let mut event: Value = serde_json::from_str(&frame.data.unwrap()).unwrap();
        assert_eq!(frame.id, event.get("seq").map(Value::to_string));
        match frame.event {
            Some(name) => event["type"] = name.into(),
            None => assert_eq!(crate::schema::validate_as("Event", &event), Ok(()), "{event}"),
        }
        Some(event)
    }

    /// The events up to and including the first that `is_last` accepts.
    pub async fn until(&mut self, is_last: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&is_last) {
            events.push(self.next().await.expect("the stream ended early"));
        }
        events
    }
}

fn answers(id: &str) -> impl Fn(&Value) -> bool {
    move |event| event["id"] == id && event["state"] == "answered"
}

fn numbers(events: &[Value]) -> Vec<u64> {
    events.iter().filter_map(|event| event["seq"].as_u64()).collect()
}

#[tokio::test]
async fn a_filtered_stream_has_one_sessions_events_and_deltas() {
    let site = Site::new();
    let server = site.serve().await;
    let mut events = server.events("?session=b", None).await;
    server.ask("a", json!({"text": "one"})).await;
    server.ask("b", json!({"text": "two\n\nlines"})).await;

    let heard = events.until(|event| event["type"] == "run.ended").await;
    assert!(heard.iter().all(|event| event["session"] == "agent:main:b"), "{heard:#?}");
    let deltas = heard.iter().filter(|event| event["type"] == "delta");
    let text: String = deltas.map(|delta| delta["text"].as_str().unwrap()).collect();
    assert_eq!(text, "echo: two\n\nlines");
}

#[tokio::test]
async fn a_client_catches_up_across_a_restart_and_carries_on_live() {
    let site = Site::new();
    let server = site.serve().await;
    let mut events = server.events("", None).await;
    server.ask("a", json!({"id": "seen", "text": "one"})).await;
    let seen = *numbers(&events.until(answers("seen")).await).last().unwrap();
    server.ask("b", json!({"id": "missed", "text": "two"})).await;
    server.kill().await;

    let server = site.serve().await;
    let mut events = server.events("", Some(seen)).await;
    server.ask("a", json!({"id": "live", "text": "three"})).await;
    let heard = events.until(answers("live")).await;
    assert!(heard.iter().any(answers("missed")));
    assert_eq!(numbers(&heard), Vec::from_iter((seen + 1..).take(numbers(&heard).len())));
}

#[tokio::test]
async fn a_client_that_falls_behind_is_told_and_loses_no_stored_event() {
    // One commit publishes several events at once, so a queue of one overflows.
    let site = Site::with("limits.subscriber_events = 1");
    let server = site.serve().await;
    let mut events = server.events("", None).await;
    for turn in 0..30 {
        server.ask("a", json!({"id": turn.to_string(), "text": "tools"})).await;
    }
    let heard = events.until(answers("29")).await;
    assert!(heard.iter().any(|event| event["type"] == "missed"));
    assert_eq!(numbers(&heard), Vec::from_iter((1..).take(numbers(&heard).len())));
}

#[tokio::test]
async fn a_number_from_another_store_does_not_silence_the_stream() {
    let site = Site::new();
    let server = site.serve().await;
    let mut events = server.events("", Some(u64::MAX)).await;
    server.ask("a", json!({"id": "live", "text": "one"})).await;
    assert_eq!(events.until(answers("live")).await[0]["seq"], 1);

    let request = server.request("GET /v1/events").header("Last-Event-ID", "soon");
    assert_eq!(answer(request).await.unwrap().0, 400);
}

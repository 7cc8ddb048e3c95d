//! Answers that arrive whole, in the forms that real servers give them.

use serde_json::{Value, json};
use turnlane::{EventKind, Message};

use super::{mock::*, start};
use crate::support::{answer, assert_mentions};

#[actix_rt::test]
async fn words_are_streamed_and_become_the_reply() {
    let body = [
        ": keep-alive\n\n".into(),
        delta(json!({"role": "assistant", "content": null})),
        delta(json!({"reasoning_content": "Let me think."})),
        words("안녕, "),
        words("world 🦀").replace('\n', "\r\n"),
        finish("stop"),
        event(json!({"choices": [], "usage": {"total_tokens": 9}})),
        DONE.into(),
    ];
    let (service, _) = start("", [stream(&body.concat())]).await;
    let mut events = service.subscribe();
    assert_eq!(answer(&service, "chat", "hello").await, "안녕, world 🦀");

    service.shutdown().await;
    let mut streamed = String::new();
    while let Some(event) = events.recv().await {
        if let EventKind::Delta { text, .. } = &event.unwrap().kind {
            streamed.push_str(text);
        }
    }
    assert_eq!(streamed, "안녕, world 🦀");
}

#[actix_rt::test]
async fn either_a_finish_reason_or_done_ends_an_answer() {
    let responses = [
        stream(&(words("whole") + &finish("stop"))),
        stream(&(words("whole") + DONE)).then_hang(),
        broken(&(words("whole") + &finish("stop"))),
        stream(&(words("whole") + &finish("length") + DONE)),
    ];
    let (service, mock) = start("", responses.clone()).await;
    for _ in &responses {
        assert_eq!(answer(&service, "chat", "hello").await, "whole");
    }
    assert_eq!(mock.requests().len(), responses.len());
}

#[actix_rt::test]
async fn calls_are_assembled_however_the_server_cuts_them() {
    let part = |index: Value, id: Value, name: Value, arguments: Value| {
        piece(json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}}))
    };
    let dialects = json!({
        "interleaved by index": [
            [1, "b", "look", ""], [0, "a", "look", null], [0, null, null, "{\"n\""],
            [1, null, null, "{\"n\":2}"], [0, "", "", ":1}"]
        ],
        "all at index 0": [[0, "a", "look", "{\"n\":1}"], [0, "b", "look", "{\"n\":2}"]],
        "no index": [
            [null, "a", "look", "{\"n\""], [null, null, null, ":1}"], [null, "b", "look", "{\"n\":2}"]
        ],
        "no index or id": [[null, "", "look", "{\"n\":1}"], [null, "", "look", "{\"n\":2}"]],
        "one id for all": [[0, "a", "look", "{\"n\":1}"], [1, "a", "look", "{\"n\":2}"]],
        "name and id repeated": [
            [0, "a", "look", "{\"n\""], [0, "a", "look", ":1}"], [0, "a", "look", ""],
            [1, "b", "look", "{\"n\":2}"]
        ],
        "name in pieces": [[0, "a", "lo", ""], [0, null, "ok", "{\"n\":1}"], [1, "b", "look", "{\"n\":2}"]],
        "arguments as objects": [[0, "a", "look", {"n": 1}], [1, "b", "look", {"n": 2}]],
    });
    for (dialect, pieces) in dialects.as_object().unwrap() {
        let pieces: Vec<[Value; 4]> = serde_json::from_value(pieces.clone()).unwrap();
        let pieces: String = pieces.into_iter().map(|[a, b, c, d]| part(a, b, c, d)).collect();
        let (service, mock) = start("", [calls(&pieces), says("done")]).await;
        assert_eq!(answer(&service, "chat", "look twice").await, "done", "{dialect}");

        let sent = mock.messages(1);
        let id = |n: usize| &sent[1]["tool_calls"][n]["id"];
        assert_ne!(id(0), id(1), "{dialect}");
        let results = [
            json!({"role": "tool", "tool_call_id": id(0), "content": r#"saw {"n":1}"#}),
            json!({"role": "tool", "tool_call_id": id(1), "content": r#"saw {"n":2}"#}),
        ];
        assert_eq!(sent.as_array().unwrap()[2..], results, "{dialect}");
    }
}

#[actix_rt::test]
async fn arguments_that_are_not_a_json_object_are_never_sent_back() {
    for written in [r#"{"n": "#, "[1]", ""] {
        let (service, mock) =
            start("", [calls(&call("look", written)), says("a"), says("b")]).await;
        answer(&service, "chat", "look").await;
        answer(&service, "chat", "and now?").await;
        for request in [1, 2] {
            assert_eq!(mock.messages(request)[1]["tool_calls"][0]["function"]["arguments"], "{}");
        }
        let transcript = service.transcript("chat").await;
        assert!(
            matches!(&transcript[1], Message::Assistant { calls, .. } if &*calls[0].arguments == written)
        );
        if written.starts_with('{') {
            assert_mentions(transcript[2].text(), &["not JSON"]);
        }
    }
}

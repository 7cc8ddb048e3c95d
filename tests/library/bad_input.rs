//! Input that must be refused with a typed error, and leave no trace.

use serde_json::{Value, json};
use turnlane::{Authority, NewInput, Route};

use crate::support::{Service, answer, assert_mentions, builder, echo};

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!([inner]))
}

#[actix_rt::test]
async fn bad_input_is_refused_and_changes_nothing() {
    let service = Service::start(builder("").runtime(echo())).await;
    answer(&service, "chat", NewInput::new("first").id("taken")).await;
    let snapshot = async || {
        let (status, events) = (service.status().await, service.events_after(None, 0).await);
        (status.unwrap(), events.unwrap(), service.transcript("chat").await)
    };
    let before = snapshot().await;

    let (hi, long) = (|| NewInput::new("hi"), "x".repeat(513));
    let large = json!("x".repeat(64 << 10));
    let cases = [
        ("chat", NewInput::new(""), "invalid", "the text is empty"),
        ("new", NewInput::new(" \r\n"), "invalid", "the text is empty"),
        ("chat", NewInput::new("x".repeat((1 << 20) + 1)), "too_large", "`limits.text_bytes`"),
        ("", hi(), "invalid", "session key is empty"),
        ("a\x1b[2J", hi(), "invalid", "control character"),
        ("agent:main", hi(), "invalid", "`agent:<agent>:<name>`"),
        ("agent:nobody:chat", hi(), "invalid", "unknown agent"),
        (&long, hi(), "too_large", "the session key"),
        ("chat", hi().id(""), "invalid", "the input id is empty"),
        ("chat", hi().id(&long), "too_large", "the input id"),
        ("chat", hi().id("taken"), "conflict", "taken"),
        ("chat", hi().lane(""), "invalid", "the lane is empty"),
        ("chat", hi().lane("background"), "invalid", "the budget's name"),
        ("chat", hi().sender("ann\nbo"), "invalid", "the sender"),
        ("chat", hi().route(Route::new("irc", &*long)), "too_large", "the route"),
        ("chat", hi().context(nested(65)), "invalid", "the context is nested"),
        ("chat", hi().context(large.clone()), "too_large", "the context"),
        ("chat", hi().metadata(large), "too_large", "the metadata"),
        ("chat", hi().permissions(["write", "deploy"]), "forbidden", "`deploy`"),
        ("chat", hi().sender("ann").admin(), "forbidden", "`admin`"),
    ];
    let bridge = service.with_authority(Authority::new("bridge", ["write"]));
    for (session, input, code, cause) in cases {
        let error = bridge.submit(session, input).await.expect_err(cause);
        assert_eq!(error.code(), code, "{error}");
        assert!(!error.to_string().contains(char::is_control));
        assert_mentions(error, &[cause]);
    }
    assert_eq!(snapshot().await, before);
}

#[actix_rt::test]
async fn input_at_the_limits_is_taken_and_reads_back() {
    let service = Service::start(builder("").runtime(echo())).await;
    let (name, text) = ("x".repeat(512), "🦀".repeat(1 << 18));
    answer(&service, &name, NewInput::new(&*text).id(&name).context(nested(64))).await;
    let stored = service.input(&name, &name).await.unwrap().input;
    assert!(*stored.text == text && stored.context == nested(64));
}

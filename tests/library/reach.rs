//! What a confined handle reaches, and what is held for a subscriber.

use futures_util::FutureExt;
use turnlane::{Authority, Confinement, Error, Handle, Paging, Subscription};

use crate::support::{Service, answer, builder, echo};

fn acme(handle: &Handle) -> Handle {
    let own = Confinement::new([], ["acme:"]).unwrap();
    handle.with_authority(Authority::new("acme", ["write"]).tenant("acme").confined(own))
}

/// The sessions of the events that are held, and how many were missed.
fn drain(events: &mut Subscription) -> (Vec<String>, u64) {
    let (mut sessions, mut missed) = (Vec::new(), 0);
    while let Some(next) = events.recv().now_or_never().flatten() {
        match next {
            Ok(event) => sessions.push(event.session.short().to_owned()),
            Err(gap) => missed += gap.count,
        }
    }
    (sessions, missed)
}

#[actix_rt::test]
async fn a_tool_that_acts_for_an_input_has_its_reach_and_tenant() {
    let service = Service::start(builder("").runtime(echo())).await;
    answer(&service, "globex:one", "hi").await;
    let sent = acme(&service).ask("acme:one", "hi").await.unwrap();
    let tool = service.on_behalf_of(&service.input("acme:one", sent.id).await.unwrap().input);

    assert!(matches!(tool.submit("globex:one", "hi").await, Err(Error::NotFound(_))));
    assert!(matches!(tool.run("globex:one", "main", async {}).await, Err(Error::NotFound(_))));
    assert_eq!(tool.sessions(Paging::default()).await.unwrap().items.len(), 1);
    let sent = tool.ask("acme:two", turnlane::NewInput::new("hi").tenant("globex")).await.unwrap();
    assert_eq!(&*tool.input("acme:two", sent.id).await.unwrap().input.tenant, "acme");
}

#[actix_rt::test]
async fn a_confined_subscriber_does_not_even_miss_what_is_outside() {
    let service = Service::start(builder("limits.subscriber_events = 1").runtime(echo())).await;
    let (mut confined, mut all) = (acme(&service).subscribe(), service.subscribe());
    answer(&service, "globex:one", "hi").await;
    assert_eq!(drain(&mut confined), (Vec::new(), 0));
    assert!(drain(&mut all).1 > 0);
    answer(&service, "acme:one", "hi").await;
    assert_eq!(drain(&mut confined).0, ["acme:one"]);
}

#[actix_rt::test]
async fn what_is_held_for_a_subscriber_is_limited_in_bytes() {
    let config = "limits.client_buffer_bytes = 250_000";
    let service = Service::start(builder(config).runtime(echo())).await;
    let mut events = service.subscribe();
    for session in ["a", "b", "c", "d", "e", "f"] {
        answer(&service, session, "x".repeat(100_000)).await;
    }
    let (held, missed) = drain(&mut events);
    assert!(missed > 0 && held.contains(&"f".into()) && !held.contains(&"c".into()), "{held:?}");
}

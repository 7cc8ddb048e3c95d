//! Reading a transcript, and how much of it a model sees.

use turnlane::{Error, Paging};

use crate::support::{Recite, Service, answer, builder, echo, tool};

#[actix_rt::test]
async fn history_is_paged_from_its_end_and_pages_hold_still() {
    let service = Service::start(builder("").runtime(echo())).await;
    for text in ["a", "b", "c", "d"] {
        answer(&service, "chat", text).await;
    }
    let (mut pages, mut paging) = (Vec::new(), Paging { cursor: None, limit: Some(3) });
    loop {
        let page = service.history("chat", paging).await.unwrap();
        pages.push(page.items.iter().map(|e| e.message.text()).collect::<Vec<_>>().join(", "));
        answer(&service, "chat", "meanwhile").await;
        paging.cursor = page.next;
        if page.next.is_none() {
            break;
        }
    }
    assert_eq!(pages, ["echo: c, d, echo: d", "b, echo: b, c", "a, echo: a"]);
    assert!(matches!(service.history("nobody", paging).await, Err(Error::NotFound(_))));
}

#[actix_rt::test]
async fn the_window_is_cut_between_turns() {
    let parts = builder("agents.main.history = 6").model(Recite).tool(tool("note"));
    let service = Service::start(parts).await;
    // A turn is two messages, or four with a call.
    assert_eq!(answer(&service, "chat", "call 1").await, "call 1|ok");
    assert_eq!(answer(&service, "chat", "b").await, "call 1|ok|b");
    assert_eq!(answer(&service, "chat", "c").await, "b|c");
    // This turn starts with both of those in view, and outgrows the older.
    assert_eq!(answer(&service, "chat", "call 2").await, "c|call 2|ok");
}

#[actix_rt::test]
async fn the_window_always_holds_the_whole_current_turn() {
    let parts = builder("agents.main.history = 1").model(Recite).tool(tool("note"));
    let service = Service::start(parts).await;
    answer(&service, "chat", "a").await;
    assert_eq!(answer(&service, "chat", "call").await, "call|ok");
}

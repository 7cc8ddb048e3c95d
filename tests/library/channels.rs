//! A channel that misbehaves costs nothing but its own deliveries.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::sync::mpsc;
use turnlane::{BoxError, Channel, Delivery, Destination, NewInput, Route, async_trait};

use crate::support::{Recite, Service, answer, builder, echo, soon};

/// Behaves as the conversation's name says, and reports what it delivers.
struct Moody {
    delivered: mpsc::UnboundedSender<String>,
    has_panicked: AtomicBool,
}

impl Moody {
    fn new() -> (Self, mpsc::UnboundedReceiver<String>) {
        let (delivered, deliveries) = mpsc::unbounded_channel();
        (Self { delivered, has_panicked: AtomicBool::new(false) }, deliveries)
    }

    async fn act(&self, to: &Destination) -> Result<(), BoxError> {
        match &*to.route().peer {
            "hangs" => std::future::pending().await,
            "panics" => panic!("the channel has a bug"),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Channel for Moody {
    async fn deliver(&self, to: &Destination, delivery: &Delivery) -> Result<(), BoxError> {
        self.act(to).await?;
        assert!(to.route().peer != "panics once" || self.has_panicked.swap(true, Relaxed));
        Ok(self.delivered.send(format!("{}: {}", to.route().peer, delivery.text))?)
    }

    async fn typing(&self, to: &Destination) -> Result<(), BoxError> {
        self.act(to).await
    }

    async fn preview(&self, to: &Destination, _: &str, _: &str) -> Result<(), BoxError> {
        self.act(to).await
    }
}

fn from(peer: &str, text: &str) -> NewInput {
    NewInput::new(text).route(Route::new("moody", peer))
}

#[actix_rt::test]
async fn a_channel_that_hangs_or_panics_holds_up_nothing_else() {
    let (channel, mut deliveries) = Moody::new();
    let config = "lanes.main = 1\nqueue = { stream = 'partial', abort_grace = 10 }";
    let service = Service::start(builder(config).model(Recite).channel("moody", channel)).await;
    assert_eq!(answer(&service, "chat", from("hangs", "a")).await, "a");
    assert_eq!(answer(&service, "chat", from("panics", "b")).await, "a|b");
    assert_eq!(answer(&service, "chat", from("hangs", "c")).await, "a|b|c");
    answer(&service, "chat", from("works", "d")).await;
    assert_eq!(soon(deliveries.recv()).await.unwrap(), "works: a|b|c|d");
    soon(service.shutdown()).await;
}

#[actix_rt::test]
async fn a_delivery_that_panicked_is_tried_again_and_keeps_its_place() {
    let (channel, mut deliveries) = Moody::new();
    let service = Service::start(builder("").runtime(echo()).channel("moody", channel)).await;
    answer(&service, "chat", from("panics once", "a")).await;
    answer(&service, "chat", from("panics once", "b")).await;
    assert_eq!(soon(deliveries.recv()).await.unwrap(), "panics once: echo: a");
    assert_eq!(soon(deliveries.recv()).await.unwrap(), "panics once: echo: b");
}

#[actix_rt::test]
async fn a_panic_in_the_default_debounce_does_not_reach_the_sender() {
    struct Faulty;

    #[async_trait]
    impl Channel for Faulty {
        async fn deliver(&self, _: &Destination, _: &Delivery) -> Result<(), BoxError> {
            Ok(())
        }

        fn default_debounce(&self) -> Option<Duration> {
            panic!("the channel has a bug")
        }
    }

    let service = Service::start(builder("").runtime(echo()).channel("moody", Faulty)).await;
    assert_eq!(answer(&service, "chat", from("works", "a")).await, "echo: a");
}

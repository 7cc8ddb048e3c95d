//! A connection with no socket, on the test's own thread, so that the test holds its clock.

use std::{future::poll_fn, pin::Pin, time::Duration};

use actix_web::{
    App,
    body::{BoxBody, MessageBody},
    dev::Payload,
    test::{self, TestRequest},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{self, Instant};
use tokio_tungstenite::tungstenite::protocol::frame::{
    Frame, FrameSocket,
    coding::{Data, OpCode},
};
use turnlane::{Authority, Handle, server::Api};

use super::{Mounted, connect_params, is_closing};
use crate::support::PATIENCE;

struct Wire {
    body: BoxBody,
    unread: Vec<Value>,
}

impl Wire {
    async fn connect(handle: &Handle) -> Self {
        let params = connect_params(json!({}));
        let connect = json!({"type": "req", "id": "1", "method": "connect", "params": params});
        let mut frame = Frame::message(connect.to_string(), OpCode::Data(Data::Text), true);
        frame.header_mut().mask = Some([0; 4]);
        let mut bytes = Vec::new();
        frame.format(&mut bytes).unwrap();

        let mut request = TestRequest::get()
            .insert_header(("Host", "127.0.0.1"))
            .insert_header(("Connection", "upgrade"))
            .insert_header(("Upgrade", "websocket"))
            .insert_header(("Sec-WebSocket-Version", "13"))
            .insert_header(("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="))
            .to_request();
        let payload = stream::iter([Ok(bytes.into())]).chain(stream::pending());
        *request.payload() = Payload::Stream { payload: payload.boxed_local() };
        let api = Api::new(handle.clone(), |_| Some(Authority::admin()));
        let app = test::init_service(App::new().service(api.scope(""))).await;
        let body = test::call_service(&app, request).await.into_body();
        let mut wire = Self { body, unread: Vec::new() };
        while wire.next().await["ok"] != true {}
        wire
    }

    async fn next(&mut self) -> Value {
        if self.unread.is_empty() {
            let chunk = poll_fn(|cx| Pin::new(&mut self.body).poll_next(cx));
            let chunk = time::timeout(2 * PATIENCE, chunk).await.expect("no frame came");
            let chunk = chunk.unwrap().unwrap();
            let mut frames = FrameSocket::new(&chunk[..]);
            while let Some(frame) = frames.read(None).unwrap() {
                self.unread.push(serde_json::from_slice(frame.payload()).unwrap());
            }
        }
        self.unread.remove(0)
    }
}

#[actix_web::test]
async fn an_idle_connection_gets_a_tick_every_thirty_seconds() {
    let service = Mounted::start("", async |_| Ok(String::new())).await;
    time::pause();
    let mut wire = Wire::connect(&service.handle).await;
    let mut last = Instant::now();
    for seq in 1..=3 {
        let tick = wire.next().await;
        assert_eq!(json!([tick["event"], tick["seq"]]), json!(["tick", seq]));
        assert!(tick["payload"]["ts"].is_u64());
        assert_eq!((last.elapsed() + Duration::from_millis(500)).as_secs(), 30);
        last = Instant::now();
    }
}

#[actix_web::test]
async fn tasks_are_restored_only_once_no_more_of_their_events_are_lost() {
    let config = "limits = { subscriber_events = 2, client_buffer_bytes = 1 }";
    let service = Mounted::start(config, async |_| Ok("done".into())).await;
    // A paused clock stands still while a thread is blocked, so the client is not cut off.
    time::pause();
    let (_running, ended) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || ended.recv_timeout(PATIENCE));
    let mut wire = Wire::connect(&service.handle).await;
    for key in ["a", "b", "c"] {
        service.handle.ask(key, "go").await.unwrap();
    }
    let mut closings = 0;
    loop {
        match wire.next().await {
            frame if frame["payload"]["action"] == "restored" => break,
            frame => closings += usize::from(is_closing(&frame)),
        }
    }
    assert_eq!(closings, 3);
}

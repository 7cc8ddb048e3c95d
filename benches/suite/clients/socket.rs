//! A client of the OpenClaw gateway protocol.

use std::net::SocketAddr;

use futures_util::{SinkExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use crate::{measure::Result, site::TOKEN};

pub struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    /// Succeeds once the gateway has said hello.
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let config = WebSocketConfig::default().max_frame_size(None).max_message_size(None);
        let url = format!("ws://{address}/");
        let mut socket = Self(client_async_with_config(url, stream, Some(config)).await?.0);
        let _challenge = socket.next().await?;
        let hello = json!({
            "minProtocol": 4,
            "maxProtocol": 4,
            "client": { "id": "cli", "version": "2026.9.6", "platform": "linux", "mode": "cli" },
            "role": "operator",
            "scopes": ["operator.read", "operator.write", "operator.admin"],
            "caps": ["tool-events"],
            "auth": { "token": TOKEN },
        });
        socket.call("connect", hello).await?;
        Ok(socket)
    }

    pub async fn send(&mut self, id: &str, method: &str, params: Value) -> Result {
        let request = json!({ "type": "req", "id": id, "method": method, "params": params });
        Ok(self.0.send(Message::text(request.to_string())).await?)
    }

    /// Sends `text` under a random id of its own. The request's id is the session's key.
    pub async fn say(&mut self, session: &str, text: &str) -> Result {
        let id = uuid::Uuid::new_v4();
        let params = json!({ "sessionKey": session, "message": text, "idempotencyKey": id });
        self.send(session, "chat.send", params).await
    }

    /// The next frame. A refusal or a failed run is an error.
    pub async fn next(&mut self) -> Result<Value> {
        loop {
            if let Message::Text(text) = self.0.try_next().await?.ok_or("the gateway hung up")? {
                let frame: Value = serde_json::from_str(&text)?;
                let has_failed = frame["ok"] == false || frame["payload"]["state"] == "error";
                return if has_failed { Err(text.as_str().into()) } else { Ok(frame) };
            }
        }
    }

    /// Returns the payload of the response, and skips the events before it.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(method, method, params).await?;
        loop {
            let mut frame = self.next().await?;
            if frame["id"] == method {
                return Ok(frame["payload"].take());
            }
        }
    }

    /// The session and the text of the reply that `frame` ends, if it ends one.
    pub fn reply(frame: &Value) -> Option<(&str, &str)> {
        let chat = Some(&frame["payload"]).filter(|chat| chat["state"] == "final")?;
        Some((chat["sessionKey"].as_str()?, chat["message"]["content"][0]["text"].as_str()?))
    }
}

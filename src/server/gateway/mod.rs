//! The OpenClaw gateway protocol, version 4, as a translation over the handle.
//! `docs/gateway.md` lists the methods and where they differ from OpenClaw's.
//!
//! A connection is one task. It answers requests ([`methods`]) and relays the service's events
//! ([`relay`]), and both put their frames in its [`outbox`].

mod agent;
mod chat;
mod connection;
mod events;
mod frame;
mod handshake;
mod history;
mod inbox;
mod methods;
mod outbox;
mod overview;
mod relay;
mod sent;
mod sessions;
mod speech;
mod tasks;

use actix_web::{HttpRequest, HttpResponse, web::Payload};

use self::{
    inbox::{Inbox, Meter},
    outbox::Outbox,
};
use super::{Api, Failure};

pub(super) async fn upgrade(request: HttpRequest, body: Payload) -> Result<HttpResponse, Failure> {
    let meter = Meter::default();
    let accepted = meter.on(&request, body).await.and_then(|body| actix_ws::handle(&request, body));
    let (response, session, frames) = accepted
        .map_err(|error| Failure::invalid(format!("this is not a WebSocket request: {error}")))?;
    let api = Api::of(&request).clone();
    let outbox = Outbox::new(&api.handle.config().limits);
    let response = response.map_body(|_, encoded| outbox.body(session, encoded));
    let on_request = api.admit(&request);
    actix_rt::spawn(connection::serve(api, on_request, Inbox::new(frames, meter), outbox));
    Ok(response.map_into_boxed_body())
}

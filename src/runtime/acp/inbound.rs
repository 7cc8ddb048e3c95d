//! Takes what an agent sends to the turn that it is for.

use std::{collections::HashMap, io, sync::Arc};

use agent_client_protocol::{
    Agent, Client, Error as AcpError, UntypedMessage, on_receive_notification, on_receive_request,
    v1::{
        ConnectionTo, Responder,
        schema::{PromptResponse, RequestPermissionRequest, SessionId, SessionUpdate},
    },
};
use futures_util::{SinkExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{RwLock, mpsc, oneshot};
use tokio_util::sync::PollSender;

use super::permission::Permission;
use crate::runtime::process::Lines;

/// Events held for one turn. Past it, the agent's output is not read.
const EVENTS_BUFFERED: usize = 64;

pub(super) enum Event {
    /// `None` for a kind of update that this version does not know.
    Update(Option<Box<SessionUpdate>>),
    Permission(Box<Permission>),
    Steered(Result<Value, AcpError>),
    Ended(Result<PromptResponse, AcpError>),
}

type ToTurn = mpsc::Sender<Event>;

pub(super) struct Inbound {
    /// The turns under way. `None` once the connection has ended.
    turns: Mutex<Option<HashMap<SessionId, ToTurn>>>,
    /// Held while a turn is behind. The library would read on, into a queue with no bound.
    reading: RwLock<()>,
}

impl Default for Inbound {
    fn default() -> Self {
        Self { turns: Mutex::new(Some(HashMap::new())), reading: RwLock::default() }
    }
}

impl Inbound {
    /// The session's events from now until [`Self::unsubscribe`]. They end with the connection.
    pub fn subscribe(&self, session: &SessionId) -> mpsc::Receiver<Event> {
        let (to, events) = mpsc::channel(EVENTS_BUFFERED);
        if let Some(turns) = &mut *self.turns.lock() {
            turns.insert(session.clone(), to);
        }
        events
    }

    pub fn unsubscribe(&self, session: &SessionId) {
        if let Some(turns) = &mut *self.turns.lock() {
            turns.remove(session);
        }
    }

    pub fn turn_of(&self, session: &SessionId) -> Option<ToTurn> {
        self.turns.lock().as_ref()?.get(session).cloned()
    }

    /// With no turn to take it, the event is dropped, which refuses a request for permission.
    pub async fn deliver(&self, turn: Option<ToTurn>, event: Event) {
        if let Some(turn) = turn {
            let _paused = self.reading.write().await;
            _ = turn.send(event).await;
        }
    }

    /// Runs the protocol over `lines` until they end.
    pub async fn listen(self: Arc<Self>, lines: Lines) -> Option<ConnectionTo<Agent>> {
        let (connected, agent) = oneshot::channel();
        tokio::spawn(async move {
            // The turns that this ends report it, in the words of the process.
            _ = self.clone().serve(lines, connected).await;
            self.turns.lock().take();
        });
        agent.await.ok()
    }

    async fn serve(
        self: Arc<Self>,
        Lines { to, from }: Lines,
        connected: oneshot::Sender<ConnectionTo<Agent>>,
    ) -> Result<(), AcpError> {
        let to = PollSender::new(to).sink_map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
        let from = stream::unfold((from, self.clone()), async |(mut from, inbound)| {
            drop(inbound.reading.read().await);
            loop {
                // Agents print banners and logs where they should not.
                let line = from.recv().await?;
                if line.trim_start().starts_with('{') {
                    return Some((Ok(line), (from, inbound)));
                }
            }
        });
        let (for_updates, for_requests) = (self.clone(), self);
        Client
            .v1()
            .on_receive_notification(
                async move |message: UntypedMessage, _| {
                    for_updates.notified(message).await;
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    let turn = for_requests.turn_of(&request.session_id);
                    let asked = Event::Permission(Permission::new(request, responder).into());
                    for_requests.deliver(turn, asked).await;
                    Ok(())
                },
                on_receive_request!(),
            )
            // An agent gets no files and no terminal from the service.
            .on_receive_request(
                async |_: UntypedMessage, responder: Responder, _| {
                    responder.respond_with_error(AcpError::method_not_found())
                },
                on_receive_request!(),
            )
            .connect_with(agent_client_protocol::Lines::new(to, from), async |agent| {
                _ = connected.send(agent.clone());
                agent.incoming_closed().await;
                Ok(())
            })
            .await
    }

    async fn notified(&self, message: UntypedMessage) {
        let params = message.params();
        if message.method() == "session/update"
            && let Ok(session) = SessionId::deserialize(&params["sessionId"])
        {
            let update = Box::deserialize(&params["update"]).ok();
            self.deliver(self.turn_of(&session), Event::Update(update)).await;
        }
    }
}

//! Steering through the `_session/steering` extension.
//!
//! The agent's `injected` says only that it holds the steer: an interrupt can still lose it. So a
//! steer is consumed once the agent has gone on to something new, or has finished its turn. If the
//! turn is cut off before that, it ends `uncertain`. One that the agent refuses is queued again.

use agent_client_protocol::{Error as AcpError, UntypedMessage};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::{Session, inbound::Event};
use crate::{runtime::Handover, types::Error};

/// After this many refusals in a turn, what waits is left for the next one.
const MOST_REFUSALS: usize = 3;

/// A turn's steering. Dropping it makes a batch that is with the agent `uncertain`.
#[derive(Default)]
pub(super) struct Steering {
    stage: Stage,
    batch: Option<Handover>,
    refusals: usize,
    /// The agent has made a turn of its own from a steer, although it was asked not to.
    pub has_strayed: bool,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Ready,
    Sent,
    Injected,
    /// The turn may not have begun yet, so the next try waits for a sign of it.
    Refused,
}

impl Steering {
    pub fn is_ready(&self) -> bool {
        self.stage == Stage::Ready && self.refusals < MOST_REFUSALS
    }

    pub fn awaits_answer(&self) -> bool {
        self.stage == Stage::Sent
    }

    pub fn is_injected(&self) -> bool {
        self.stage == Stage::Injected
    }

    pub fn send(&mut self, session: &Session, batch: Handover) {
        let params = json!({
            "sessionId": session.id,
            "prompt": session.connection.blocks(batch.prompts()),
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        });
        let request = UntypedMessage { method: "_session/steering".into(), params };
        (self.stage, self.batch) = (Stage::Sent, Some(batch));
        session.connection.send(&session.id, request, Event::Steered);
    }

    pub fn answered(&mut self, session: &Session, answer: Result<Value, AcpError>) {
        match answer.as_ref().map(|answer| answer["outcome"].as_str()) {
            Ok(Some("injected")) => self.stage = Stage::Injected,
            Ok(Some("startedNewTurn")) => {
                self.doubt();
                self.has_strayed = true;
            }
            Err(error) if session.connection.is_loss(error) => self.doubt(),
            Ok(Some("promptRequired" | "failed")) | Err(_) => {
                (self.stage, self.batch) = (Stage::Refused, None);
                self.refusals += 1;
            }
            Ok(_) => self.doubt(),
        }
    }

    pub fn agent_is_active(&mut self) {
        if self.stage == Stage::Refused {
            self.stage = Stage::Ready;
        }
    }

    /// Records an injected batch as consumed.
    pub async fn land(&mut self) -> Result<(), Error> {
        let Some(batch) = self.batch.take_if(|_| self.stage == Stage::Injected) else {
            return Ok(());
        };
        self.stage = Stage::Ready;
        batch.consumed().await
    }

    fn doubt(&mut self) {
        (self.stage, self.refusals) = (Stage::Refused, MOST_REFUSALS);
        // The first poll tells the session, which needs no one to wait for its answer.
        _ = self.batch.take().map(|batch| batch.uncertain().now_or_never());
    }
}

impl Drop for Steering {
    fn drop(&mut self) {
        self.doubt();
    }
}

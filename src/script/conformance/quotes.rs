//! Compares what the agent says that it heard with what its runtime consumed.
//!
//! The service can see only a runtime's claims. The marks in a reply show whether they are true.

use std::{collections::HashSet, sync::Arc};

use crate::{Event, EventKind, InputId, InputState, Reply, SessionKey};

pub(super) struct Sent {
    pub id: InputId,
    pub session: SessionKey,
    /// Its route or permissions differ from those of the run that it arrived during.
    pub is_stranger: bool,
}

/// The inputs that may have reached the agent.
#[derive(Default)]
pub(super) struct Quotes(HashSet<InputId>);

impl Quotes {
    /// With `is_whole`, a reply must quote all that it answers.
    pub fn check(
        &mut self,
        events: &[Arc<Event>],
        sent: &[Sent],
        is_whole: bool,
    ) -> Result<(), String> {
        for event in events {
            let EventKind::Input(status) = &event.kind else { continue };
            match (status.state, &status.reply) {
                (InputState::Consumed | InputState::Uncertain, _) => {
                    self.0.insert(status.id.clone());
                }
                (_, Some(reply)) => sent
                    .iter()
                    .try_for_each(|it| self.judge(&event.session, reply, it, is_whole))?,
                (InputState::Answered, None) if is_whole && status.answered_with.is_none() => {
                    return Err(unheard(&event.session, &status.id));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn judge(
        &self,
        session: &SessionKey,
        reply: &Reply,
        sent: &Sent,
        is_whole: bool,
    ) -> Result<(), String> {
        let (id, name, is_consumed) = (&sent.id, session.name(), self.0.contains(&sent.id));
        Err(match reply.text.matches(&format!("[{id}]")).count() {
            0 if is_whole && reply.inputs.contains(id) => unheard(session, id),
            0 => return Ok(()),
            _ if sent.session != *session => {
                format!("5: a run in `{name}` heard `{id}`, from `{}`", sent.session.name())
            }
            _ if !is_consumed && sent.is_stranger => {
                format!("5: a run in `{name}` heard `{id}`, which has another route or permissions")
            }
            _ if !is_consumed => {
                format!("2: a run in `{name}` heard `{id}` and did not consume it")
            }
            2.. if is_whole => format!("2: a run in `{name}` heard `{id}` twice"),
            _ => return Ok(()),
        })
    }
}

fn unheard(session: &SessionKey, id: &InputId) -> String {
    format!(
        "2: a run in `{}` consumed `{id}`, and its reply does not quote `[{id}]` (if the agent \
         cannot be made to repeat its messages, use `without_quotes`)",
        session.name()
    )
}

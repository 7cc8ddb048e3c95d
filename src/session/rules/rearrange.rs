//! Editing a waiting input, moving it to the front, and promoting it to a steer.

use std::sync::Arc;

use super::{Decision, Request, cancel::too_late, inbox::Entry};
use crate::{
    config::Limits,
    session::validate,
    types::{Caller, Error, Input, InputId, InputStatus, Mode, Origin},
};

pub(crate) enum Rearrangement {
    Edit(Arc<str>),
    MoveToFront,
    Promote,
}

pub(crate) struct Rearrange {
    pub id: InputId,
    pub by: Caller,
    pub change: Rearrangement,
}

impl Request for Rearrange {
    type Answer = InputStatus;

    fn decide(&self, decision: &mut Decision<'_>) -> Result<InputStatus, Error> {
        let Self { id, by, change } = self;
        let Some(at) = decision.find_waiting(id, by)? else {
            let (input, status) =
                decision.recall(id).ok_or_else(|| Error::no_input(decision.key, id))?;
            by.check_controls(&input.caller.owner, id)?;
            let is_folded = decision.state.find_folded(id).is_some();
            return Err(too_late(
                id,
                if is_folded { "in a summary" } else { status.state.as_str() },
            ));
        };
        let input = &decision.state.inbox[at].input;
        if input.origin != Origin::Person {
            return Err(Error::Invalid(format!("`{id}` is not a person's message")));
        }

        let mut entry = decision.state.inbox[at].clone();
        match change {
            Rearrangement::Edit(text) => edit(&mut entry, text, by, &decision.config.limits)?,
            Rearrangement::MoveToFront => entry.place = decision.state.place_in_front(),
            Rearrangement::Promote if entry.wants_to_steer() => {}
            Rearrangement::Promote => (entry.status.mode, entry.merges) = (Mode::Steer, false),
        }
        entry.announced = false;
        decision.store(&entry.input, &entry.status, entry.place);
        let status = entry.status.clone();
        decision.state.inbox.remove(at);
        decision.state.insert(entry);
        Ok(status)
    }

    fn complete(&self, status: &mut InputStatus, decision: &Decision<'_>) {
        decision.drafted(&self.id).into_iter().for_each(|drafted| *status = drafted.clone());
    }
}

fn edit(entry: &mut Entry, text: &Arc<str>, by: &Caller, limits: &Limits) -> Result<(), Error> {
    let input = &entry.input;
    validate::text(text, &input.attachments, limits)?;
    // The new words will run under the input's permissions, not the editor's.
    if !by.covers(&input.caller) {
        return Err(Error::Forbidden(format!(
            "editing `{}` takes the permissions that it was sent with",
            input.id
        )));
    }
    let edited_from = Some(input.edited_from.as_ref().unwrap_or(&input.text).clone());
    let edited = Input { text: text.clone(), edited_from, ..(**input).clone() };
    let hold = entry.hold.as_ref().map(|hold| hold.resized(edited.size(), limits)).transpose()?;
    (entry.input, entry.hold) = (Arc::new(edited), hold.map(Arc::new));
    Ok(())
}

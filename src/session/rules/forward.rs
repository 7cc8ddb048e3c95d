//! Questions that a background task asks, in the session of the person who can answer them.
//!
//! They outlast this session's runs, and are not stored: a restart ends the run that asked.

use std::sync::Arc;

use super::{
    Decision, Request,
    inbox::{OpenQuestion, Stage},
};
use crate::{
    store::Content,
    types::{Disposition, Error, EventKind, Input, InputState, Place, QuestionId, Receipt},
};

/// A task's question, from when it is forwarded until it is answered or recalled.
#[derive(Clone)]
pub(crate) struct Forwarded {
    pub open: OpenQuestion,
    /// The asking run's authority, on the requester's route.
    pub asker: Arc<Input>,
    pub is_shown: bool,
}

/// What the requester's session is told about a task's question.
pub(crate) enum Forward {
    Asked(Box<Forwarded>),
    Closed(QuestionId),
    /// What the task's session made of the answer at this place.
    Passed(Place, Box<Result<Receipt, Error>>),
}

impl Request for Forward {
    type Answer = ();

    fn decide(&self, decision: &mut Decision<'_>) -> Result<(), Error> {
        match self {
            Self::Asked(forwarded) => {
                let mut asker = (*forwarded.asker).clone();
                decision.state.profile.complete(&asker.caller.owner, &mut asker.route);
                let mut forwarded = (**forwarded).clone();
                forwarded.open.question.route = asker.route.clone().into();
                forwarded.asker = Arc::new(asker);
                decision.state.forwarded.push(forwarded);
            }
            Self::Closed(id) => decision.close_forwarded(*id),
            Self::Passed(place, receipt) => decision.passed(*place, receipt),
        }
        Ok(())
    }

    fn is_owed(&self) -> bool {
        true
    }
}

impl Decision<'_> {
    /// Shows a conversation one question at a time, so that a plain yes can only mean the last
    /// one that was shown.
    pub(super) fn show_forwarded(&mut self) {
        for at in 0..self.state.forwarded.len() {
            let (earlier, next) = (&self.state.forwarded[..at], &self.state.forwarded[at]);
            let asking = self.state.run.iter().filter(|run| !run.questions.is_empty());
            let mut ahead = asking.map(|run| &run.lead).chain(earlier.iter().map(|it| &it.asker));
            if next.is_shown || ahead.any(|other| other.route == next.asker.route) {
                continue;
            }
            let (asker, question) = (next.asker.clone(), next.open.question.clone());
            self.state.forwarded[at].is_shown = true;
            self.out.events.push(EventKind::Asked(question.clone()));
            self.post(&asker, Content::Question(question));
        }
    }

    pub(super) fn close_forwarded(&mut self, id: QuestionId) {
        let closed = self.state.forwarded.extract_if(.., |it| it.open.question.id == id);
        let shown = closed.filter(|it| it.is_shown);
        self.out.events.extend(shown.map(|_| EventKind::QuestionClosed { id }));
    }

    /// The reply goes to the task, so here an answer ends as soon as the task's session has it.
    fn passed(&mut self, place: Place, receipt: &Result<Receipt, Error>) {
        let inbox = &mut self.state.inbox;
        let at = inbox.iter().position(|it| (it.place, it.stage) == (place, Stage::Forwarding));
        let Some(entry) = at.map(|at| inbox.remove(at)) else { return };
        let why = match receipt {
            Ok(receipt) if receipt.disposition == Disposition::Answer => {
                return self.record(entry.status.moved_to(InputState::Answered, None));
            }
            Ok(receipt) => receipt.status.error.clone(),
            Err(Error::Fault(_)) => return self.discard(&entry, InputState::Uncertain),
            Err(error) => Some(error.to_string().into()),
        };
        let mut status = entry.status.moved_to(InputState::Rejected, None);
        status.error = why;
        self.report(&entry.input, status);
    }
}

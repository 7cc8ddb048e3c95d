//! What the chat says about receipts and events. It has no I/O.

use std::collections::HashMap;

use crate::cli::subagents::Subagents;
use crate::types::{
    AbortCause, Disposition, Event, EventKind, Health, InputId, InputState, InputStatus, Question,
    QuestionId, Receipt, RunId, SessionView, ToolStatus, text,
};

/// Something to show.
#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    /// More of the agent's words. They carry on from the last, unless a line came between.
    Words(String),
    /// The agent's words are over for now.
    Break,
    Line(Tone, String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Tone {
    /// What the person typed.
    Typed,
    Note,
    Question,
    Warning,
}

#[derive(Default)]
pub(super) struct Story {
    pieces: Vec<Piece>,
    /// This chat's inputs that have no outcome yet.
    open: HashMap<InputId, Sent>,
    /// The words shown since the model last began to speak.
    streamed: String,
    questions: HashMap<QuestionId, Question>,
    /// The last run whose failure was told. It fails all its inputs for the one reason.
    mourned: Option<RunId>,
    unanswered: usize,
    pub subagents: Subagents,
}

struct Sent {
    quote: String,
    /// The state that the person last heard of.
    state: InputState,
    run: Option<RunId>,
}

impl Story {
    /// What has been said since the last call.
    pub fn take(&mut self) -> Vec<Piece> {
        std::mem::take(&mut self.pieces)
    }

    pub fn awaits_outcomes(&self) -> bool {
        !self.open.is_empty()
    }

    /// How many of this chat's messages came to nothing, other than at its own wish.
    pub fn unanswered(&self) -> usize {
        self.unanswered
    }

    /// Gives up on a question of a run that has one of this chat's inputs, or `of_any_run`, and
    /// returns it.
    pub fn abandon_question(&mut self, of_any_run: bool) -> Option<Question> {
        let is_ours =
            |run: &RunId| of_any_run || self.open.values().any(|sent| sent.run == Some(*run));
        let question = self.questions.values().find(|open| is_ours(&open.run_id))?.clone();
        self.questions.retain(|_, open| open.run_id != question.run_id);
        self.warn("The input has ended, so nobody can answer that.");
        self.unanswered += 1;
        Some(question)
    }

    pub fn typed(&mut self, line: &str) {
        self.pieces.push(Piece::Line(Tone::Typed, line.into()));
    }

    pub fn note(&mut self, line: impl Into<String>) {
        self.pieces.push(Piece::Line(Tone::Note, line.into()));
    }

    pub fn ask(&mut self, line: impl Into<String>) {
        self.pieces.push(Piece::Line(Tone::Question, line.into()));
    }

    pub fn warn(&mut self, line: impl Into<String>) {
        self.pieces.push(Piece::Line(Tone::Warning, line.into()));
    }

    /// Tells what was already under way when the chat came in.
    pub fn join(&mut self, session: &SessionView) {
        if session.run_id.is_some() {
            self.note("A run is under way in this session.");
        }
        session.questions.iter().for_each(|question| self.question(question));
    }

    /// Tells what was done with a message on arrival.
    pub fn sent(&mut self, message: &str, receipt: anyhow::Result<Receipt>) {
        let Receipt { disposition, status, position, notices, .. } = match receipt {
            Ok(receipt) => receipt,
            Err(error) => {
                self.unanswered += 1;
                return self.warn(format!("not accepted: {error:#}"));
            }
        };
        match (disposition, &status.reply) {
            // A command's answer has its notices in it.
            (Disposition::Command, Some(reply)) => {
                return reply.text.lines().for_each(|line| self.note(line));
            }
            (Disposition::Steering, _) => self.note("steering: it enters the run at its next step"),
            (Disposition::Queued, _) => {
                let place = position.map(|place| format!(" at position {place}"));
                let why = status.reason.map(|reason| format!(": {}", reason.explain()));
                self.note(format!(
                    "queued{}{}",
                    place.unwrap_or_default(),
                    why.unwrap_or_default()
                ));
            }
            (Disposition::Answer, _) => {
                // A task's next question may have been shown already.
                self.questions.retain(|_, open| open.task_id.is_some());
                self.note("taken as the answer");
            }
            (Disposition::Rejected, _) => {}
            (other, _) => self.note(other.as_str()),
        }
        notices.into_iter().for_each(|notice| self.warn(notice));
        let quote = format!("\"{}\"", text::line(message, 40));
        let state = match disposition {
            Disposition::Answer => InputState::Consumed,
            _ => status.state,
        };
        self.open.insert(status.id.clone(), Sent { quote, state, run: status.run_id });
        if status.state.is_outcome() {
            self.input(&status);
        }
    }

    pub fn hear(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Input(status) => self.input(status),
            EventKind::Delta { text, .. } => {
                self.streamed.push_str(text);
                self.pieces.push(Piece::Words(text.to_string()));
            }
            // A start that is stored belongs to a call that was never launched.
            EventKind::ToolStarted { name, .. } if event.seq.is_none() => {
                self.end_words();
                self.note(format!("tool {name} started"));
            }
            EventKind::ToolEnded { name, status, .. } => {
                self.end_words();
                match status {
                    ToolStatus::Ok => self.note(format!("tool {name} finished")),
                    ToolStatus::Error => self.warn(format!("tool {name} failed")),
                    other => self.warn(format!("tool {name} {other}")),
                }
            }
            EventKind::Asked(question) => self.question(question),
            EventKind::QuestionClosed { id } if self.questions.remove(id).is_some() => {
                self.note("the question has closed");
            }
            EventKind::Task(task) => {
                self.subagents.hear(task).into_iter().for_each(|note| self.note(note))
            }
            EventKind::Delayed { lane, .. } => self.note(format!("waiting for a slot in `{lane}`")),
            EventKind::Watchdog { health: Health::Stalled, .. } => self.warn("the run is silent"),
            EventKind::RunEnded { .. } => self.end_words(),
            _ => {}
        }
    }

    fn question(&mut self, question: &Question) {
        if self.questions.insert(question.id, question.clone()).is_none() {
            let hint = if question.approval { " (yes/no)" } else { "" };
            self.ask(format!("{}{hint}", question.text));
        }
    }

    fn input(&mut self, status: &InputStatus) {
        if let Some(run) = status.run_id {
            self.run_answered(run, status);
        }
        // The copy that `steer-backlog` makes is this chat's too.
        if let Some(original) = status.linked_to.as_ref().and_then(|id| self.open.get(id))
            && status.state == InputState::Queued
        {
            let copy = Sent { quote: original.quote.clone(), state: status.state, run: None };
            self.open.entry(status.id.clone()).or_insert(copy);
        }
        let Some(Sent { quote, state, .. }) = self.open.remove(&status.id) else { return };
        match status.state {
            InputState::Consumed if state != InputState::Consumed => {
                self.note(format!("the agent has read {quote}"));
            }
            InputState::Cancelled => self.note(format!("{quote} was cancelled")),
            InputState::Summarized => self.note(format!("the agent has read a summary of {quote}")),
            InputState::Failed | InputState::Aborted if status.run_id.is_some() => {}
            _ => status.explain().into_iter().for_each(|why| self.warn(format!("{quote}: {why}"))),
        }
        if status.state.is_outcome() {
            self.unanswered += usize::from(came_to_nothing(status));
        } else {
            let sent = Sent { quote, state: status.state, run: status.run_id };
            self.open.insert(status.id.clone(), sent);
        }
    }

    /// Shows a run's reply, as far as streaming has not, or why there is none.
    fn run_answered(&mut self, run: RunId, status: &InputStatus) {
        if let Some(reply) = &status.reply {
            let rest = reply.text.strip_prefix(&self.streamed).unwrap_or_else(|| {
                self.pieces.push(Piece::Break);
                &reply.text
            });
            self.pieces.push(Piece::Words(rest.into()));
            self.end_words();
        } else if matches!(status.state, InputState::Failed | InputState::Aborted)
            && self.mourned.replace(run) != Some(run)
        {
            status.explain().into_iter().for_each(|why| self.warn(why));
        }
    }

    fn end_words(&mut self) {
        self.streamed.clear();
        self.pieces.push(Piece::Break);
    }
}

fn came_to_nothing(status: &InputStatus) -> bool {
    use InputState::{Aborted, Answered, Cancelled, Summarized, Superseded};
    match status.state {
        Answered | Cancelled | Summarized | Superseded => false,
        Aborted => !matches!(status.cause, Some(AbortCause::Cancelled | AbortCause::Interrupt)),
        _ => true,
    }
}

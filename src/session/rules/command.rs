//! The answers to chat commands, and the view of a session that they share with inspection.

use std::{fmt::Write, sync::Arc};

use super::{Arrival, Decision, Facts, Rules, inbox::State};
use crate::{
    channel::Signal,
    config::InForce,
    session::parse::Command,
    types::{
        InputState, InputStatus, Origin, Phase, QueueOptions, Reply, SessionKey, SessionView,
        Stopped,
    },
};

impl Decision<'_> {
    /// Carries out a command, and stores it as an input that its reply has answered.
    pub(super) fn command(
        &mut self,
        arrival: &Arrival,
        command: &Command,
        status: InputStatus,
    ) -> InputStatus {
        let input = &arrival.input;
        let mut text = match command {
            Command::Usage(usage) => usage.clone(),
            Command::Stop => stopped(&self.stop(&input.caller)),
            Command::Status => summary(&view(self.key, self.state, self.facts)),
            Command::ShowQueue => {
                let view = view(self.key, self.state, self.facts);
                format!("{}\n{}", settings(&self.settings_for(arrival)), summary(&view))
            }
            Command::SetQueue(options) => {
                self.set_overrides(arrival, options.or(self.state.profile.overrides))
            }
            Command::ResetQueue => self.set_overrides(arrival, QueueOptions::default()),
        };
        arrival.notices.iter().for_each(|notice| _ = write!(text, "\nNote: {notice}."));

        let reply =
            Reply { id: input.id.clone(), text: Arc::from(text), inputs: vec![input.id.clone()] };
        let status = InputStatus {
            reply: Some(reply.clone()),
            ..status.moved_to(InputState::Answered, None)
        };
        self.store(input, &status, 0);
        self.record(status.clone());
        self.signal(input, Signal::Command(reply));
        status
    }

    fn set_overrides(&mut self, arrival: &Arrival, overrides: QueueOptions) -> String {
        if let Err(refusal) = self.check_may_configure(&arrival.input.caller) {
            return format!("Nothing changed: {refusal}.");
        }
        self.join_company(&arrival.input);
        self.state.profile.overrides = overrides;
        self.state.profile.set_by_admin = arrival.input.caller.permissions.is_admin();
        self.save_profile();
        settings(&self.settings_for(arrival))
    }
}

impl Rules {
    /// The session as it was at its last commit. `None` until it has been loaded.
    pub fn view(&self) -> Option<SessionView> {
        (self.memory == super::Memory::Recovered).then(|| view(&self.key, &self.state, &self.facts))
    }
}

fn view(key: &SessionKey, state: &State, facts: &Facts) -> SessionView {
    let live = facts.live.as_ref();
    let phase = match &state.run {
        Some(_) if live.is_some_and(|live| live.stopping.is_some()) => Phase::Stopping,
        Some(_) => Phase::Running,
        None if facts.jobs.is_active() => Phase::Running,
        None if state.head().is_some() => Phase::Waiting,
        None => Phase::Idle,
    };
    let waiting = state.inbox.iter().flat_map(|entry| {
        let own = Some(&entry.status).filter(|_| entry.input.origin == Origin::Person);
        entry.folded.iter().map(|folded| &folded.status).chain(own).cloned()
    });
    let questions = state.run.iter().flat_map(|run| &run.questions);
    SessionView {
        key: key.clone(),
        phase,
        run_id: state.run.as_ref().map(|run| run.id),
        health: live.and_then(|live| live.health),
        waiting: waiting.collect(),
        questions: questions.map(|open| open.question.clone()).collect(),
        overrides: state.profile.overrides,
    }
}

fn settings(InForce { mode, debounce, cap, drop, .. }: &InForce) -> String {
    format!(
        "mode {} ({}), debounce {}ms ({}), cap {} ({}), drop {} ({})",
        mode.value,
        mode.source,
        debounce.value.as_millis(),
        debounce.source,
        cap.value,
        cap.source,
        drop.value,
        drop.source,
    )
}

/// Counts only: in a shared session, one person's text is not another's to see.
fn summary(view: &SessionView) -> String {
    let steering =
        view.waiting.iter().filter(|status| status.state == InputState::Steering).count();
    let mut text = format!(
        "The session is {}: {steering} steering, {} queued.",
        view.phase,
        view.waiting.len() - steering
    );
    if !view.questions.is_empty() {
        text.push_str(" The run waits for an answer.");
    }
    text
}

fn stopped(stopped: &Stopped) -> String {
    match (stopped.aborted, stopped.cancelled.len()) {
        (None, 0) => "There is nothing of yours to stop.".into(),
        (Some(_), 0) => "Stopping the run.".into(),
        (None, count) => format!("Cancelled {count} waiting."),
        (Some(_), count) => format!("Cancelled {count} waiting, and stopping the run."),
    }
}

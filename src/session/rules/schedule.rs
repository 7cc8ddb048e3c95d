//! Which waiting input goes next, when, and what the others are told meanwhile.

use std::time::Instant;

use super::{
    Decision,
    inbox::{Entry, Stage, State},
    slot::Slot,
};
use crate::types::{InputState, InputStatus, Steerability, Wait};

impl State {
    /// When the quiet window that the inbox waits for ends.
    pub(super) fn quiet_until(&self) -> Option<Instant> {
        Some(self.quiet?.ends(self.free_since?))
    }
}

impl Decision<'_> {
    /// The entry that should have a slot now.
    pub(super) fn next_turn(&mut self) -> Option<&Entry> {
        let is_free = self.state.run.is_none()
            && self.facts.draining.is_none()
            && !self.config.starts_no_runs;
        let head = self.state.head().filter(|_| is_free && !self.facts.jobs.go_first(self.state));
        let free_since = self.state.free_since.take();
        if self.state.inbox[head?].stage != Stage::Due {
            self.state.free_since = free_since.or(Some(self.now));
            if self.state.quiet_until().is_some_and(|end| self.now < end) {
                return None;
            }
            // One window serves all that waits, so it is not repeated between their turns.
            self.state.free_since = None;
            let waiting = self.state.inbox.iter_mut();
            waiting
                .filter(|e| matches!(e.stage, Stage::Fresh | Stage::Burst))
                .for_each(|e| e.stage = Stage::Due);
        }
        self.state.inbox.get(head?)
    }

    /// Works out whether each entry steers or waits, and why, and records what has changed.
    pub(super) fn refresh_statuses(&mut self) {
        let head = self.state.head();
        for index in 0..self.state.inbox.len() {
            let (state, reason) = self.standing(index, head);
            let entry = &mut self.state.inbox[index];
            let is_for_run = state == InputState::Steering && entry.stage != Stage::Forwarding;
            let run_id = self.state.run.as_ref().map(|run| run.id).filter(|_| is_for_run);
            let status = &mut entry.status;
            if entry.announced
                && (status.state, status.reason, status.run_id) == (state, reason, run_id)
            {
                continue;
            }
            *status = InputStatus { reason, ..status.moved_to(state, run_id) };
            entry.announced = true;
            if !entry.is_summary() {
                let status = entry.status.clone();
                self.record(status);
            }
        }
    }

    fn standing(&self, index: usize, head: Option<usize>) -> (InputState, Option<Wait>) {
        let entry = &self.state.inbox[index];
        let is_head = head == Some(index);
        let start_waits = match self.facts.slot {
            Slot::Waiting { why, .. } => Some(why),
            _ => None,
        };
        // The run that a steer would enter: the active one, or the one that waits for its slot.
        let target = match (&self.state.run, head.map(|head| &self.state.inbox[head])) {
            (Some(run), _) => Some((&run.lead, run.steerability)),
            (None, Some(head)) if start_waits.is_some() && !is_head => {
                Some((&head.input, head.steerability))
            }
            (None, _) => None,
        };
        let reason = match target {
            _ if entry.is_in_transit() => return (InputState::Steering, Some(Wait::Delivering)),
            _ if entry.stage == Stage::Dormant => Wait::NextTurn,
            Some(_) if self.state.run.is_some() && self.is_stopping() => {
                if is_head || entry.wants_to_steer() { Wait::Stopping } else { Wait::Busy }
            }
            Some((lead, steerability)) if entry.wants_to_steer() => match steerability {
                Steerability::Never => Wait::NotSteerable,
                _ if !entry.input.is_compatible(lead) => Wait::Incompatible,
                _ => return (InputState::Steering, None),
            },
            None if is_head && let Some(why) = start_waits => why,
            None if self.state.free_since.is_some() => Wait::QuietWindow,
            _ => Wait::Busy,
        };
        (InputState::Queued, Some(reason))
    }
}

//! The cap on waiting inputs, and what happens to those past it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Decision, compose,
    inbox::{Entry, Folded},
};
use crate::types::{
    Caller, DropPolicy, Input, InputId, InputState, InputStatus, Mode, Origin, Wait,
};

impl Decision<'_> {
    /// The entries that count towards the cap, with their indexes.
    fn under_cap(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let lead = self.state.lead().map(|lead| lead.place);
        let counts = move |entry: &Entry| entry.is_users() && Some(entry.place) != lead;
        self.state.inbox.iter().enumerate().filter(move |(_, entry)| counts(entry))
    }

    /// How many count towards the cap, leaving out those that `superseder` is about to replace.
    pub(super) fn counted(&self, superseder: Option<&Caller>) -> usize {
        let stays =
            |entry: &Entry| superseder.is_none_or(|by| !by.controls(&entry.input.caller.owner));
        self.under_cap().filter(|(_, entry)| stays(entry)).count()
    }

    /// Folds or drops the oldest inputs until `cap` holds.
    pub(super) fn shed(&mut self, cap: usize, policy: DropPolicy) {
        for _ in cap..self.counted(None) {
            let Some((oldest, _)) = self.under_cap().min_by_key(|(_, entry)| entry.arrival) else {
                return;
            };
            match policy {
                DropPolicy::New => return,
                DropPolicy::Old => {
                    let entry = self.state.inbox.remove(oldest);
                    self.discard(&entry, InputState::Dropped);
                }
                DropPolicy::Summarize => {
                    let entry = self.state.inbox.remove(oldest);
                    let input = entry.input.clone();
                    let status = self.fold(entry);
                    self.report(&input, status);
                }
            }
        }
    }

    /// Turns `entry` into a line of the summary for its kind, and returns its new status.
    /// A new summary takes its place, which is ahead of the survivors.
    pub(super) fn fold(&mut self, entry: Entry) -> InputStatus {
        let status = InputStatus {
            reason: Some(Wait::Folded),
            ..entry.status.moved_to(InputState::Queued, None)
        };
        let folded = Arc::new(Folded {
            status: status.clone(),
            caller: entry.input.caller.clone(),
            line: compose::summary_line(&entry.input),
            _hold: entry.hold.clone(),
        });
        let compatible =
            |other: &Entry| other.input.is_compatible(&entry.input) && !other.is_in_transit();
        let survivors =
            self.state.inbox.iter().filter(|other| other.is_users() && compatible(other));
        let steers = survivors.map(Entry::wants_to_steer).reduce(|a, b| a || b);
        let mode =
            if steers.unwrap_or(entry.wants_to_steer()) { Mode::Steer } else { Mode::Followup };

        match self.state.inbox.iter_mut().find(|other| other.is_summary() && compatible(other)) {
            Some(summary) => {
                summary.status.mode = mode;
                summary.folded.push(folded);
            }
            None => {
                let input = Arc::new(Input {
                    id: InputId::generate(),
                    origin: Origin::Summary,
                    metadata: Value::Null,
                    ..entry.input.pattern()
                });
                let status = InputStatus::new(input.id.clone(), InputState::Queued, mode);
                self.state.insert(Entry {
                    input,
                    status,
                    merges: false,
                    folded: vec![folded],
                    hold: None,
                    ..entry
                });
            }
        }
        status
    }
}

//! The rules for one run's steers.
//!
//! A run has at most one lease at a time, so a steer that is returned is never overtaken.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::When;
use crate::types::{Place, time::QuietWindow};

#[derive(Default)]
pub(super) struct Steers {
    /// Every steer that the session has not withdrawn, leased or not.
    offered: BTreeSet<Place>,
    leased: bool,
    /// When the first steer since the last take came, and the window of the latest.
    quiet: Option<(Instant, QuietWindow)>,
}

impl Steers {
    pub fn offer(&mut self, place: Place, length: Duration, now: Instant) {
        self.offered.insert(place);
        let first = self.quiet.map_or(now, |(first, _)| first);
        self.quiet = Some((first, QuietWindow { arrived: now, length }));
    }

    pub fn withdraw(&mut self, place: Place) {
        self.offered.remove(&place);
        if self.offered.is_empty() {
            self.quiet = None;
        }
    }

    /// The earliest moment at which [`Self::take`] gives a lease, if nothing else changes.
    pub fn ready_at(&self, when: When, now: Instant) -> Option<Instant> {
        let quiet = self.quiet.filter(|_| when == When::Quiet);
        let at = quiet.map_or(now, |(first, window)| window.ends(first));
        (!self.leased && !self.offered.is_empty()).then_some(at)
    }

    /// Leases all that waits, in order.
    pub fn take(&mut self, when: When, now: Instant) -> Option<Vec<Place>> {
        self.ready_at(when, now).filter(|at| *at <= now)?;
        self.leased = true;
        self.quiet = None;
        Some(self.offered.iter().copied().collect())
    }

    pub fn release(&mut self) {
        self.leased = false;
    }
}

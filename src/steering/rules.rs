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
    /// The window of the latest offer.
    window: Duration,
    /// When the first and the latest steer since the last take came.
    arrivals: Option<(Instant, Instant)>,
}

impl Steers {
    pub fn offer(&mut self, place: Place, window: Duration, now: Instant) {
        self.offered.insert(place);
        self.window = window;
        self.arrivals = Some((self.arrivals.map_or(now, |(first, _)| first), now));
    }

    pub fn withdraw(&mut self, place: Place) {
        self.offered.remove(&place);
        if self.offered.is_empty() {
            self.arrivals = None;
        }
    }

    /// The earliest moment at which a take is answered, if nothing else changes.
    pub fn ready_at(&self, when: When, now: Instant) -> Option<Instant> {
        let (first, arrived) = self.arrivals.filter(|_| !self.leased)?;
        let quiet = QuietWindow { arrived, length: self.window };
        Some(if when == When::Quiet { quiet.ends(first) } else { now })
    }

    /// Leases all that waits, in order.
    pub fn take(&mut self) -> Vec<Place> {
        (self.leased, self.arrivals) = (true, None);
        self.offered.iter().copied().collect()
    }

    /// What comes back waits for a new window, so a runtime that keeps returning it does not spin.
    pub fn release(&mut self, now: Instant) {
        self.leased = false;
        if !self.offered.is_empty() {
            self.arrivals.get_or_insert((now, now));
        }
    }
}

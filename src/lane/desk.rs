//! Joins the slot rules to the seats that wait on them. The Lane and Budget actors each keep one.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::fast::RandomState;

use super::{
    Seat,
    slots::{Rank, Sharing, Slots, TicketId},
};
use crate::{
    metrics::Waits,
    types::{Confinement, SlotClaim, time},
};

/// How many holders, and how many waiters, are listed.
const LISTED: usize = 100;

/// Those that hold a slot, and those that wait, each in the order of the line.
pub(crate) type Claims = (Vec<SlotClaim>, Vec<SlotClaim>);

/// What a seat sends to its pool.
pub(crate) enum DeskMail {
    Request { ticket: TicketId, tenant: Arc<str>, new_start: bool, seat: Weak<Seat> },
    Release(TicketId),
}

struct Holder {
    tenant: Arc<str>,
    rank: Rank,
    granted: bool,
    /// Set only if it has to wait, so that a free slot costs no look at the clock.
    waiting_since: Option<Instant>,
    seat: Weak<Seat>,
}

pub(crate) struct Desk<S> {
    sharing: S,
    /// The truth, changed before the rules run, so that they can be rebuilt after a panic.
    holders: HashMap<TicketId, Holder, RandomState>,
    arrivals: u64,
    rules: Slots<S>,
    waits: Waits,
}

impl<S: Sharing> Desk<S> {
    pub fn new(sharing: S, waits: Waits) -> Self {
        let rules = Slots::new(sharing.clone());
        Self { rules, sharing, holders: HashMap::default(), arrivals: 0, waits }
    }

    pub fn sharing(&self) -> &S {
        &self.sharing
    }

    /// How many slots are taken, and how many seats wait.
    pub fn load(&self) -> (usize, usize) {
        (self.rules.active(), self.rules.waiting())
    }

    pub fn claims(&self, within: &Confinement) -> Claims {
        let now = time::now();
        let first = |granted| {
            let holders = self.holders.values().filter(|holder| holder.granted == granted);
            let mut ranks: BinaryHeap<_> = holders.map(|holder| Reverse(holder.rank)).collect();
            std::iter::from_fn(|| ranks.pop())
                .filter_map(|Reverse(rank)| self.holders[&rank.ticket].claim(now))
                .filter(|it| it.session.as_ref().map_or(within.is_open(), |key| within.allows(key)))
                .take(LISTED)
                .collect()
        };
        (first(true), first(false))
    }

    /// Every request is answered at once: granted, or told that it waits.
    pub fn handle(&mut self, mail: DeskMail) {
        match mail {
            DeskMail::Request { ticket, tenant, new_start, seat } => {
                self.arrivals += 1;
                let rank = Rank { new_start, arrival: self.arrivals, ticket };
                let holder = Holder {
                    tenant: tenant.clone(),
                    rank,
                    granted: false,
                    waiting_since: None,
                    seat,
                };
                self.holders.insert(ticket, holder);
                self.rules.request(tenant, rank);
                self.grant();
                if let Some(holder) = self.holders.get_mut(&ticket).filter(|it| !it.granted) {
                    holder.waiting_since = Some(time::now());
                    holder.tell();
                }
            }
            DeskMail::Release(ticket) => {
                self.holders.remove(&ticket);
                self.rules.release(ticket);
                self.grant();
            }
        }
    }

    /// Builds the rules afresh under `sharing`. Work that holds a slot keeps it.
    pub fn rebuild(&mut self, sharing: S) {
        self.rules = Slots::new(sharing.clone());
        self.sharing = sharing;
        for (ticket, holder) in &self.holders {
            match holder.granted {
                true => self.rules.occupy(holder.tenant.clone(), *ticket),
                false => self.rules.request(holder.tenant.clone(), holder.rank),
            }
        }
        self.grant();
    }

    /// Rebuilds after a panic, and repeats any answer that the panic may have cut off.
    pub fn recover(&mut self) {
        self.rebuild(self.sharing.clone());
        self.holders.values().for_each(Holder::tell);
    }

    /// Forgets the rules' state and panics, as the worst kind of faulty handler would.
    #[cfg(feature = "script")]
    pub fn inject_panic(&mut self) -> ! {
        self.rules = Slots::new(self.sharing.clone());
        crate::supervise::inject_panic()
    }

    fn grant(&mut self) {
        while let Some(ticket) = self.rules.grant() {
            if let Some(holder) = self.holders.get_mut(&ticket) {
                holder.granted = true;
                self.waits.add(holder.waiting_since.map_or(Duration::ZERO, |at| time::now() - at));
                holder.tell();
            }
        }
    }
}

impl Holder {
    fn claim(&self, now: Instant) -> Option<SlotClaim> {
        let waited = self.waiting_since.filter(|_| !self.granted).map(|since| now - since);
        Some(SlotClaim {
            session: self.seat.upgrade()?.session.clone(),
            tenant: self.tenant.clone(),
            waited_ms: waited.map(|waited| waited.as_millis() as u64),
            resuming: !self.rank.new_start,
        })
    }

    fn tell(&self) {
        if let Some(seat) = self.seat.upgrade() {
            seat.answered(self.rank.ticket, self.granted);
        }
    }
}

//! The rules for a pool of slots.
//!
//! Fairness: a free slot goes to the oldest waiter whose tenant is under its share. Work that
//! resumes after parking is older than every new start. A tenant at its share holds nobody up.
//! Every operation costs O(log waiters).

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use foldhash::fast::RandomState;

/// Names one request for a slot, from when it is made until it is released.
pub(crate) type TicketId = u64;

/// How large a pool is, and how much of it one tenant may hold.
pub(crate) trait Sharing: Clone {
    fn slots(&self) -> usize;
    fn share(&self, tenant: &str) -> usize;
}

/// A waiter's rank. The derived order is the fairness rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub new_start: bool,
    pub arrival: u64,
    pub ticket: TicketId,
}

#[derive(Default)]
struct Tenant {
    active: usize,
    waiting: BTreeSet<Rank>,
    /// Its entry in `eligible`.
    eligible: Option<Rank>,
}

struct Claim {
    tenant: Arc<str>,
    /// `None` once it holds a slot.
    waiting: Option<Rank>,
}

pub(super) struct Slots<S> {
    sharing: S,
    active: usize,
    claims: HashMap<TicketId, Claim, RandomState>,
    tenants: HashMap<Arc<str>, Tenant, RandomState>,
    /// The first waiter of each tenant that is under its share.
    eligible: BTreeSet<Rank>,
}

impl<S: Sharing> Slots<S> {
    pub fn new(sharing: S) -> Self {
        let (claims, tenants, eligible) = Default::default();
        Self { sharing, active: 0, claims, tenants, eligible }
    }

    pub fn active(&self) -> usize {
        self.active
    }

    pub fn waiting(&self) -> usize {
        self.claims.len() - self.active
    }

    /// Adds a waiter.
    pub fn request(&mut self, tenant: Arc<str>, rank: Rank) {
        self.change(&tenant, |tenant| _ = tenant.waiting.insert(rank));
        self.claims.insert(rank.ticket, Claim { tenant, waiting: Some(rank) });
    }

    /// Counts a new `ticket` as holding a slot, whatever the limits say.
    pub fn occupy(&mut self, tenant: Arc<str>, ticket: TicketId) {
        self.active += 1;
        self.change(&tenant, |tenant| tenant.active += 1);
        self.claims.insert(ticket, Claim { tenant, waiting: None });
    }

    /// Ends a ticket's wait or frees its slot. One call does both, so a waiter that is cancelled
    /// just as it is granted passes the slot on.
    pub fn release(&mut self, ticket: TicketId) {
        let Some(Claim { tenant, waiting }) = self.claims.remove(&ticket) else { return };
        self.active -= usize::from(waiting.is_none());
        self.change(&tenant, |tenant| match waiting {
            Some(rank) => _ = tenant.waiting.remove(&rank),
            None => tenant.active -= 1,
        });
    }

    /// Gives a free slot to the waiter whose turn it is.
    pub fn grant(&mut self) -> Option<TicketId> {
        let ticket = self.eligible.first().filter(|_| self.active < self.sharing.slots())?.ticket;
        let claim = self.claims.get_mut(&ticket)?;
        claim.waiting = None;
        let tenant = claim.tenant.clone();
        self.active += 1;
        self.change(&tenant, |tenant| {
            tenant.waiting.pop_first();
            tenant.active += 1;
        });
        Some(ticket)
    }

    /// Changes one tenant and keeps `eligible` true.
    fn change(&mut self, name: &Arc<str>, change: impl FnOnce(&mut Tenant)) {
        let tenant = self.tenants.entry(name.clone()).or_default();
        change(tenant);
        let first = tenant.waiting.first().filter(|_| tenant.active < self.sharing.share(name));
        let before = std::mem::replace(&mut tenant.eligible, first.copied());
        if before != tenant.eligible {
            before.map(|rank| self.eligible.remove(&rank));
            self.eligible.extend(tenant.eligible);
        }
        if tenant.active == 0 && tenant.waiting.is_empty() {
            self.tenants.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Sharing for (usize, usize) {
        fn slots(&self) -> usize {
            self.0
        }

        fn share(&self, _: &str) -> usize {
            self.1
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The model scans a plain list for the oldest eligible waiter.
        #[test]
        fn grants_match_a_linear_scan(
            limit in (1..5usize, 1..4usize),
            steps in prop::collection::vec((0..3u8, 0..3u8, any::<bool>(), any::<prop::sample::Index>()), 0..80),
        ) {
            let mut slots = Slots::new(limit);
            let mut model: Vec<(Rank, u8, bool)> = Vec::new();
            for (ticket, (action, tenant, new_start, pick)) in (0..).zip(steps) {
                if action > 0 || model.is_empty() {
                    let rank = Rank { new_start, arrival: ticket, ticket };
                    slots.request(tenant.to_string().into(), rank);
                    model.push((rank, tenant, false));
                    model.sort();
                } else {
                    slots.release(model.remove(pick.index(model.len())).0.ticket);
                }
                loop {
                    let held = |of: Option<u8>| {
                        model.iter().filter(|c| c.2 && of.is_none_or(|t| t == c.1)).count()
                    };
                    let next = model
                        .iter()
                        .position(|c| !c.2 && held(None) < limit.0 && held(Some(c.1)) < limit.1);
                    prop_assert_eq!(slots.grant(), next.map(|at| model[at].0.ticket));
                    let Some(at) = next else { break };
                    model[at].2 = true;
                }
                prop_assert_eq!(slots.active() + slots.waiting(), model.len());
            }
            for (rank, ..) in model {
                slots.release(rank.ticket);
            }
            prop_assert!(slots.active == 0 && slots.tenants.is_empty() && slots.eligible.is_empty());
        }
    }
}

//! Who may hold how much of the budget. The oldest eligible waiter goes next, as in a lane.

use std::sync::Arc;

use crate::lane::Sharing;

pub(crate) const SLOTS: usize = 3;
const REVIEWS: &str = "review";

/// The kind of work that asks for a background slot.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Background {
    /// A workshop review. Reviews hold at most one slot between them.
    Review,
    /// A background completion of the named plugin. One plugin may hold all three slots.
    Plugin(String),
}

impl Background {
    pub(super) fn tenant(&self) -> Arc<str> {
        match self {
            Self::Review => REVIEWS.into(),
            Self::Plugin(name) => format!("plugin:{name}").into(),
        }
    }
}

/// Deliberately not configurable: background work must never crowd out people.
#[derive(Clone)]
pub(super) struct BudgetRules;

impl Sharing for BudgetRules {
    fn slots(&self) -> usize {
        SLOTS
    }

    fn share(&self, tenant: &str) -> usize {
        if tenant == REVIEWS { 1 } else { SLOTS }
    }
}

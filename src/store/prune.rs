//! Retention. Rows are in order of age, so a pass stops at the first that is too young.

use std::time::Duration;

use rusqlite::{Connection, Result, TransactionBehavior, params};

use crate::types::time::storable;

/// Rows of each table looked at in one transaction.
const STEP: i64 = 2000;

/// How far a pass over the old rows has come.
pub(super) struct Pass {
    inputs_kept: Duration,
    events_kept: Duration,
    /// Inputs up to this row have been looked at. Those that are not settled stay behind.
    input_row: i64,
}

impl Pass {
    pub fn new(inputs_kept: Duration, events_kept: Duration) -> Self {
        // An event may refer to its input, so it does not outlive that.
        Self { inputs_kept, events_kept: events_kept.min(inputs_kept), input_row: 0 }
    }

    /// Deletes some rows, and returns the rest of the pass if there may be more.
    pub fn step(self, db: &mut Connection, now: i64) -> Result<Option<Self>> {
        let before = |kept| now - storable(kept).as_millis() as i64;
        let (inputs_before, events_before) = (before(self.inputs_kept), before(self.events_kept));
        let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let last_old: Option<i64> = tx.query_row(
            "SELECT max(row) FROM (SELECT row, accepted_at FROM inputs WHERE row > ? ORDER BY row LIMIT ?)
             WHERE accepted_at < ?",
            params![self.input_row, STEP, inputs_before],
            |row| row.get(0),
        )?;
        tx.execute(
            "DELETE FROM inputs WHERE row > ? AND row <= ? AND settled_at < ?",
            params![self.input_row, last_old, inputs_before],
        )?;
        let events = tx.execute(
            "DELETE FROM events
             WHERE last_seq IN (SELECT last_seq FROM events ORDER BY last_seq LIMIT ?)
               AND last_seq < (SELECT max(last_seq) FROM events) AND at < ?",
            params![STEP, events_before],
        )?;
        tx.execute(
            "UPDATE events SET session = 0, events = '[]'
             WHERE last_seq = (SELECT max(last_seq) FROM events) AND at < ? AND session != 0",
            [events_before],
        )?;
        tx.commit()?;
        let rest = Self { input_row: last_old.unwrap_or(self.input_row), ..self };
        Ok((last_old.is_some() || events > 0).then_some(rest))
    }
}

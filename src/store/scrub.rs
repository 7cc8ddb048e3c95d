//! Takes the inputs and events of deleted sessions off the disk.
//!
//! Those tables have no index by session, so this scans them. It does so in short steps, and
//! sessions' writes go in between. Nothing can read the rows meanwhile, since their session is gone.

use rusqlite::params;

use super::{
    Store,
    sql::Json,
    tx::{Result, Tx},
};
use crate::types::Error;

/// Rows looked at in one transaction.
const STEP: i64 = 2000;

/// Each table, its key, and how a row of it is scrubbed.
const TABLES: [(&str, &str, &str); 2] = [
    ("inputs", "row", "DELETE FROM inputs"),
    ("events", "last_seq", "UPDATE events SET session = 0, events = '[]'"),
];

/// The sessions to scrub, and for each table the keys that are still to be looked at.
struct Pass {
    sessions: Vec<i64>,
    after: [i64; 2],
    up_to: [i64; 2],
}

impl Store {
    /// Scrubs every session that has been erased so far, by this process or an earlier one.
    pub async fn scrub(&self) -> Result<(), Error> {
        let mut pass = self.view(|tx| Ok(Pass::begin(tx)?)).await?;
        while let Some(step) = pass {
            pass = self.edit(|tx| Ok(step.take(tx)?)).await?;
        }
        Ok(())
    }
}

impl Pass {
    fn begin(tx: &Tx<'_>) -> Result<Option<Self>> {
        let (Json::<Vec<i64>>(sessions), inputs, events) = tx.db.query_row(
            "SELECT (SELECT json_group_array(session) FROM erased_sessions),
                    (SELECT ifnull(max(row), 0) FROM inputs), (SELECT max(last_seq) FROM events)",
            [],
            |row| row.try_into(),
        )?;
        Ok((!sessions.is_empty()).then_some(Self {
            sessions,
            after: [0; 2],
            up_to: [inputs, events],
        }))
    }

    /// Returns the rest of the pass, if there is any.
    fn take(mut self, tx: &Tx<'_>) -> Result<Option<Self>> {
        let erased = "session IN (SELECT value FROM json_each(?1))";
        for (((table, key, scrub), after), up_to) in
            TABLES.iter().zip(&mut self.after).zip(self.up_to)
        {
            let end = format!(
                "SELECT ifnull((SELECT {key} FROM {table} WHERE {key} > ?1 ORDER BY {key} LIMIT 1 OFFSET ?2), ?3)"
            );
            let end = tx.db.query_row(&end, [*after, STEP, up_to], |row| row.get(0))?;
            let scrub = format!("{scrub} WHERE +{erased} AND {key} > ?2 AND {key} <= ?3");
            tx.db.execute(&scrub, params![Json(&self.sessions), *after, end])?;
            *after = up_to.min(end);
        }
        if self.after != self.up_to {
            return Ok(Some(self));
        }
        tx.db.execute(
            &format!("DELETE FROM erased_sessions WHERE {erased}"),
            [Json(&self.sessions)],
        )?;
        Ok(None)
    }
}

//! Stored events: their form in a row, and reading them back.

use std::borrow::Cow;

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::{Deserialize, Serialize};

use super::{
    read::length,
    sql::Json,
    within::{confined, reaches},
};
use crate::types::{Confinement, Event, EventKind, InputId, InputStatus, SessionKey};

/// Each client that catches up holds a page of its own for as long as it takes to read it.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Stored<'a> {
    /// An input reached its final status. That never changes and outlives the event, so it is
    /// read from the input's row, and its reply is not written again.
    Settled(Cow<'a, InputId>),
    Whole(Cow<'a, EventKind>),
}

impl<'a> Stored<'a> {
    pub fn of(event: &'a EventKind) -> Self {
        match event {
            EventKind::Input(status) if status.state.is_final() => {
                Self::Settled(Cow::Borrowed(&status.id))
            }
            event => Self::Whole(Cow::Borrowed(event)),
        }
    }
}

/// Up to `limit` events with numbers above `after`, oldest first.
pub(super) fn after(
    db: &Connection,
    key: Option<&SessionKey>,
    within: &Confinement,
    after: u64,
    limit: usize,
) -> Result<Vec<Event>> {
    // Other sessions' rows are passed over by number, before the join.
    let mut query = db.prepare_cached(&format!(
        "SELECT last_seq, session, key, events FROM events CROSS JOIN sessions ON sessions.id = session
         WHERE last_seq > ?1 AND (?2 IS NULL OR +session = (SELECT id FROM sessions WHERE key = ?2))
           AND {} ORDER BY last_seq",
        reaches("sessions.key")
    ))?;
    // The rest of an input's row may hold megabytes of attachments.
    let mut status_of =
        db.prepare_cached("SELECT status FROM inputs WHERE id = ? AND session = ?")?;
    let first = i64::try_from(after).unwrap_or(i64::MAX);
    let mut rows = query.query(confined(within, params![first, key.map(SessionKey::as_str)]))?;
    let (mut events, mut bytes) = (Vec::new(), 0);
    while events.len() < limit
        && bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let (last_seq, id, session, Json(stored)): (i64, i64, SessionKey, Json<Vec<Stored<'_>>>) =
            row.try_into()?;
        bytes += length(row, 3)?;
        let numbered = (last_seq as u64 + 1 - stored.len() as u64..).zip(stored);
        for (seq, stored) in numbered.filter(|(seq, _)| *seq > after).take(limit - events.len()) {
            let kind = match stored {
                Stored::Whole(kind) => kind.into_owned(),
                Stored::Settled(input) => {
                    let found = status_of.query_row(params![input.as_str(), id], |row| row.get(0));
                    let Some(Json::<InputStatus>(status)) = found.optional()? else { continue };
                    bytes += status.reply.as_ref().map_or(0, |reply| reply.text.len());
                    EventKind::Input(status)
                }
            };
            events.push(Event { seq: Some(seq), session: session.clone(), kind });
        }
    }
    Ok(events)
}

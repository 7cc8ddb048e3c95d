//! The SQL for a session's write.

use rusqlite::{Connection, Result, params};

use super::{Change, Committed, SessionRow, Write, read, sql::Json};
use crate::types::{Input, InputState, InputStatus, Place};

/// Applies `writes` inside the caller's transaction. Each result has the number of the write's
/// last event, if the write was applied.
pub(super) fn batch(
    db: &Connection,
    writes: &[&Write],
    now: i64,
) -> Result<Vec<(Committed, Option<u64>)>> {
    let mut last_seq = db.prepare_cached("SELECT max(last_seq) FROM events")?;
    let mut seq: i64 = last_seq.query_row([], |row| row.get(0))?;
    let apply = |write: &&Write| {
        let mut known = Vec::new();
        if let Some(row) = write.row {
            for id in &write.assumed_new {
                known.extend(read::input_in(db, row.id, id)?);
            }
        }
        if !known.is_empty() {
            return Ok((Committed::Known(known), None));
        }
        if write.is_only_a_lookup() {
            return Ok((Committed::Done(write.row), None));
        }
        let row = session(db, write, now, &mut seq)?;
        Ok((Committed::Done(row), Some(seq as u64)))
    };
    writes.iter().map(apply).collect()
}

fn session(db: &Connection, write: &Write, now: i64, seq: &mut i64) -> Result<Option<SessionRow>> {
    let mut row = match write.row {
        Some(row) => row,
        None => {
            let mut create =
                db.prepare_cached("INSERT INTO sessions (key, updated_at) VALUES (?, ?)")?;
            SessionRow {
                id: create.insert(params![write.session.as_str(), now])?,
                last_message: None,
            }
        }
    };
    let mut appended = 0;
    for change in &write.changes {
        match change {
            Change::Input(status, input) => {
                let input = input.as_ref().map(|(input, place)| (&**input, *place));
                set_input(db, row.id, status, input, now)?;
            }
            Change::Append(run, message) => {
                let mut append = db.prepare_cached(
                    "INSERT INTO messages (session, previous, run, at, message) VALUES (?, ?, ?, ?, ?)",
                )?;
                let values = params![row.id, row.last_message, run, now, Json(message)];
                row.last_message = Some(append.insert(values)?);
                appended += 1;
            }
            Change::Profile(profile) => {
                db.prepare_cached(
                    "INSERT INTO profiles (session, profile) VALUES (?, ?)
                     ON CONFLICT DO UPDATE SET profile = excluded.profile",
                )?
                .execute(params![row.id, Json(profile)])?;
            }
            Change::Value(value) => {
                db.prepare_cached(
                    "INSERT INTO profiles (session, value) VALUES (?, ?)
                     ON CONFLICT DO UPDATE SET value = excluded.value",
                )?
                .execute(params![row.id, Json(value)])?;
            }
            Change::Erase => {}
        }
    }
    db.prepare_cached(
        "UPDATE sessions SET last_message = ?, messages = messages + ?, updated_at = ?, run = ?
         WHERE id = ?",
    )?
    .execute(params![
        row.last_message,
        appended,
        now,
        write.run.as_ref().map(Json),
        row.id
    ])?;
    if !write.events.is_empty() {
        *seq += write.events.len() as i64;
        db.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?.execute(params![
            *seq,
            row.id,
            now,
            Json(&write.events)
        ])?;
    }
    match write.changes.last() {
        Some(Change::Erase) => erase(db, row).map(|()| None),
        _ => Ok(Some(row)),
    }
}

fn set_input(
    db: &Connection,
    session: i64,
    status: &InputStatus,
    input: Option<(&Input, Place)>,
    now: i64,
) -> Result<usize> {
    let (id, state) = (status.id.as_str(), status.state.as_str());
    let is_final = status.state.is_outcome() && status.state != InputState::Interrupted;
    let settled_at = is_final.then_some(now);
    match input {
        Some((input, place)) => db
            .prepare_cached(
                "INSERT INTO inputs (state, settled_at, status, id, session, place, accepted_at, input)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                 ON CONFLICT (id, session)
                 DO UPDATE SET state = ?1, settled_at = ?2, status = ?3, place = ?6, input = ?8",
            )?
            .execute(params![state, settled_at, Json(status), id, session, place, now, Json(input)]),
        None => db
            .prepare_cached(
                "UPDATE inputs SET state = ?, settled_at = ?, status = ? WHERE id = ? AND session = ?",
            )?
            .execute(params![state, settled_at, Json(status), id, session]),
    }
}

/// Inputs and events have no index by session, so this scans them. Retention bounds both.
fn erase(db: &Connection, row: SessionRow) -> Result<()> {
    db.execute(
        "WITH RECURSIVE chain (id) AS (
             VALUES (?) UNION ALL SELECT previous FROM messages JOIN chain USING (id)
         )
         DELETE FROM messages WHERE id IN chain",
        [row.last_message],
    )?;
    for statement in [
        "DELETE FROM inputs WHERE session = ?",
        "UPDATE events SET session = 0, events = '[]' WHERE session = ?",
        "DELETE FROM profiles WHERE session = ?",
        "DELETE FROM sessions WHERE id = ?",
    ] {
        db.execute(statement, [row.id])?;
    }
    Ok(())
}

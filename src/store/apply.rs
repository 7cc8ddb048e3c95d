//! The SQL for sessions' writes.

use rusqlite::{CachedStatement, Connection, params};

use super::{
    Change, Committed, Remains, SessionRow, Write,
    events::Stored,
    outbox, read,
    sql::Json,
    tx::{Result, Tx},
};
use crate::types::SessionKey;

/// Applies `writes` inside the caller's transaction. Each result has the number of the write's
/// last event, if the write was applied.
pub(super) fn batch(tx: &Tx<'_>, writes: &[&Write]) -> Result<Vec<(Committed, Option<u64>)>> {
    let mut batch = Batch::new(tx)?;
    writes.iter().map(|write| batch.apply(write)).collect()
}

/// Holds the statements that every turn uses, since finding one costs a fifth of running it.
struct Batch<'a> {
    tx: &'a Tx<'a>,
    db: &'a Connection,
    now: i64,
    seq: i64,
    store_input: CachedStatement<'a>,
    set_status: CachedStatement<'a>,
    append: CachedStatement<'a>,
    set_session: CachedStatement<'a>,
    add_events: CachedStatement<'a>,
}

impl<'a> Batch<'a> {
    fn new(tx: &'a Tx<'a>) -> Result<Self> {
        let Tx { db, now, .. } = *tx;
        Ok(Self {
            tx,
            db,
            now,
            seq: db.prepare_cached("SELECT max(last_seq) FROM events")?.query_row([], |row| row.get(0))?,
            store_input: db.prepare_cached(
                "INSERT INTO inputs (state, settled_at, status, id, session, place, accepted_at, input)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                 ON CONFLICT (id, session)
                 DO UPDATE SET state = ?1, settled_at = ?2, status = ?3, place = ?6, input = ?8",
            )?,
            set_status: db.prepare_cached(
                "UPDATE inputs SET state = ?, settled_at = ?, status = ? WHERE id = ? AND session = ?",
            )?,
            append: db.prepare_cached(
                "INSERT INTO messages (session, previous, run, at, message) VALUES (?, ?, ?, ?, ?)",
            )?,
            set_session: db.prepare_cached(
                "UPDATE sessions
                 SET last_message = ?, messages = messages + ?, updated_at = ?, run = ?, adrift = ?
                 WHERE id = ?",
            )?,
            add_events: db.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?,
        })
    }

    fn apply(&mut self, write: &Write) -> Result<(Committed, Option<u64>)> {
        let mut known = Vec::new();
        if let Some(row) = write.row {
            for id in &write.assumed_new {
                known.extend(read::input_in(self.db, row.id, id)?);
            }
        }
        if !known.is_empty() {
            return Ok((Committed::Known(known), None));
        }
        write.stops.iter().try_for_each(|by| self.tx.stop_children(&write.session, Some(by)))?;
        if write.is_only_a_lookup() {
            return Ok((Committed::Done(write.row), None));
        }

        let mut row = write.row.map_or_else(|| self.create_session(write), Ok)?;
        for change in &write.changes {
            self.change(&write.session, &mut row, change)?;
        }
        let appended =
            write.changes.iter().filter(|change| matches!(change, Change::Append(..))).count();
        let (run, adrift) =
            (write.run.as_ref().map(Json), write.run.as_ref().is_some_and(|run| run.adrift));
        self.set_session.execute(params![
            row.last_message,
            appended as i64,
            self.now,
            run,
            adrift,
            row.id
        ])?;
        if !write.events.is_empty() {
            self.seq += write.events.len() as i64;
            let events: Vec<_> = write.events.iter().map(Stored::of).collect();
            self.add_events.execute(params![self.seq, row.id, self.now, Json(events)])?;
        }
        let row = match write.changes.last() {
            Some(Change::Erase(remains)) => erase(self.db, row, *remains).map(|()| None)?,
            _ => Some(row),
        };
        Ok((Committed::Done(row), Some(self.seq as u64)))
    }

    fn create_session(&self, write: &Write) -> Result<SessionRow> {
        let mut create =
            self.db.prepare_cached("INSERT INTO sessions (key, updated_at) VALUES (?, ?)")?;
        Ok(SessionRow {
            id: create.insert(params![write.session.as_str(), self.now])?,
            last_message: None,
        })
    }

    fn change(&mut self, key: &SessionKey, row: &mut SessionRow, change: &Change) -> Result<()> {
        let (session, now) = (row.id, self.now);
        match change {
            Change::Input(status, input) => {
                let (id, state, settled_at) = (
                    status.id.as_str(),
                    status.state.as_str(),
                    status.state.is_final().then_some(now),
                );
                match input {
                    Some((input, place)) => self.store_input.execute(params![
                        state,
                        settled_at,
                        Json(status),
                        id,
                        session,
                        place,
                        now,
                        Json(input)
                    ])?,
                    None => self.set_status.execute(params![
                        state,
                        settled_at,
                        Json(status),
                        id,
                        session
                    ])?,
                };
                self.tx.follow_input(key, status, input.as_ref().map(|(input, _)| &**input))?;
            }
            Change::Run(run, news) => self.tx.follow_run(key, *run, news)?,
            Change::Append(run, message) => {
                let values = params![session, row.last_message, run, now, Json(message)];
                row.last_message = Some(self.append.insert(values)?);
            }
            Change::Profile(profile) => {
                let set = "INSERT INTO profiles (session, profile) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET profile = ?2";
                self.db.prepare_cached(set)?.execute(params![session, Json(profile)])?;
            }
            Change::Value(value) => {
                let set = "INSERT INTO profiles (session, value) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2";
                self.db.prepare_cached(set)?.execute(params![session, Json(value)])?;
            }
            Change::Post(outgoing) => outbox::add(self.db, session, outgoing, now)?,
            Change::Erase(_) => self.tx.erase_tasks(key)?,
        }
        Ok(())
    }
}

/// A session's id is never used again, so no later session can find what is left of this one.
fn erase(db: &Connection, row: SessionRow, remains: Remains) -> Result<()> {
    db.execute(
        "WITH RECURSIVE chain (id) AS (
             VALUES (?) UNION ALL SELECT previous FROM messages JOIN chain USING (id)
         )
         DELETE FROM messages WHERE id IN chain",
        [row.last_message],
    )?;
    if remains == Remains::Erased {
        db.execute("INSERT INTO erased_sessions VALUES (?)", [row.id])?;
    }
    for statement in [
        "DELETE FROM inputs INDEXED BY inputs_open WHERE session = ? AND settled_at IS NULL",
        "DELETE FROM orphan_sessions WHERE session = ?",
        "DELETE FROM outbox WHERE session = ?",
        "DELETE FROM profiles WHERE session = ?",
        "DELETE FROM sessions WHERE id = ?",
    ] {
        db.execute(statement, [row.id])?;
    }
    Ok(())
}

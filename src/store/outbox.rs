//! The outbox: finished output, kept from the commit that causes it until a channel has taken it.

use std::{sync::Arc, time::Duration};

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{
    Reader, Store, Tx,
    sql::{Json, failed},
};
use crate::types::{Error, Input, InputStatus, Question, Reply, Route, SessionKey, time::storable};

/// Rows deleted in one transaction, and conversations listed in one read.
const STEP: u32 = 500;

/// What output is kept in order for.
pub(crate) type Conversation = (SessionKey, Route);

/// Finished output.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Content {
    /// A run's answer.
    Reply(Reply),
    /// What a run said when it had no input left to answer.
    Remark(Arc<str>),
    /// The answer to a chat command.
    Command(Reply),
    Question(Question),
    Notice(InputStatus),
}

/// Output for the route of `input`.
pub(crate) struct Outgoing {
    pub id: Arc<str>,
    pub input: Arc<Input>,
    pub content: Content,
}

/// Where a listing of conversations has got to.
#[derive(Clone, Default)]
pub(crate) struct OutboxCursor(i64, String);

/// A conversation that is owed output.
pub(crate) struct Owed {
    pub conversation: Conversation,
    /// The id of its newest row.
    pub last: Arc<str>,
    pub cursor: OutboxCursor,
}

pub(super) fn add(
    db: &Connection,
    session: i64,
    Outgoing { id, input, content }: &Outgoing,
    now: i64,
) -> rusqlite::Result<()> {
    let input = Input { attachments: Vec::new(), ..(**input).clone() };
    db.prepare_cached(
        "INSERT INTO outbox (id, session, route, at, input, content) VALUES (?, ?, ?, ?, ?, ?)",
    )?
    .execute(params![&**id, session, Json(&input.route), now, Json(&input), Json(content)])
    .map(drop)
}

impl Reader {
    /// The conversation's oldest output and when it was stored, unless `last` has left the outbox.
    pub fn next_outgoing(&self, last: &str) -> Result<Option<(Outgoing, i64)>, Error> {
        self.snapshot(|db| {
            db.prepare_cached(
                "SELECT id, input, content, at FROM outbox
                 WHERE (session, route) = (SELECT session, route FROM outbox WHERE id = ?)
                 ORDER BY row LIMIT 1",
            )?
            .query_row([last], |row| {
                let (id, Json(input), Json(content), at): (String, _, _, _) = row.try_into()?;
                Ok((Outgoing { id: id.into(), input, content }, at))
            })
            .optional()
        })
    }

    /// The id of the conversation's newest output.
    pub fn last_outgoing(&self, (key, route): &Conversation) -> Result<Option<Arc<str>>, Error> {
        self.snapshot(|db| {
            db.prepare_cached(
                "SELECT id FROM outbox
                 WHERE session = (SELECT id FROM sessions WHERE key = ?) AND route = ?
                 ORDER BY row DESC LIMIT 1",
            )?
            .query_row(params![key.as_str(), Json(route)], |row| row.get::<_, String>(0))
            .optional()
            .map(|id| id.map(Into::into))
        })
    }

    /// The next few conversations that are owed output.
    pub fn owed(&self, after: &OutboxCursor) -> Result<Vec<Owed>, Error> {
        self.snapshot(|db| {
            db.prepare_cached(
                "SELECT key, route, outbox.id, session, max(row)
                 FROM outbox CROSS JOIN sessions ON sessions.id = session
                 WHERE (session, route) > (?, ?)
                 GROUP BY session, route ORDER BY session, route LIMIT ?",
            )?
            .query_map(params![after.0, after.1, STEP], |row| {
                Ok(Owed {
                    conversation: (row.get(0)?, row.get::<_, Json<_>>(1)?.0),
                    last: row.get::<_, String>(2)?.into(),
                    cursor: OutboxCursor(row.get(3)?, row.get(1)?),
                })
            })?
            .collect()
        })
    }

    fn oldest_outgoing_at(&self) -> Result<Option<i64>, Error> {
        let oldest = "SELECT at FROM outbox ORDER BY row LIMIT 1";
        self.snapshot(|db| db.query_row(oldest, [], |row| row.get(0)).optional())
    }
}

impl Store {
    /// Takes output that has been dealt with out of the outbox.
    pub async fn remove_outgoing(&self, id: Arc<str>) -> Result<(), Error> {
        self.edit(move |tx| {
            let remove = tx.db.prepare_cached("DELETE FROM outbox WHERE id = ?");
            remove.and_then(|mut remove| remove.execute([&*id])).map(drop).map_err(failed)
        })
        .await
    }

    /// Deletes the output that has waited for longer than `kept`, and says how much that was.
    pub async fn expire_outgoing(&self, kept: Duration) -> Result<usize, Error> {
        let before = self.now() - storable(kept).as_millis() as i64;
        let step = move |tx: &Tx<'_>| {
            let expire = "DELETE FROM outbox
                          WHERE row IN (SELECT row FROM outbox ORDER BY row LIMIT ?) AND at < ?";
            tx.db.execute(expire, params![STEP, before]).map_err(failed)
        };
        let mut expired = 0;
        while self.read(Reader::oldest_outgoing_at).await?.is_some_and(|at| at < before) {
            expired += self.edit(step).await?;
        }
        Ok(expired)
    }
}

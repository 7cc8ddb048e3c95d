//! Durable turns through the handle, beside bare SQLite loops on the same disk.

use std::time::Instant;

use rusqlite::Connection;

use crate::{
    load::{self, prompt, reply},
    measure::{ROUND_TIME, ROUNDS, Result, Target, alternate, compare, on_actix, scratch},
};

pub fn run() -> Result {
    for (sessions, batch, target) in [(1000, 256, 0.4), (1, 1, 0.6)] {
        println!(" {sessions} sessions, beside batches of {batch}");
        let [ours, ledger, one_table] = alternate(
            ROUNDS,
            [
                ("turnlane", &mut || turnlane(sessions)),
                ("ledger", &mut || bare_sqlite(Baseline::Ledger, batch)),
                ("one table", &mut || bare_sqlite(Baseline::OneTable, batch)),
            ],
        )?;
        compare("turns/s", &ours, &ledger, Target::AtLeast(target));
        compare("turns/s", &ours, &one_table, Target::AtLeast(target));
    }
    Ok(())
}

pub fn turnlane(sessions: usize) -> Result<f64> {
    let directory = scratch()?;
    on_actix(async {
        let handle = load::start(directory.path()).await?;
        let rate = load::converse(&handle, sessions, ROUND_TIME).await;
        handle.shutdown().await;
        rate
    })
}

/// What the bare loop stores.
#[derive(Clone, Copy, PartialEq)]
enum Baseline {
    /// One row a turn and no index: the least that two commits can write.
    OneTable,
    /// The least that does the job: also a unique input id, and a transcript.
    Ledger,
}

/// One commit accepts `batch` turns, and a second answers them. Returns turns a second.
fn bare_sqlite(baseline: Baseline, batch: i64) -> Result<f64> {
    let directory = scratch()?;
    let db = Connection::open(directory.path().join("bare.sqlite"))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE inputs (row INTEGER PRIMARY KEY, session, id, state, text, reply);
         CREATE TABLE messages (row INTEGER PRIMARY KEY, session, role, text);",
    )?;
    let is_ledger = baseline == Baseline::Ledger;
    if is_ledger {
        db.execute_batch("CREATE UNIQUE INDEX ids ON inputs (id, session)")?;
    }
    let mut accept = db.prepare("INSERT INTO inputs VALUES (?, ?, ?, 'consumed', ?, NULL)")?;
    let mut answer = db.prepare("UPDATE inputs SET state = 'answered', reply = ? WHERE row = ?")?;
    let mut append = db.prepare("INSERT INTO messages VALUES (NULL, ?, ?, ?)")?;
    let (start, mut turns) = (Instant::now(), 0);
    while start.elapsed() < ROUND_TIME {
        for role in ["user", "assistant"] {
            let commit = db.unchecked_transaction()?;
            for turn in turns..turns + batch {
                let (session, mut text) = (turn % 1000, prompt(turn as u64));
                if role == "user" {
                    let id = is_ledger.then(|| uuid::Uuid::now_v7().to_string());
                    accept.execute((turn, session, id, &text))?;
                } else {
                    text = reply(&text);
                    assert_eq!(answer.execute((&text, turn))?, 1);
                }
                if is_ledger {
                    append.execute((session, role, &text))?;
                }
            }
            commit.commit()?;
        }
        turns += batch;
    }
    Ok(turns as f64 / start.elapsed().as_secs_f64())
}

//! Durable turns through the handle, beside a bare SQLite loop on the same disk.
//! `docs/performance.md` has the method and the figures.

use std::{
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use rusqlite::Connection;
use turnlane::{BoxError, Builder, Config, LaneLimit, RunContext, Runtime, async_trait};

const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_secs(2);
/// More than there are sessions, so that the lane is never the limit.
const LANE_SLOTS: usize = 2048;

fn prompt(turn: i64) -> String {
    format!("Message {turn}: please deploy the current build to staging.")
}

fn reply(prompt: &str) -> String {
    format!("Done. {prompt}")
}

struct Instantly;

#[async_trait]
impl Runtime for Instantly {
    async fn run(&self, run: RunContext) -> Result<String, BoxError> {
        Ok(reply(&run.prompt().text))
    }
}

/// Each session sends its next input once the last is answered. Returns turns a second.
async fn turnlane(directory: &Path, sessions: usize) -> Result<f64, BoxError> {
    let mut config = Config::default();
    config.lanes.insert("main".into(), LaneLimit::new(LANE_SLOTS));
    let handle = Builder::new(config).state_dir(directory).runtime(Instantly).start().await?;
    let start = Instant::now();
    let converse = |session: usize| {
        let (handle, key) = (handle.clone(), format!("session-{session}"));
        actix_rt::spawn(async move {
            let mut turns = 0;
            while start.elapsed() < ROUND_TIME {
                let outcome = handle.ask(&key, prompt(turns)).await.expect("the turn is accepted");
                assert_eq!(
                    *outcome.reply.expect("the turn is answered").text,
                    reply(&prompt(turns))
                );
                turns += 1;
            }
            turns
        })
    };
    let turns: i64 = try_join_all((0..sessions).map(converse)).await?.iter().sum();
    let rate = turns as f64 / start.elapsed().as_secs_f64();
    handle.shutdown().await;
    Ok(rate)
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
fn bare_sqlite(directory: &Path, baseline: Baseline, batch: i64) -> Result<f64, BoxError> {
    let db = Connection::open(directory.join("bare.sqlite"))?;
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
                let (session, mut text) = (turn % 1000, prompt(turn));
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

/// The median time to append 4 KiB to a file and sync it, in microseconds.
fn fsync_time(directory: &Path) -> Result<f64, BoxError> {
    let mut file = std::fs::File::create(directory.join("fsync"))?;
    let mut time_one = |_| {
        let start = Instant::now();
        file.write_all(&[1; 4096]).and_then(|()| file.sync_all())?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    };
    Ok(median((0..500).map(&mut time_one).collect::<Result<_, BoxError>>()?))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<(), BoxError> {
    let scratch = || tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"));
    let fsync = fsync_time(scratch()?.path())?;
    println!("fsync {fsync:.0} µs, a lane of {LANE_SLOTS} slots, medians of {ROUNDS} rounds");
    let baselines = [("ledger", Baseline::Ledger), ("one table", Baseline::OneTable)];
    for (sessions, batch) in [(1, 1), (1000, 256)] {
        let (mut ours, mut bare) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..ROUNDS {
            ours.push(actix_rt::System::new().block_on(turnlane(scratch()?.path(), sessions))?);
            for ((_, baseline), rates) in baselines.iter().zip(&mut bare) {
                rates.push(bare_sqlite(scratch()?.path(), *baseline, batch)?);
            }
        }
        println!("turnlane, {sessions} sessions: {:.0} turns/s", median(ours.clone()));
        for ((name, _), rates) in baselines.iter().zip(bare) {
            let mut ratios: Vec<f64> =
                ours.iter().zip(&rates).map(|(a, b)| 100.0 * a / b).collect();
            ratios.sort_by(f64::total_cmp);
            let (low, high) = (ratios[0], ratios[ROUNDS - 1]);
            let (rate, ratio) = (median(rates), median(ratios));
            println!(
                "  {ratio:.0}% ({low:.0} to {high:.0}) of {name}, batch {batch}: {rate:.0} turns/s"
            );
        }
    }
    Ok(())
}

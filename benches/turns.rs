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

fn prompt(turn: u64) -> String {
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
    let turns: u64 = try_join_all((0..sessions).map(converse)).await?.iter().sum();
    let rate = turns as f64 / start.elapsed().as_secs_f64();
    handle.shutdown().await;
    Ok(rate)
}

/// One commit accepts `batch` turns, and a second answers them. Returns turns a second.
fn bare_sqlite(directory: &Path, batch: u64) -> Result<f64, BoxError> {
    let mut db = Connection::open(directory.join("bare.sqlite"))?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         CREATE TABLE turns (id INTEGER PRIMARY KEY, session TEXT NOT NULL, state TEXT NOT NULL,
                             text TEXT NOT NULL, reply TEXT);",
    )?;
    let (start, mut turns) = (Instant::now(), 0);
    while start.elapsed() < ROUND_TIME {
        let accept = db.transaction()?;
        for turn in turns..turns + batch {
            let mut insert =
                accept.prepare_cached("INSERT INTO turns VALUES (?, ?, 'consumed', ?, NULL)")?;
            insert.execute((turn as i64, format!("session-{}", turn % 1000), prompt(turn)))?;
        }
        accept.commit()?;
        let answer = db.transaction()?;
        for turn in turns..turns + batch {
            let mut update = answer
                .prepare_cached("UPDATE turns SET state = 'answered', reply = ? WHERE id = ?")?;
            assert_eq!(update.execute((reply(&prompt(turn)), turn as i64))?, 1);
        }
        answer.commit()?;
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
    println!(
        "fsync {:.0} µs, lane of {LANE_SLOTS} slots, medians of {ROUNDS} rounds",
        fsync_time(scratch()?.path())?
    );
    println!("sessions  turns/s  batch  bare SQLite  ratio (range)");
    for (sessions, batch) in [(1, 1), (1000, 256)] {
        let (mut ours, mut bare) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(actix_rt::System::new().block_on(turnlane(scratch()?.path(), sessions))?);
            bare.push(bare_sqlite(scratch()?.path(), batch)?);
        }
        let mut ratios: Vec<f64> =
            ours.iter().zip(&bare).map(|(ours, bare)| 100.0 * ours / bare).collect();
        ratios.sort_by(f64::total_cmp);
        let (ours, bare, low, high) = (median(ours), median(bare), ratios[0], ratios[ROUNDS - 1]);
        println!(
            "{sessions:8} {ours:8.0} {batch:6} {bare:12.0}  {:.0}% ({low:.0} to {high:.0})",
            median(ratios)
        );
    }
    Ok(())
}

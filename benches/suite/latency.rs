//! How soon a message is acknowledged under load, and how soon `/stop` is answered in a flood.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use serde_json::json;
use tokio::sync::mpsc;
use turnlane::{Handle, InputState, NewInput};

use crate::{
    clients::{Connection, Outcome},
    http, load,
    measure::{self, Result, Series, Target, compare, micros_since, quantile, state},
    performer::{HOLD, Performer},
    process::patiently,
    site::Site,
};

const SESSIONS: usize = 1000;
const TIME: Duration = Duration::from_secs(3);

pub fn run() -> Result {
    let fsync = measure::fsync_time()?;
    println!(" through the handle");
    patiently(async {
        let directory = measure::scratch()?;
        let builder = load::builder(directory.path(), load::WIDE).runtime(load::Instantly);
        let handle = builder.start().await?;
        acknowledgements(fsync, async || Ok(Client::Handle(handle.clone()))).await?;
        handle.shutdown().await;
        Ok(())
    })?;
    println!(" over HTTP");
    patiently(async {
        let site = Site::new("")?;
        let _host = http::start_host(&site).await?;
        acknowledgements(fsync, async || Ok(Client::Http(Connection::open(site.address).await?)))
            .await
    })?;
    println!(" /stop, through the handle");
    patiently(stops())
}

enum Client {
    Handle(Handle),
    Http(Connection),
}

impl Client {
    /// Sends a message and then awaits its answer. Returns when it was acknowledged.
    async fn turn(&mut self, key: &str, turn: u64) -> Result<Instant> {
        let (id, text) = (uuid::Uuid::new_v4().to_string(), load::prompt(turn));
        let acknowledged;
        match self {
            Self::Handle(handle) => {
                handle.submit(key, NewInput::new(text).id(&*id)).await?;
                acknowledged = Instant::now();
                let reply = handle.outcome(key, id).await?.reply;
                load::check(turn, reply.as_ref().map(|reply| &*reply.text))?;
            }
            Self::Http(connection) => {
                let message = json!({ "id": id, "text": text }).to_string();
                connection.request(&format!("POST /v1/sessions/{key}/messages"), &message).await?;
                acknowledged = Instant::now();
                let line = format!("GET /v1/sessions/{key}/inputs/{id}?wait=true");
                connection.json::<Outcome>(&line, "").await?.check(turn)?;
            }
        }
        Ok(acknowledged)
    }
}

/// Finds the saturating load, then offers half of it. A message's time runs from when it was due,
/// so a stall counts against every message that it holds up.
async fn acknowledgements(fsync: f64, connect: impl AsyncFn() -> Result<Client>) -> Result {
    let mut clients = Vec::new();
    for session in 0..SESSIONS {
        let (mut client, key) = (connect().await?, format!("saturated-{session}"));
        clients.push(async move |turn| client.turn(&key, turn).await.map(drop));
    }
    let rate = load::saturate(TIME, clients).await? / 2.0;

    let (mut sessions, mut conversations) = (Vec::new(), Vec::new());
    for key in (0..SESSIONS).map(load::key) {
        let (mut client, (session, mut arrivals)) = (connect().await?, mpsc::unbounded_channel());
        client.turn(&key, 0).await?;
        sessions.push(session);
        conversations.push(actix_rt::spawn(async move {
            let mut times = Vec::new();
            while let Some(due) = arrivals.recv().await {
                let acknowledged = client.turn(&key, 1 + times.len() as u64).await?;
                times.push(acknowledged.duration_since(due).as_secs_f64() * 1e6);
            }
            Result::Ok(times)
        }));
    }
    std::thread::spawn(move || pace(rate, &sessions));
    let times =
        try_join_all(conversations).await?.into_iter().collect::<Result<Vec<_>>>()?.concat();
    state("offered, turns/s", rate, Target::None);
    for (name, at, target) in [("median", 0.5, Target::None), ("p99", 0.99, Target::AtMost(5.0))] {
        let time = Series::of(name, [quantile(times.clone(), at)]);
        compare("acknowledgement, µs", &time, &Series::of("fsync", [fsync]), target);
    }
    Ok(())
}

/// Tells the sessions in turn that a message is due, at random moments that average `rate` a
/// second. It needs a thread, since tokio's timers are only good to a millisecond.
fn pace(rate: f64, sessions: &[mpsc::UnboundedSender<Instant>]) {
    let (mut due, end) = (Instant::now(), Instant::now() + TIME);
    for session in sessions.iter().cycle() {
        due += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        if due > end || session.send(due).is_err() {
            return;
        }
    }
}

/// Stops a run again and again: alone, beside half the saturating load, and beside all of it.
async fn stops() -> Result {
    let directory = measure::scratch()?;
    let handle = load::builder(directory.path(), load::WIDE).runtime(Performer).start().await?;
    let alone = stop_for(&handle, TIME / 3).await?;
    let (rate, flooded) =
        tokio::try_join!(load::converse(&handle, SESSIONS, TIME), stop_for(&handle, TIME))?;

    let (mut sessions, mut conversations) = (Vec::new(), Vec::new());
    for key in (0..SESSIONS).map(load::key) {
        let (handle, (session, mut arrivals)) = (handle.clone(), mpsc::unbounded_channel());
        sessions.push(session);
        conversations.push(actix_rt::spawn(async move {
            while arrivals.recv().await.is_some() {
                load::ask(&handle, &key, 0).await?;
            }
            Result::Ok(())
        }));
    }
    std::thread::spawn(move || pace(rate / 2.0, &sessions));
    let loaded = stop_for(&handle, TIME).await?;
    try_join_all(conversations).await?.into_iter().collect::<Result>()?;
    handle.shutdown().await;

    let fsync = Series::of("fsync", [measure::fsync_time()?]);
    for (name, times, target) in [
        ("alone", alone, Target::None),
        ("at half load", loaded, Target::AtMost(5.0)),
        ("saturated", flooded, Target::AtMost(5.0)),
    ] {
        let [median, slow] = [0.5, 0.99].map(|at| Series::of(name, [quantile(times.clone(), at)]));
        compare("median, µs", &median, &fsync, Target::None);
        compare("p99, µs", &slow, &fsync, target);
    }
    Ok(())
}

/// Returns how long each `/stop` took to be answered, in microseconds.
async fn stop_for(handle: &Handle, time: Duration) -> Result<Vec<f64>> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < time {
        let held = handle.submit("quiet", HOLD).await?.status.id;
        let sent = Instant::now();
        let answer = handle.submit("quiet", "/stop").await?.status.reply;
        times.push(micros_since(sent));
        if answer.is_none() || handle.outcome("quiet", held).await?.state != InputState::Aborted {
            return Err("/stop did not stop the run".into());
        }
    }
    Ok(times)
}

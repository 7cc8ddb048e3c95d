//! How the cost grows with the number of sessions, live and stored.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use crate::{
    load,
    measure::{self, Result, Series, Target, alternate, compare, on_actix, scratch, state},
};

/// Long enough for each of 100,000 sessions to take a few turns.
const TIME: Duration = Duration::from_secs(5);

pub fn run() -> Result {
    let [few, many, scattered] = alternate(
        3,
        [
            ("1,000", &mut || on_actix(live(1000, 1000))),
            ("100,000", &mut || on_actix(live(100_000, 100_000))),
            ("100,000, 1,000 at a time in no order", &mut || on_actix(live(100_000, 1000))),
        ],
    )?;
    compare("turns/s by live sessions", &many, &few, Target::AtLeast(0.7));
    compare("turns/s by live sessions", &scattered, &few, Target::AtLeast(0.7));

    let [few, many] = [1000, 1_000_000].map(|size| {
        let directory = scratch()?;
        on_actix(fill(directory.path(), size))?;
        measure::figures::<[f64; 2]>(measure::part("stored-sessions")?.arg(directory.path()))
    });
    let (few, many) = (few?, many?);
    let (few_start, many_start) =
        (Series::of("1,000", [few[0]]), Series::of("1,000,000", [many[0]]));
    compare("start-up by stored sessions, µs", &many_start, &few_start, Target::None);
    state("peak resident with 1,000,000, MiB", many[1], Target::AtMost(100.0));
    Ok(())
}

/// Every session takes a turn first, so that all are live. Each client has its own share of them.
pub async fn live(sessions: usize, clients: usize) -> Result<f64> {
    let directory = scratch()?;
    let handle = load::start(directory.path()).await?;
    load::converse(&handle, sessions, Duration::ZERO).await?;
    let client = |first: usize| {
        let handle = handle.clone();
        let keys: Vec<_> = (first..sessions).step_by(clients).map(load::key).collect();
        async move |turn| load::ask(&handle, &keys[fastrand::usize(..keys.len())], turn).await
    };
    let rate = load::saturate(TIME, (0..clients).map(client).collect::<Vec<_>>()).await?;
    if handle.status().await?.live_sessions != sessions as u64 {
        return Err("some sessions were evicted".into());
    }
    handle.shutdown().await;
    Ok(rate)
}

/// Gives each of `sessions` one real turn, in a new service for every 20,000.
async fn fill(directory: &Path, sessions: usize) -> Result {
    let all: Vec<_> = (0..sessions).collect();
    for some in all.chunks(20_000) {
        let handle = load::start(directory).await?;
        let client = |session: &usize| {
            let (handle, key) = (handle.clone(), load::key(*session));
            async move |turn| load::ask(&handle, &key, turn).await
        };
        load::saturate(Duration::ZERO, some.iter().map(client)).await?;
        handle.shutdown().await;
    }
    Ok(())
}

/// Prints the median start-up time, and the peak memory once 1,000 of the sessions have woken.
pub async fn stored(directory: &Path) -> Result {
    let mut times = Vec::new();
    for _ in 0..51 {
        let start = Instant::now();
        let handle = load::start(directory).await?;
        times.push(measure::micros_since(start));
        handle.shutdown().await;
    }
    let handle = load::start(directory).await?;
    load::converse(&handle, 1000, Duration::ZERO).await?;
    handle.status().await?;
    println!(
        "{:?}",
        [measure::quantile(times, 0.5), measure::memory(std::process::id(), "VmHWM")?]
    );
    handle.shutdown().await;
    Ok(())
}

//! A grant and a cancel in a lane of one slot, with few and with many waiters.

use std::{collections::VecDeque, time::Instant};

use tokio::{sync::mpsc, task::JoinHandle};
use turnlane::Handle;

use crate::{
    load,
    measure::{ROUNDS, Result, Series, Target, compare, micros_since, on_actix, scratch},
};

/// Each timing removes this many waiters, which are then replaced.
const STEP: usize = 20;
const STEPS: usize = 500;

pub fn run() -> Result {
    let (mut grants, mut cancels) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for (side, waiters) in [100_000, 100].into_iter().enumerate() {
            let (grant, cancel) = on_actix(measure(waiters))?;
            grants[side].push(grant);
            cancels[side].push(cancel);
        }
    }
    for (unit, [many, few]) in
        [("a grant by waiters, µs", grants), ("a cancel by waiters, µs", cancels)]
    {
        compare(unit, &Series::of("100,000", many), &Series::of("100", few), Target::AtMost(2.0));
    }
    Ok(())
}

/// The work in the lane, oldest first. Each holds the slot, once it has it, until it is dropped.
struct Line {
    handle: Handle,
    work: VecDeque<(usize, JoinHandle<()>)>,
    made: usize,
    started: mpsc::Sender<usize>,
}

impl Line {
    async fn add(&mut self, count: usize) {
        for number in self.made..self.made + count {
            let (handle, started) = (self.handle.clone(), self.started.clone());
            let hold = async move {
                _ = started.send(number).await;
                std::future::pending::<()>().await;
            };
            let task = async move { drop(handle.run(load::key(number), "main", hold).await) };
            self.work.push_back((number, actix_rt::spawn(task)));
            // New sessions start in any order, and this line must be in a known one.
            self.settle().await;
        }
        self.made += count;
    }

    /// Waits until the lane has exactly this work.
    async fn settle(&self) {
        loop {
            let lanes = self.handle.lanes().await;
            let main = lanes.iter().find(|lane| lane.name.as_str() == "main");
            if main.is_some_and(|lane| lane.active + lane.waiting == self.work.len()) {
                return;
            }
        }
    }
}

/// Returns the mean times of a grant, and of a cancel anywhere in the line.
pub async fn measure(waiters: usize) -> Result<(f64, f64)> {
    let directory = scratch()?;
    let handle = load::builder(directory.path(), 1).start().await?;
    let (started, mut starts) = mpsc::channel(1);
    let mut line = Line { handle, work: VecDeque::new(), made: 0, started };
    line.add(1 + waiters).await;
    starts.recv().await;
    let (mut granting, mut cancelling) = (0.0, 0.0);
    for _ in 0..STEPS {
        let start = Instant::now();
        for _ in 0..STEP {
            line.work.pop_front().inspect(|(_, holder)| holder.abort());
            if starts.recv().await != line.work.front().map(|(number, _)| *number) {
                return Err("a slot was granted out of turn".into());
            }
        }
        granting += micros_since(start);
        line.add(STEP).await;

        let pick = |_| line.work.remove(fastrand::usize(1..line.work.len()));
        let cancelled: Vec<_> = (0..STEP).filter_map(pick).collect();
        let start = Instant::now();
        cancelled.iter().for_each(|(_, waiter)| waiter.abort());
        line.settle().await;
        cancelling += micros_since(start);
        line.add(STEP).await;
    }
    line.work.iter().for_each(|(_, work)| work.abort());
    line.handle.shutdown().await;
    Ok((granting / (STEP * STEPS) as f64, cancelling / (STEP * STEPS) as f64))
}

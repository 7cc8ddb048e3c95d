//! What a service counts and times, and its text for Prometheus.
//!
//! Every label's value comes from an enum or the configuration, so no caller can add a series.
//! Each series is looked up once, at the start: a turn pays only for the additions.

mod process;
mod scrape;

use std::{collections::HashMap, sync::Arc, time::Duration};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};

pub(crate) use self::{process::Process, scrape::Scrape};
use crate::types::{EventKind, Health, InputState, RunOutcome, names::Named};

/// Upper bounds, in seconds, for whatever waits on a model.
const SLOW: [f64; 13] = [0.01, 0.1, 0.5, 1., 2., 5., 10., 30., 60., 120., 300., 900., 3600.];
/// Upper bounds, in seconds, for whatever waits on the disk.
const FAST: [f64; 11] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1., 5.];
const BATCHES: [f64; 10] = [1., 2., 4., 8., 16., 32., 64., 128., 256., 512.];

/// The label of the lanes whose names were made up by a caller.
pub(crate) const OTHER_LANES: &str = "(other)";

/// A metric with one label.
type By<M> = Family<[(&'static str, String); 1], M>;

pub(crate) struct Metrics {
    registry: Registry,
    inputs: Counters<InputState>,
    /// Answered, failed and aborted.
    runs: [Counter; 3],
    watchdog: Counters<Health>,
    waits: By<Histogram>,
    run_times: HashMap<Arc<str>, Histogram>,
    commit_sizes: Histogram,
    commit_times: Histogram,
    pub failed_commits: Counter,
}

impl Metrics {
    pub fn new<'a>(agents: impl IntoIterator<Item = &'a Arc<str>>) -> Arc<Self> {
        let mut registry = Registry::with_prefix("turnlane");
        let mut counters = |name: &str, help: &str| {
            let family = By::<Counter>::default();
            registry.register(name, help, family.clone());
            family
        };
        let inputs = counters("input_outcomes", "Inputs that have reached an outcome");
        let runs = counters("run_outcomes", "Runs that have ended");
        let watchdog = counters("watchdog_events", "The watchdog's reports");

        let slow = || By::<Histogram>::new_with_constructor(|| Histogram::new(SLOW));
        let (waits, run_times) = (slow(), slow());
        let (commit_sizes, commit_times) = (Histogram::new(BATCHES), Histogram::new(FAST));
        let failed_commits = Counter::default();
        registry.register("lane_wait_seconds", "How long work waited for a slot", waits.clone());
        registry.register("run_seconds", "How long a run took", run_times.clone());
        registry.register("commit_writes", "Writes that shared a commit", commit_sizes.clone());
        registry.register("commit_seconds", "How long a commit took", commit_times.clone());
        registry.register("commit_failures", "Commits that failed", failed_commits.clone());

        let timed = |agent: &Arc<str>| {
            (agent.clone(), run_times.get_or_create_owned(&label("agent", agent)))
        };
        Arc::new(Self {
            registry,
            inputs: Counters::new(&inputs, "outcome", InputState::is_outcome),
            runs: ["answered", "failed", "aborted"]
                .map(|outcome| runs.get_or_create_owned(&label("outcome", outcome))),
            watchdog: Counters::new(&watchdog, "health", |_| true),
            run_times: agents.into_iter().map(timed).collect(),
            waits,
            commit_sizes,
            commit_times,
            failed_commits,
        })
    }

    pub fn count(&self, event: &EventKind) {
        let [answered, failed, aborted] = &self.runs;
        match event {
            EventKind::Input(status) if status.state.is_outcome() => self.inputs.add(status.state),
            EventKind::RunEnded { outcome, .. } => match outcome {
                RunOutcome::Answered => _ = answered.inc(),
                RunOutcome::Failed { .. } => _ = failed.inc(),
                RunOutcome::Aborted { .. } => _ = aborted.inc(),
            },
            EventKind::Watchdog { health, .. } => self.watchdog.add(*health),
            _ => {}
        }
    }

    pub fn waits(&self, lane: &str) -> Waits {
        Waits(self.waits.get_or_create_owned(&label("lane", lane)))
    }

    pub fn ran(&self, agent: &str, took: Duration) {
        self.run_times.get(agent).inspect(|times| times.observe(took.as_secs_f64()));
    }

    pub fn committed(&self, writes: usize, took: Duration) {
        self.commit_sizes.observe(writes as f64);
        self.commit_times.observe(took.as_secs_f64());
    }
}

/// One lane's record of waits for a slot.
pub(crate) struct Waits(Histogram);

impl Waits {
    pub fn add(&self, waited: Duration) {
        self.0.observe(waited.as_secs_f64());
    }
}

/// A counter for each variant. All exist from the start, so that the first event shows as a rise.
struct Counters<T>(Vec<(T, Counter)>);

impl<T: Named> Counters<T> {
    fn new(family: &By<Counter>, name: &'static str, is_counted: fn(T) -> bool) -> Self {
        let counter = |it: T| (it, family.get_or_create_owned(&label(name, it)));
        Self(T::ALL.iter().copied().filter(|it| is_counted(*it)).map(counter).collect())
    }

    fn add(&self, variant: T) {
        if let Some((_, counter)) = self.0.iter().find(|(it, _)| *it == variant) {
            counter.inc();
        }
    }
}

fn label(name: &'static str, value: impl ToString) -> [(&'static str, String); 1] {
    [(name, value.to_string())]
}

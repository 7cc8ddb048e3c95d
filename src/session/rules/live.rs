//! The clocks of a run's task, and the watchdog that reads them.
//!
//! The clocks advance only when they are read, and by one watchdog interval at most. They are read
//! at least that often, so the only time they lose is time that the process was frozen.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    config::WatchdogConfig,
    types::{AbortCause, Health, RunId},
};

pub(super) struct Live {
    pub run: RunId,
    /// Why it was told to stop and, until its task has been dropped, when that is due.
    pub stopping: Option<(AbortCause, Option<Instant>)>,
    pub in_model_call: bool,
    /// The launched calls, each with the age up to which it may be silent.
    pub launched: Vec<(Arc<str>, Duration)>,
    /// What it has streamed since the transcript last grew, as far as that is kept, and its length.
    pub preview: String,
    pub streamed: usize,
    /// What the watchdog found when it last looked.
    pub health: Option<Health>,
    pub age: Duration,
    /// How long it has held its slot.
    worked: Duration,
    /// How long it has held its slot since its last progress.
    silent: Duration,
    seated: bool,
    read_at: Instant,
    /// How long it may hold its slot. Zero means for ever.
    timeout: Duration,
    watchdog: WatchdogConfig,
    /// The ages of the next look and of the next repeated report, and the gap after that report.
    next_look: Duration,
    next_report: Duration,
    report_gap: Duration,
}

/// What the clocks call for.
#[derive(Default)]
pub(super) struct Findings {
    pub report: Option<Health>,
    pub abort: Option<AbortCause>,
}

impl Live {
    pub fn new(run: RunId, timeout: Duration, watchdog: WatchdogConfig, now: Instant) -> Self {
        Self {
            run,
            stopping: None,
            in_model_call: false,
            launched: Vec::new(),
            preview: String::new(),
            streamed: 0,
            health: None,
            age: Duration::ZERO,
            worked: Duration::ZERO,
            silent: Duration::ZERO,
            seated: true,
            read_at: now,
            timeout,
            watchdog,
            next_look: watchdog.interval,
            next_report: Duration::ZERO,
            report_gap: watchdog.interval,
        }
    }

    pub fn launched_ids(&self) -> Vec<Arc<str>> {
        self.launched.iter().map(|(id, _)| id.clone()).collect()
    }

    pub fn progress(&mut self, now: Instant) {
        self.read_clocks(now);
        self.silent = Duration::ZERO;
    }

    pub fn set_seated(&mut self, seated: bool, now: Instant) {
        self.read_clocks(now);
        self.seated = seated;
    }

    /// The moment at which the run will be `age` old.
    pub fn when_aged(&self, age: Duration) -> Instant {
        self.read_at + age.saturating_sub(self.age)
    }

    pub fn next_wake(&self) -> Instant {
        let deadline = match self.stopping {
            Some((_, drop_at)) => drop_at,
            None => self.time_left().map(|left| self.read_at + left),
        };
        let look = self.when_aged(self.next_look);
        deadline.map_or(look, |deadline| deadline.min(look))
    }

    pub fn inspect(&mut self, now: Instant) -> Findings {
        self.read_clocks(now);
        let mut findings = Findings::default();
        if self.time_left() == Some(Duration::ZERO) {
            findings.abort = Some(AbortCause::Timeout);
        }
        if self.age < self.next_look {
            return findings;
        }
        self.next_look = self.age + self.watchdog.interval;
        if self.stopping.is_some()
            || self.age < self.watchdog.warn_after.min(self.watchdog.abort_after)
        {
            return findings;
        }
        let health = self.classify();
        if self.health.replace(health) != Some(health) {
            (self.next_report, self.report_gap) = (self.age, self.watchdog.interval);
        }
        if self.age >= self.next_report {
            self.report_gap *= 2;
            self.next_report = self.age + self.report_gap;
            findings.report = Some(health);
        }
        if health == Health::Stalled && self.silent >= self.watchdog.abort_after {
            findings.abort = Some(AbortCause::Watchdog);
        }
        findings
    }

    fn classify(&self) -> Health {
        let WatchdogConfig { warn_after, abort_after, interval } = self.watchdog;
        let patience = if self.in_model_call { abort_after } else { warn_after.min(abort_after) };
        // A call at the end of its time gets one more look, so that the tool fails and not the run.
        let within_timeout = self.launched.iter().any(|(_, until)| self.age <= *until + interval);
        match !self.seated || within_timeout || self.silent < patience {
            true => Health::LongRunning,
            false => Health::Stalled,
        }
    }

    /// What remains of its timeout, while that is counting down.
    fn time_left(&self) -> Option<Duration> {
        (self.seated && !self.timeout.is_zero()).then(|| self.timeout.saturating_sub(self.worked))
    }

    fn read_clocks(&mut self, now: Instant) {
        let passed = now.saturating_duration_since(self.read_at).min(self.watchdog.interval);
        self.read_at = now;
        self.age += passed;
        if self.seated {
            self.worked += passed;
            self.silent += passed;
        }
    }
}

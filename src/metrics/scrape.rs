//! The gauges. They are read when asked for, so they cost a turn nothing and cannot drift.

use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::gauge::{ConstGauge, Gauge},
    registry::Registry,
};

use super::{By, Metrics, OTHER_LANES, Process, label};
use crate::{
    config::Config,
    types::{LaneView, ServiceView, TaskStatus, names::Named},
};

/// The service at one moment.
pub(crate) struct Scrape<'a> {
    pub config: &'a Config,
    pub view: ServiceView,
    pub database_bytes: u64,
    pub log_bytes: u64,
    pub process: Process,
}

impl Metrics {
    /// Every metric, in Prometheus's text format.
    pub fn encode(&self, scrape: &Scrape<'_>) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry)
            .and_then(|()| encode(&mut text, &scrape.gauges()))
            .expect("a string takes any text");
        text
    }
}

impl Scrape<'_> {
    fn gauges(&self) -> Registry {
        let Self { config, view, process, .. } = self;
        let mut registry = Registry::default();
        let own = registry.sub_registry_with_prefix("turnlane");

        let lanes = |count: fn(&LaneView) -> usize| {
            gauges(
                "lane",
                view.lanes.iter().map(|lane| {
                    let is_named = config.names_lane(&lane.name);
                    (if is_named { lane.name.as_str() } else { OTHER_LANES }, count(lane) as u64)
                }),
            )
        };
        own.register("lane_slots", "A lane's limit", lanes(|lane| lane.slots));
        own.register("lane_active", "Slots that are taken", lanes(|lane| lane.active));
        own.register("lane_waiting", "Work that waits for a slot", lanes(|lane| lane.waiting));

        let inputs = [
            ("waiting", view.waiting),
            ("consumed", view.consumed),
            ("interrupted", view.interrupted),
        ];
        own.register("open_inputs", "Inputs that are not settled", gauges("state", inputs));
        let tasks = TaskStatus::ALL.iter().map(|status| {
            (status.as_str(), view.tasks.by_status.get(status).copied().unwrap_or(0))
        });
        own.register("tasks", "Task records in the ledger", gauges("status", tasks));
        let findings = [("warn", view.tasks.audit_warnings), ("error", view.tasks.audit_errors)];
        own.register("audit_findings", "The task audit's findings", gauges("severity", findings));

        for (name, help, value) in [
            ("stored_sessions", "Sessions in the store", view.sessions),
            ("live_sessions", "Sessions in memory", view.live_sessions),
            ("outbox_depth", "Output that a channel has yet to take", view.outbox),
            ("database_bytes", "The size of the database file", self.database_bytes),
            ("wal_bytes", "The size of its write-ahead log", self.log_bytes),
        ] {
            own.register(name, help, ConstGauge::new(value));
        }
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory", process.resident_bytes),
            ("process_open_fds", "Open file descriptors", process.open_fds),
            ("process_max_fds", "The limit on file descriptors", process.max_fds),
        ] {
            if let Some(value) = value {
                registry.register(name, help, ConstGauge::new(value));
            }
        }
        registry
    }
}

/// Values with the same label are added up.
fn gauges<'a>(name: &'static str, values: impl IntoIterator<Item = (&'a str, u64)>) -> By<Gauge> {
    let family = By::<Gauge>::default();
    for (value, count) in values {
        family.get_or_create(&label(name, value)).inc_by(count.try_into().unwrap_or(i64::MAX));
    }
    family
}

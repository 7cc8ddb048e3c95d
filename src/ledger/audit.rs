//! What an audit finds in a task or a flow.

use std::collections::BTreeMap;

use super::MINUTE;
use crate::types::{
    Audit, AuditCode, AuditCounts, AuditFilter, AuditSummary, DeliveryStatus, Finding, FlowRecord,
    FlowStatus, NotifyPolicy, Paging, Severity, SyncMode, TaskRecord, TaskStatus, text,
};

/// The findings about a task that do not depend on the time, as bits. The store counts tasks by
/// them, so that an audit's totals cost the same however large the ledger is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Flaws(pub u8);

impl Flaws {
    /// Stored, so the order is part of the format.
    const CODES: [AuditCode; 4] = [
        AuditCode::Lost,
        AuditCode::DeliveryFailed,
        AuditCode::MissingCleanup,
        AuditCode::InconsistentTimestamps,
    ];

    pub fn of(task: &TaskRecord) -> Self {
        let times = [Some(task.created_at), task.started_at, task.ended_at];
        let found = [
            task.status == TaskStatus::Lost,
            task.delivery_status == DeliveryStatus::Failed
                && task.notify_policy != NotifyPolicy::Silent,
            !task.status.is_active() && task.cleanup_after.is_none(),
            !times.iter().flatten().is_sorted()
                || task.status.is_active() == task.ended_at.is_some(),
        ];
        Self((0..).zip(found).map(|(bit, is_found)| u8::from(is_found) << bit).sum())
    }

    pub fn codes(self) -> impl Iterator<Item = AuditCode> {
        (0..).zip(Self::CODES).filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, code)| code)
    }

    /// Every set of flaws that has `code`, or any code.
    pub fn with(code: Option<AuditCode>) -> impl Iterator<Item = Self> {
        (1..1 << Self::CODES.len())
            .map(Self)
            .filter(move |flaws| flaws.codes().any(|has| code.is_none_or(|code| code == has)))
    }
}

pub(crate) fn task_findings(task: &TaskRecord, now: i64) -> impl Iterator<Item = Finding> {
    let stale = match task.status {
        TaskStatus::Queued if now - task.created_at > 10 * MINUTE => Some(AuditCode::StaleQueued),
        TaskStatus::Running if now - task.started_at.unwrap_or(task.created_at) > 30 * MINUTE => {
            Some(AuditCode::StaleRunning)
        }
        _ => None,
    };
    let is_overdue = task.cleanup_after.is_some_and(|at| at <= now);
    stale.into_iter().chain(Flaws::of(task).codes()).map(move |code| Finding {
        severity: severity(code, is_overdue),
        code,
        task_id: Some(task.task_id.clone()),
        flow_id: None,
        title: task.title(),
        age_ms: now - task.last_event_at,
    })
}

/// `has_tasks` and `has_blocker` say whether the ledger has any of its tasks, and the one that blocks it.
pub(crate) fn flow_findings(
    flow: &FlowRecord,
    has_tasks: bool,
    has_blocker: bool,
    now: i64,
) -> impl Iterator<Item = Finding> {
    let is_stale = |status| flow.status == status && now - flow.updated_at > 30 * MINUTE;
    let is_managed = flow.sync_mode == SyncMode::Managed;
    let found = [
        (AuditCode::StaleRunning, is_managed && is_stale(FlowStatus::Running)),
        (AuditCode::StaleWaiting, is_stale(FlowStatus::Waiting)),
        (AuditCode::StaleBlocked, is_stale(FlowStatus::Blocked)),
        (AuditCode::CancelStuck, flow.cancel_requested_at.is_some_and(|at| now - at > 5 * MINUTE)),
        (AuditCode::MissingLinkedTasks, !is_managed && !has_tasks),
        (AuditCode::BlockedTaskMissing, flow.blocked_task_id.is_some() && !has_blocker),
        (
            AuditCode::InconsistentTimestamps,
            flow.updated_at < flow.created_at || flow.ended_at.is_some(),
        ),
    ];
    found.into_iter().filter(|(_, is_found)| *is_found).map(move |(code, _)| Finding {
        severity: severity(code, false),
        code,
        task_id: None,
        flow_id: Some(flow.flow_id.clone()),
        title: text::line(&flow.goal, 60),
        age_ms: now - flow.updated_at,
    })
}

fn severity(code: AuditCode, is_overdue: bool) -> Severity {
    match code {
        AuditCode::StaleRunning | AuditCode::RestoreFailed => Severity::Error,
        AuditCode::Lost if is_overdue => Severity::Error,
        _ => Severity::Warn,
    }
}

/// An audit in the making.
pub(crate) struct Tally {
    filter: AuditFilter,
    /// By whether it is about a flow, its code and its severity.
    counts: BTreeMap<(bool, AuditCode, Severity), u64>,
    findings: Vec<Finding>,
}

impl Tally {
    pub fn new(filter: AuditFilter) -> Self {
        Self { filter, counts: BTreeMap::new(), findings: Vec::new() }
    }

    /// How many findings of each kind are worth reading.
    pub fn limit(&self) -> usize {
        Paging { cursor: None, limit: self.filter.limit }.size()
    }

    /// Counts tasks by their flaws, without listing them.
    pub fn count_flaws(&mut self, flaws: Flaws, count: u64, overdue: u64) {
        for code in flaws.codes() {
            for (is_overdue, count) in [(true, overdue), (false, count - overdue)] {
                *self.counts.entry((false, code, severity(code, is_overdue))).or_default() += count;
            }
        }
    }

    /// Lists a finding, and counts it unless [`Self::count_flaws`] does.
    pub fn add(&mut self, finding: Finding) {
        let is_flow = finding.flow_id.is_some();
        if is_flow || !Flaws::CODES.contains(&finding.code) {
            *self.counts.entry((is_flow, finding.code, finding.severity)).or_default() += 1;
        }
        if self.passes(finding.code, finding.severity) {
            self.findings.push(finding);
        }
    }

    pub fn finish(mut self) -> Audit {
        let (mut summary, mut filtered_count) = (AuditSummary::default(), 0);
        for (&(is_flow, code, severity), &count) in
            self.counts.iter().filter(|(_, count)| **count > 0)
        {
            let own = if is_flow { &mut summary.task_flows } else { &mut summary.tasks };
            for AuditCounts { total, warnings, errors, by_code } in [own, &mut summary.combined] {
                *total += count;
                *if severity == Severity::Error { errors } else { warnings } += count;
                *by_code.entry(code).or_default() += count;
            }
            filtered_count += count * u64::from(self.passes(code, severity));
        }
        self.findings.sort_by_key(|finding| (finding.severity, finding.age_ms));
        self.findings.truncate(self.limit());
        let (count, displayed) = (summary.combined.total, self.findings.len() as u64);
        Audit {
            count,
            filtered_count,
            displayed,
            filters: self.filter,
            summary,
            findings: self.findings,
        }
    }

    fn passes(&self, code: AuditCode, severity: Severity) -> bool {
        self.filter.code.is_none_or(|only| only == code)
            && self.filter.severity.is_none_or(|only| only == severity)
    }
}

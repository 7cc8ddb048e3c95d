//! The SQL for counting, auditing and sweeping the task ledger. None of it reads a record that is
//! neither active, flawed nor due.

use rusqlite::params;

use super::{
    tasks::ACTIVE,
    tx::{Result, Tx},
    within::{confined, reaches, rows_of},
};
use crate::{
    ledger::{Flaws, Tally, Task, flow_findings, task_findings},
    types::{
        Audit, AuditCode, AuditFilter, Confinement, Finding, FlowRecord, SessionKey, Severity,
        TaskRuntime, TaskStatus, TaskSummary,
    },
};

impl Tx<'_> {
    /// Counts the tasks of one agent, or of all with the audit's totals too.
    pub fn task_summary(&self, agent: Option<&str>, within: &Confinement) -> Result<TaskSummary> {
        let own = rows_of("task_runs", "owner_key", within);
        let of_agent = "(?1 IS NULL OR agent_id = ?1)";
        let mut query = self.db.prepare_cached(&if within.is_confined() {
            format!(
                "SELECT runtime, status, count(*) FROM task_runs NOT INDEXED
                 WHERE {own} AND {of_agent} GROUP BY 1, 2"
            )
        } else {
            format!("SELECT runtime, status, count FROM task_counts WHERE count > 0 AND {own} AND {of_agent}")
        })?;
        let mut summary = TaskSummary::default();
        for row in query
            .query_map(confined(within, &[&agent]), |row| <(String, String, i64)>::try_from(row))?
        {
            let (runtime, status, count) = row?;
            let count = count as u64;
            summary.tracked += count;
            if let Some((runtime, status)) =
                TaskRuntime::from_name(&runtime).zip(TaskStatus::from_name(&status))
            {
                summary.active += count * u64::from(status.is_active());
                summary.issues += count * u64::from(status.is_issue());
                *summary.by_status.entry(status).or_default() += count;
                *summary.by_runtime.entry(runtime).or_default() += count;
            }
        }
        if agent.is_none() {
            let audit = self.tally(AuditFilter::default(), within)?.finish().summary.combined;
            (summary.audit_errors, summary.audit_warnings) = (audit.errors, audit.warnings);
        }
        Ok(summary)
    }

    pub fn audit(&self, filter: AuditFilter, within: &Confinement) -> Result<Audit> {
        let mut tally = self.tally(filter, within)?;
        if within.is_confined() {
            return Ok(tally.finish());
        }
        let limit = tally.limit() as i64;
        for Flaws(flaws) in Flaws::with(filter.code) {
            // Lost tasks past their cleanup time are errors, so both sides of it are read.
            for side in
                ["cleanup_after <= ?2", "cleanup_after > ?2", "cleanup_after IS NULL AND ?2 = ?2"]
            {
                let condition = format!(
                    "flaws > 0 AND flaws = ?1 AND {side} AND NOT +{ACTIVE} ORDER BY cleanup_after DESC LIMIT ?3"
                );
                for task in self.records_where(&condition, params![flaws, self.now, limit])? {
                    task_findings(&task, self.now).for_each(|finding| tally.add(finding));
                }
            }
        }
        Ok(tally.finish())
    }

    /// Counts every finding, and lists those about active records.
    fn tally(&self, filter: AuditFilter, within: &Confinement) -> Result<Tally> {
        let mut tally = Tally::new(filter);
        match within.is_confined() {
            true => self.tally_tasks_within(&mut tally, within)?,
            false => self.tally_tasks(&mut tally)?,
        }
        self.tally_flows(&mut tally, within)?;
        Ok(tally)
    }

    fn tally_tasks(&self, tally: &mut Tally) -> Result<()> {
        let mut flawed = self.db.prepare_cached(
            "SELECT flaws, sum(count), iif(flaws & 1, (
                 SELECT count(*) FROM task_runs
                 WHERE task_runs.flaws > 0 AND task_runs.flaws = task_counts.flaws AND cleanup_after <= ?), 0)
             FROM task_counts WHERE flaws > 0 GROUP BY flaws",
        )?;
        for row in flawed.query_map([self.now], |row| <(u8, i64, i64)>::try_from(row))? {
            let (flaws, count, overdue) = row?;
            tally.count_flaws(Flaws(flaws), count as u64, overdue as u64);
        }
        for task in self.records_where(ACTIVE, [])? {
            task_findings(&task, self.now).for_each(|finding| tally.add(finding));
        }
        Ok(())
    }

    fn tally_flows(&self, tally: &mut Tally, within: &Confinement) -> Result<()> {
        let mut flows = self.db.prepare_cached(&format!(
            "SELECT flow_id, record, EXISTS (SELECT 1 FROM task_runs WHERE task_runs.flow_id = flow_runs.flow_id)
             FROM flow_runs WHERE prune_at IS NULL AND {}",
            reaches("flow_runs.owner_key")
        ))?;
        for row in
            flows.query_map(confined(within, &[]), |row| <(String, String, bool)>::try_from(row))?
        {
            let (id, record, has_tasks) = row?;
            match serde_json::from_str::<FlowRecord>(&record) {
                Ok(flow) => {
                    let has_blocker = flow
                        .blocked_task_id
                        .as_ref()
                        .map(|task| self.task(task))
                        .transpose()?
                        .flatten()
                        .is_some_and(|task| within.allows(&task.record.owner_key));
                    flow_findings(&flow, has_tasks, has_blocker, self.now)
                        .for_each(|finding| tally.add(finding));
                }
                Err(error) => tally.add(Finding {
                    severity: Severity::Error,
                    code: AuditCode::RestoreFailed,
                    task_id: None,
                    flow_id: Some(id.into()),
                    title: format!("the record is unreadable at column {}", error.column()),
                    age_ms: 0,
                }),
            }
        }
        Ok(())
    }

    /// Up to `limit` ended tasks that have no cleanup time.
    pub fn tasks_to_repair(&self, limit: u32) -> Result<Vec<Task>> {
        let sets: Vec<_> =
            Flaws::with(Some(AuditCode::MissingCleanup)).map(|flaws| flaws.0.to_string()).collect();
        self.tasks_where(&format!("flaws > 0 AND flaws IN ({}) LIMIT ?", sets.join(", ")), [limit])
    }

    /// How many tasks and how many flows are due to be pruned, and when the next record will be.
    pub fn prunable(&self) -> Result<(u64, u64, Option<i64>)> {
        let mut query = self.db.prepare_cached(
            "SELECT (SELECT count(*) FROM task_runs WHERE prune_at <= ?1),
                    (SELECT count(*) FROM flow_runs WHERE prune_at <= ?1),
                    (SELECT min(at) FROM (SELECT min(prune_at) AS at FROM task_runs WHERE prune_at > ?1
                                UNION ALL SELECT min(prune_at) FROM flow_runs WHERE prune_at > ?1))",
        )?;
        let (tasks, flows, next): (i64, i64, _) =
            query.query_row([self.now], |row| row.try_into())?;
        Ok((tasks as u64, flows as u64, next))
    }

    /// Up to `limit` of the children's sessions that have outlived their task records, last changed
    /// `before`, and are kept by no task, flow, job, open input or undelivered output. Each comes
    /// with a number to go on `after`.
    pub fn orphans(&self, after: i64, before: i64, limit: u32) -> Result<Vec<(i64, SessionKey)>> {
        let mut query = self.db.prepare_cached(
            "SELECT id, key FROM orphan_sessions CROSS JOIN sessions ON id = session
             WHERE session > ? AND updated_at <= ?
               AND NOT EXISTS (SELECT 1 FROM task_runs WHERE owner_key = key)
               AND NOT EXISTS (SELECT 1 FROM flow_runs WHERE owner_key = key)
               AND NOT EXISTS (SELECT 1 FROM outbox WHERE outbox.session = sessions.id)
               AND NOT EXISTS (SELECT 1 FROM inputs WHERE inputs.session = sessions.id AND settled_at IS NULL)
               AND key NOT IN (SELECT key FROM cron_sessions)
               AND key NOT IN (SELECT record ->> 'session' FROM cron_jobs)
             ORDER BY session LIMIT ?",
        )?;
        let orphans = query.query_map(params![after, before, limit], |row| row.try_into())?;
        Ok(orphans.collect::<Result<_, _>>()?)
    }

    /// Deletes up to `limit` due tasks and as many flows, and returns how many of each.
    pub fn prune_ledger(&self, limit: u32) -> Result<(u64, u64)> {
        let prune = |table| {
            let due = format!(
                "DELETE FROM {table} WHERE row IN (SELECT row FROM {table} WHERE prune_at <= ? LIMIT ?)"
            );
            self.db
                .prepare_cached(&due)?
                .execute(params![self.now, limit])
                .map(|count| count as u64)
        };
        Ok((prune("task_runs")?, prune("flow_runs")?))
    }
}

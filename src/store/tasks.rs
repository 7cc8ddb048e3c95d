//! The task ledger's SQL.

use rusqlite::{OptionalExtension, Params, Row, params};

use super::{
    Profile,
    read::{length, page},
    sql::Json,
    tx::{Result, Tx},
};
use crate::{
    ledger::{Flaws, RunNews, Task, TaskDraft},
    types::{
        Caller, Error, FlowId, FlowRecord, Input, InputState, InputStatus, Page, Paging, RunId,
        SessionKey, SyncMode, TaskFilter, TaskId, TaskLink, TaskRecord, TaskRuntime, TaskStatus,
        text,
    },
};

pub(super) const ACTIVE: &str = "status IN ('queued', 'running')";

/// The task that a session is the child session of.
const CHILD: &str = "child_key = ? AND runtime IN ('subagent', 'acp') LIMIT 1";

fn record(row: &Row<'_>) -> rusqlite::Result<TaskRecord> {
    Ok(row.get::<_, Json<_>>(0)?.0)
}

/// Reading.
impl Tx<'_> {
    pub(super) fn tasks_where(&self, condition: &str, values: impl Params) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT record, state FROM task_runs JOIN task_delivery_state ON task = row WHERE {condition}"
        );
        let task =
            |row: &Row<'_>| Ok(Task { record: record(row)?, private: row.get::<_, Json<_>>(1)?.0 });
        Ok(self.db.prepare_cached(&sql)?.query_map(values, task)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn records_where(
        &self,
        condition: &str,
        values: impl Params,
    ) -> Result<Vec<TaskRecord>> {
        let mut query =
            self.db.prepare_cached(&format!("SELECT record FROM task_runs WHERE {condition}"))?;
        Ok(query.query_map(values, record)?.collect::<Result<_, _>>()?)
    }

    pub fn task(&self, id: &TaskId) -> Result<Option<Task>> {
        Ok(self.tasks_where("task_id = ?", [id.as_str()])?.pop())
    }

    /// The task with this id or run id, else the child whose session this is, else the session's
    /// newest active task, else its latest.
    pub fn find_task(&self, lookup: &str) -> Result<Task, Error> {
        let mut found = self.task(&lookup.into())?;
        if let (None, Ok(run)) = (&found, lookup.parse()) {
            found = self.tasks_where("run_id = ? ORDER BY row DESC LIMIT 1", [RunId(run)])?.pop();
        }
        if let (None, Ok(key)) = (&found, lookup.parse::<SessionKey>()) {
            for condition in [
                CHILD,
                "owner_key = ? AND ended_at IS NULL ORDER BY row DESC LIMIT 1",
                "owner_key = ? ORDER BY ended_at DESC LIMIT 1",
                "child_key = ? ORDER BY row DESC LIMIT 1",
            ] {
                if found.is_none() {
                    found = self.tasks_where(condition, [key.as_str()])?.pop();
                }
            }
        }
        found.ok_or_else(|| {
            let lookup = text::line(lookup, 80);
            Error::NotFound(format!(
                "no task matches `{lookup}`; give a task id, a run id or a session key"
            ))
        })
    }

    /// Newest first.
    pub fn tasks(&self, filter: TaskFilter, paging: Paging) -> Result<Page<TaskRecord>> {
        let (index, condition) = match (filter.runtime, filter.status) {
            (None, None) => ("NOT INDEXED", ""),
            (Some(_), None) => ("INDEXED BY tasks_by_runtime", "runtime = ?1 AND"),
            (None, Some(_)) => ("INDEXED BY tasks_by_status", "status = ?2 AND"),
            (Some(_), Some(_)) => ("INDEXED BY tasks_by_both", "runtime = ?1 AND status = ?2 AND"),
        };
        let sql = format!(
            "SELECT record, row FROM task_runs {index} WHERE {condition} row < ?3 ORDER BY row DESC"
        );
        let mut query = self.db.prepare_cached(&sql)?;
        let (runtime, status) =
            (filter.runtime.map(|it| it.as_str()), filter.status.map(|it| it.as_str()));
        let rows = query.query(params![runtime, status, paging.cursor.unwrap_or(i64::MAX)])?;
        Ok(page(rows, paging.size(), |row| Ok((record(row)?, row.get(1)?, length(row, 0)?)))?)
    }

    /// Up to `limit` of a session's active tasks, newest first, then of those that ended `since`.
    pub fn recent_tasks(
        &self,
        session: &SessionKey,
        since: i64,
        limit: u32,
    ) -> Result<Vec<TaskRecord>> {
        let key = session.as_str();
        let mut tasks = self.records_where(
            "owner_key = ? AND ended_at IS NULL ORDER BY row DESC LIMIT ?",
            params![key, limit],
        )?;
        let ended = "owner_key = ? AND ended_at >= ? ORDER BY ended_at DESC LIMIT ?";
        tasks.extend(self.records_where(ended, params![key, since, limit])?);
        Ok(tasks)
    }

    pub fn active_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where(ACTIVE, [])
    }

    /// The active children of `session`, and theirs, at any depth.
    pub fn descendants(&self, session: &SessionKey) -> Result<Vec<Task>> {
        let mut tasks =
            self.tasks_where(&format!("{ACTIVE} AND instr(state, ?)"), [Json(session)])?;
        tasks.retain(|task| {
            task.record.runtime.is_child() && task.private.lineage.contains(session)
        });
        Ok(tasks)
    }

    /// Whether a descendant of `session` is at work, or has a result that is still to be answered.
    #[cfg(feature = "cli")]
    pub fn has_unsettled_descendants(&self, session: &SessionKey) -> Result<bool> {
        let unsettled = format!(
            "row IN (SELECT row FROM task_runs WHERE {ACTIVE}
                 UNION SELECT task FROM task_delivery_state WHERE due_at IS NOT NULL
                 UNION SELECT row FROM task_runs WHERE task_id IN (
                     SELECT status ->> '$.task.result' FROM inputs INDEXED BY inputs_open
                     WHERE settled_at IS NULL AND state != 'interrupted'))"
        );
        let descends =
            |task: &Task| task.record.runtime.is_child() && task.private.lineage.contains(session);
        Ok(self.tasks_where(&unsettled, [])?.iter().any(descends))
    }

    /// Up to `limit` tasks that need something done now, and when the next after now does.
    pub fn due_tasks(&self, limit: usize) -> Result<(Vec<TaskId>, Option<i64>)> {
        let mut due = self.db.prepare_cached(
            "SELECT task_id FROM task_delivery_state CROSS JOIN task_runs ON task = row
             WHERE due_at <= ? ORDER BY due_at LIMIT ?",
        )?;
        let due =
            due.query_map([self.now, limit as i64], |row| Ok(row.get::<_, String>(0)?.into()))?;
        let mut next = self
            .db
            .prepare_cached("SELECT min(due_at) FROM task_delivery_state WHERE due_at > ?")?;
        Ok((due.collect::<Result<_, _>>()?, next.query_row([self.now], |row| row.get(0))?))
    }

    /// Whether the input that is a task's work waits or is with a run, or that run goes on.
    pub fn has_open_work(&self, task: &Task) -> Result<bool> {
        let (Some(session), Some(input)) = (&task.record.child_session_key, &task.private.input)
        else {
            return Ok(false);
        };
        if task.private.is_resting {
            return self.awaits_children(session);
        }
        let mut query = self.db.prepare_cached(
            "SELECT state IN ('queued', 'steering', 'consumed') OR coalesce(run ->> 'id' = ?, 0)
             FROM sessions JOIN inputs ON session = sessions.id WHERE key = ? AND inputs.id = ?",
        )?;
        let values = params![
            task.record.run_id.map(|run| run.to_string()),
            session.as_str(),
            input.as_str()
        ];
        Ok(query.query_row(values, |row| row.get(0)).optional()?.unwrap_or(false))
    }

    /// The active task that `session` is the child session of.
    fn active_child(&self, session: &SessionKey) -> Result<Option<Task>> {
        Ok(self.tasks_where(CHILD, [session.as_str()])?.pop().filter(Task::is_active))
    }

    /// Whether a child's session has yet to hear how one of its own tasks ends.
    fn awaits_children(&self, session: &SessionKey) -> Result<bool> {
        let unsettled =
            self.tasks_where("owner_key = ? AND +prune_at IS NULL", [session.as_str()])?;
        Ok(unsettled.iter().any(Task::is_awaited))
    }

    /// The sessions above `session`, if it is a child's.
    pub fn lineage(&self, session: &SessionKey) -> Result<Vec<SessionKey>> {
        let own = self.tasks_where(CHILD, [session.as_str()])?;
        Ok(own.into_iter().flat_map(|task| task.private.lineage).collect())
    }

    pub fn profile(&self, session: &SessionKey) -> Result<Profile> {
        let mut query = self.db.prepare_cached(
            "SELECT profile FROM profiles JOIN sessions ON id = session WHERE key = ?",
        )?;
        let profile: Option<Option<Json<Profile>>> =
            query.query_row([session.as_str()], |row| row.get(0)).optional()?;
        Ok(profile.flatten().map(|json| json.0).unwrap_or_default())
    }

    pub fn live_children(&self, session: &SessionKey) -> Result<usize> {
        let live = "owner_key = ? AND ended_at IS NULL AND +runtime IN ('subagent', 'acp')";
        Ok(self.records_where(live, [session.as_str()])?.len())
    }
}

/// Writing.
impl Tx<'_> {
    /// Records a task. A child that is part of no flow gets one that mirrors it.
    pub fn create_task(&self, mut draft: TaskDraft) -> Result<Task> {
        if draft.flow.is_none() && draft.runtime.is_child() {
            let (owner, goal) =
                (draft.requester.caller.owner.clone(), draft.label.as_ref().unwrap_or(&draft.text));
            let flow =
                FlowRecord::new(SyncMode::Mirrored, draft.session.clone(), owner, goal, self.now);
            self.save_flow(&flow)?;
            draft.flow = Some(flow.flow_id);
        }
        let above = self.lineage(&draft.session)?;
        let task = Task::new(draft, above, self.now);
        self.save_task(&task).map(|()| task)
    }

    /// Stores `task` if `change` changes it, and lets its flow, its parent and its children follow.
    pub fn change_task<T>(
        &self,
        task: &mut Task,
        change: impl FnOnce(&mut Task) -> T,
    ) -> Result<T> {
        let before = task.clone();
        let output = change(task);
        if *task != before {
            self.save_task(task)?;
            self.spread(&before, task)?;
        }
        Ok(output)
    }

    fn spread(&self, before: &Task, task: &Task) -> Result<()> {
        if let Some(flow) = task
            .record
            .parent_flow_id
            .as_ref()
            .filter(|_| task.record.status != before.record.status)
        {
            self.follow_flow(flow, Some(task))?;
        }
        // Nobody is left to use what the children of a child that went wrong come up with.
        if before.is_active() && !task.is_active() && task.record.status != TaskStatus::Succeeded {
            self.stop_descendants(task)?;
        }
        if before.is_awaited()
            && !task.is_awaited()
            && let Some(mut parent) = self.active_child(&task.record.owner_key)?
            && !self.awaits_children(&task.record.owner_key)?
        {
            let was_cut_short =
                parent.record.cancel_requested_at.is_some() || task.private.outgoing.quiet;
            self.change_task(&mut parent, |parent| parent.conclude(was_cut_short, self.now))?;
        }
        Ok(())
    }

    fn save_task(&self, task: &Task) -> Result<()> {
        let record = &task.record;
        let mut save = self.db.prepare_cached(
            "INSERT INTO task_runs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
             ON CONFLICT (task_id) DO UPDATE SET status = ?3, run_id = ?7, flow_id = ?8, ended_at = ?9,
                 cleanup_after = ?10, prune_at = ?11, flaws = ?12, record = ?13
             RETURNING row",
        )?;
        let values = params![
            record.task_id.as_str(),
            record.runtime.as_str(),
            record.status.as_str(),
            &*record.agent_id,
            record.owner_key.as_str(),
            record.child_session_key.as_ref().map(SessionKey::as_str),
            record.run_id,
            record.parent_flow_id.as_ref().map(FlowId::as_str),
            (!task.is_active()).then(|| record.ended_at.unwrap_or(record.last_event_at)),
            record.cleanup_after,
            task.prune_at(),
            Flaws::of(record).0,
            Json(record),
        ];
        let row: i64 = save.query_one(values, |row| row.get(0))?;
        let mut save =
            self.db.prepare_cached("REPLACE INTO task_delivery_state VALUES (?, ?, ?)")?;
        save.execute(params![row, task.due_at(), Json(&task.private)])?;
        self.changed.borrow_mut().push(record.clone());
        Ok(())
    }

    /// Asks the descendants of `session` that `by` may cancel to stop. Their results, and those
    /// that have not reached the session yet, start no turn.
    pub fn stop_children(&self, session: &SessionKey, by: Option<&Caller>) -> Result<()> {
        let undelivered = "row IN (SELECT task FROM task_delivery_state WHERE due_at IS NOT NULL) AND +owner_key = ?";
        let mut tasks = self.descendants(session)?;
        tasks.extend(
            self.tasks_where(undelivered, [session.as_str()])?
                .into_iter()
                .filter(|task| !task.is_active()),
        );
        for task in tasks
            .iter_mut()
            .filter(|task| by.is_none_or(|by| by.controls(&task.private.requester.caller.owner)))
        {
            self.change_task(task, |task| task.request_cancel(true, self.now))?;
        }
        Ok(())
    }

    /// Asks the descendants of a child to stop, and returns them.
    pub fn stop_descendants(&self, task: &Task) -> Result<Vec<TaskRecord>> {
        let Some(child) =
            task.record.child_session_key.as_ref().filter(|_| task.record.runtime.is_child())
        else {
            return Ok(Vec::new());
        };
        self.stop_children(child, None)?;
        Ok(self.descendants(child)?.into_iter().map(|task| task.record).collect())
    }

    /// Lets the ledger follow an input's new status. Work that has no task yet is a `cli` turn.
    pub(super) fn follow_input(
        &self,
        session: &SessionKey,
        status: &InputStatus,
        input: Option<&Input>,
    ) -> Result<()> {
        let Some(link @ (TaskLink::Work(id) | TaskLink::Result(id))) = &status.task else {
            return Ok(());
        };
        let mut task = match (self.task(id)?, link, input) {
            (Some(task), ..) => task,
            (None, TaskLink::Work(_), Some(input))
                if input.origin == crate::types::Origin::Person =>
            {
                let draft =
                    TaskDraft::new(TaskRuntime::Cli, session.clone(), input, input.text.clone());
                let (id, child, input) =
                    (id.clone(), Some(session.clone()), Some(input.id.clone()));
                self.create_task(TaskDraft { id, child, input, ..draft })?
            }
            _ => return Ok(()),
        };
        let read_by = status.run_id.filter(|_| status.state == InputState::Consumed);
        if let (TaskLink::Result(_), Some(run)) = (link, read_by)
            && let Some(mut parent) = self.active_child(session)?
        {
            self.change_task(&mut parent, |parent| parent.wake(run))?;
        }
        self.change_task(&mut task, |task| match link {
            TaskLink::Work(_) => task.follow_input(status, self.now),
            TaskLink::Result(_) => task.follow_result(status),
        })
    }

    pub(super) fn follow_run(
        &self,
        session: &SessionKey,
        run: RunId,
        news: &RunNews,
    ) -> Result<()> {
        let mut tasks = self.tasks_where("run_id = ? AND ended_at IS NULL", [run])?;
        // The run that follows this one in a child's session may be the task's already.
        tasks.extend(self.active_child(session)?.filter(|child| child.record.run_id != Some(run)));
        for mut task in tasks {
            let is_waiting = task.record.runtime.is_child() && self.awaits_children(session)?;
            self.change_task(&mut task, |task| {
                task.follow_run(run, news, self.now);
                if !is_waiting {
                    task.conclude(false, self.now);
                }
            })?;
        }
        Ok(())
    }

    /// Deletes the ended tasks and flows that hold a deleted session's text.
    pub(super) fn erase_tasks(&self, session: &SessionKey) -> Result<()> {
        for statement in [
            "DELETE FROM flow_runs WHERE prune_at IS NOT NULL AND (owner_key = ?1 OR record ->> 'syncMode' = 'task_mirrored'
                 AND flow_id IN (SELECT flow_id FROM task_runs WHERE child_key = ?1 AND prune_at IS NOT NULL))",
            "DELETE FROM task_runs WHERE owner_key = ?1 AND ended_at IS NOT NULL",
            "DELETE FROM task_runs WHERE child_key = ?1 AND prune_at IS NOT NULL",
        ] {
            self.db.execute(statement, [session.as_str()])?;
        }
        Ok(())
    }
}

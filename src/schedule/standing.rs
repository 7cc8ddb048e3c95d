//! What a run has come to, going by the store alone. So the answer is the same after a crash.

use std::sync::Arc;

use crate::{
    store::Tx,
    types::{Error, InputId, JobRecord, Message, SessionKey, TaskId, TaskOutcome, text},
};

/// The session and the input of a run's turn.
pub(super) fn turn_of(job: &JobRecord, task: &TaskId) -> Result<(SessionKey, InputId), Error> {
    let session = match job.isolated {
        true => format!("agent:{}:cron:{task}", job.session.agent()).parse()?,
        false => job.session.clone(),
    };
    Ok((session, format!("task:{task}").into()))
}

pub(super) struct Standing {
    /// A session in which something of the run has yet to happen.
    pub busy: Option<SessionKey>,
    /// How it ends if nothing more happens. There is none until its turn has ended.
    pub outcome: Option<TaskOutcome>,
    /// Its turn has gone wrong, so any descendants work for nothing.
    pub turn_failed: bool,
    /// When its timeout ends the wait for its descendants.
    pub deadline: Option<i64>,
    /// The sessions that were made for it.
    pub own_sessions: Vec<SessionKey>,
}

impl Standing {
    pub fn of(tx: &Tx<'_>, job: &JobRecord, task: &TaskId) -> Result<Self, Error> {
        let (session, input) = turn_of(job, task)?;
        let record = tx.task(task)?.map(|task| task.record);
        let is_cancelled = record.as_ref().is_some_and(|task| task.cancel_requested_at.is_some());
        let outcome = match tx.input_status(&session, &input)? {
            Some(status) => status.task_outcome(),
            None if is_cancelled => Some(TaskOutcome::Cancelled),
            None => Some(TaskOutcome::Lost("the service stopped before it had begun".into())),
        };
        let busy = outcome.is_none().then(|| session.clone());
        let turn_failed = !matches!(outcome, None | Some(TaskOutcome::Succeeded(_)));
        let mut standing =
            Self { busy, outcome, turn_failed, deadline: None, own_sessions: Vec::new() };
        if !job.isolated {
            return Ok(standing);
        }
        let (_, output) = standing.visit(tx, session)?;
        let has_descendants = standing.own_sessions.len() > 1;
        if has_descendants && matches!(standing.outcome, Some(TaskOutcome::Succeeded(_))) {
            let limit = record.and_then(|task| task.started_at).zip(job.timeout);
            standing.deadline = limit.map(|(start, timeout)| start + timeout.as_millis() as i64);
            standing.outcome = Some(match output.as_slice() {
                _ if is_cancelled => TaskOutcome::Cancelled,
                [] => TaskOutcome::Failed("its subagents ended with no result".into()),
                parts => TaskOutcome::Succeeded(parts.join("\n\n").into()),
            });
        }
        Ok(standing)
    }

    /// Looks at a session and all below it, and returns their newest answer's number and their
    /// final output. An answer is stale if one below came after it.
    fn visit(&mut self, tx: &Tx<'_>, session: SessionKey) -> Result<(i64, Vec<Arc<str>>), Error> {
        let (activity, children) = (tx.activity(&session)?, tx.children(&session)?);
        let awaits_child = children.iter().any(|it| it.is_active() || it.due_at().is_some());
        if activity.is_busy || awaits_child {
            self.busy.get_or_insert_with(|| session.clone());
        }
        self.own_sessions.push(session);
        let (mut newest, mut output) = (0, Vec::new());
        for child in children.into_iter().filter_map(|child| child.record.child_session_key) {
            let (number, parts) = self.visit(tx, child)?;
            newest = newest.max(number);
            output.extend(parts);
        }
        Ok(match activity.last {
            Some((number, Message::Assistant { text, calls }))
                if number > newest && calls.is_empty() && !text::is_no_reply(&text) =>
            {
                (number, vec![text])
            }
            _ => (newest, output),
        })
    }
}

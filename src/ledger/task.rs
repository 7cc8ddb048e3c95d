//! A task's life: `queued`, `running`, and one terminal status that never changes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{MINUTE, delivery::Outgoing, retention};
use crate::types::{
    AbortCause, DeliveryStatus, ExecutionOwner, FlowId, Input, InputId, InputState, InputStatus,
    NotifyPolicy, Question, QuestionId, RunId, RunOutcome, SessionKey, TaskId, TaskOutcome,
    TaskRecord, TaskRuntime, TaskStatus, text,
};

/// Records stay small, so that a page of them does.
const SUMMARY_BYTES: usize = 4000;
/// How long a task's backing may be gone before the task is lost.
const LOST_AFTER: i64 = 5 * MINUTE;

/// A task with all that the ledger keeps about it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Task {
    pub record: TaskRecord,
    pub private: Private,
}

/// What is not shown to those who list tasks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Private {
    /// The route, authority, tenant and context recorded at spawn, as an input with no text.
    pub requester: Arc<Input>,
    /// The sessions above it, ending with the requester's.
    pub lineage: Vec<SessionKey>,
    /// The input in the child session whose run is its work.
    pub input: Option<InputId>,
    /// Since when nothing has been doing its work.
    pub gone_since: Option<i64>,
    /// A child's last visible answer so far.
    pub answer: Option<Arc<str>>,
    /// A child's run has ended, and it waits for children of its own.
    pub is_resting: bool,
    /// Why it was told to stop. It becomes the `error` if the task does end as cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancel_reason: Option<Arc<str>>,
    #[serde(flatten)]
    pub outgoing: Outgoing,
}

impl Private {
    pub(super) fn new(
        requester: Arc<Input>,
        lineage: Vec<SessionKey>,
        input: Option<InputId>,
    ) -> Self {
        let outgoing = Outgoing::default();
        Self {
            requester,
            lineage,
            input,
            gone_since: None,
            answer: None,
            is_resting: false,
            cancel_reason: None,
            outgoing,
        }
    }
}

/// A task that is about to be recorded.
pub(crate) struct TaskDraft {
    pub id: TaskId,
    pub runtime: TaskRuntime,
    pub session: SessionKey,
    pub requester: Arc<Input>,
    pub text: Arc<str>,
    pub label: Option<Arc<str>>,
    pub source: Option<Arc<str>>,
    /// The runtime's default if there is none.
    pub policy: Option<NotifyPolicy>,
    pub flow: Option<FlowId>,
    /// Where its work runs, and the input whose run it is, if the ledger is to follow one.
    pub child: Option<SessionKey>,
    pub input: Option<InputId>,
}

impl TaskDraft {
    pub fn new(
        runtime: TaskRuntime,
        session: SessionKey,
        requester: &Input,
        text: Arc<str>,
    ) -> Self {
        let (id, requester) = (TaskId::generate(), Arc::new(requester.pattern()));
        Self {
            id,
            runtime,
            session,
            requester,
            text,
            label: None,
            source: None,
            policy: None,
            flow: None,
            child: None,
            input: None,
        }
    }
}

/// What a run that is a task's work has done.
#[derive(Debug, Clone)]
pub(crate) enum RunNews {
    Progress(String),
    Asked(Question),
    QuestionClosed(QuestionId),
    /// With its last visible answer.
    Ended(RunOutcome, Option<Arc<str>>),
}

pub(super) fn label(text: &str) -> Arc<str> {
    text::line(text, 200).into()
}

pub(super) fn summary(text: &str) -> Arc<str> {
    text::clip(text.into(), SUMMARY_BYTES).into()
}

impl Task {
    /// `above` is the lineage of the task that the requester's session is the child of.
    pub fn new(draft: TaskDraft, mut above: Vec<SessionKey>, now: i64) -> Self {
        let TaskDraft {
            id,
            runtime,
            session,
            requester,
            text,
            label,
            source,
            policy,
            flow,
            child,
            input,
        } = draft;
        let tells = runtime.is_child() || runtime == TaskRuntime::Host;
        let record = TaskRecord {
            task_id: id,
            runtime,
            source_id: source,
            requester_session_key: session.clone(),
            owner_key: session.clone(),
            owner: requester.caller.owner.clone(),
            scope_kind: "session".into(),
            agent_id: child.as_ref().unwrap_or(&session).agent().into(),
            requester_agent_id: session.agent().into(),
            child_session_key: child,
            parent_flow_id: flow,
            run_id: None,
            execution_owner: None,
            label: label.as_deref().map(self::label),
            task: summary(&text),
            status: TaskStatus::Queued,
            delivery_status: DeliveryStatus::Pending,
            notify_policy: NotifyPolicy::DoneOnly,
            created_at: now,
            started_at: None,
            ended_at: None,
            last_event_at: now,
            cleanup_after: None,
            cancel_requested_at: None,
            progress_summary: None,
            questions: Vec::new(),
            terminal_summary: None,
            error: None,
            delivery_error: None,
        };
        above.push(session);
        let private = Private::new(requester, above, input);
        let mut task = Self { record, private };
        task.set_policy(policy.unwrap_or(if tells {
            NotifyPolicy::DoneOnly
        } else {
            NotifyPolicy::Silent
        }));
        task
    }

    /// Whether `draft` asks for this task again.
    pub fn repeats(&self, draft: &TaskDraft) -> bool {
        self.record.task == summary(&draft.text)
            && self.private.requester.caller.owner == draft.requester.caller.owner
    }

    pub fn is_active(&self) -> bool {
        self.record.status.is_active()
    }

    pub fn start(&mut self, run: Option<RunId>, now: i64) {
        if self.record.status == TaskStatus::Queued {
            let now = self.touch(now);
            (self.record.status, self.record.started_at) = (TaskStatus::Running, Some(now));
            self.record.execution_owner = Some(ExecutionOwner { pid: std::process::id() });
            self.record.run_id = run;
            self.notify("started");
        }
    }

    pub fn progress(&mut self, progress: &str, now: i64) {
        if self.is_active() {
            self.start(None, now);
            self.touch(now);
            let progress = text::line(progress, 400);
            self.notify(&format!("progress: {progress}"));
            self.record.progress_summary = Some(progress.into());
        }
    }

    /// The first outcome stands. The cleanup time is written with it.
    pub fn end(&mut self, outcome: TaskOutcome, now: i64) {
        if !self.is_active() {
            return;
        }
        let reason = self.private.cancel_reason.take();
        let (status, result, error) = match outcome {
            TaskOutcome::Succeeded(result) => (TaskStatus::Succeeded, Some(result), None),
            TaskOutcome::Failed(error) => (TaskStatus::Failed, None, Some(error)),
            TaskOutcome::TimedOut => (TaskStatus::TimedOut, None, None),
            TaskOutcome::Cancelled => (TaskStatus::Cancelled, None, reason),
            TaskOutcome::Lost(reason) => (TaskStatus::Lost, None, Some(reason)),
        };
        let (now, result) = (self.touch(now), result.filter(|result| !result.trim().is_empty()));
        if !matches!(status, TaskStatus::Cancelled | TaskStatus::Lost) {
            self.record.started_at.get_or_insert(now);
        }
        (self.record.status, self.record.ended_at) = (status, Some(now));
        self.record.terminal_summary = result.as_deref().map(summary);
        self.record.error = error.as_deref().map(summary);
        (self.private.answer, self.private.is_resting) = (None, false);
        self.record.questions.clear();
        self.repair_cleanup();
        // A job that has nothing to report is not announced.
        let result = result.filter(|result| !text::is_no_reply(result));
        if status == TaskStatus::Succeeded && result.is_none() && self.is_scheduled() {
            self.record.delivery_status = DeliveryStatus::NotApplicable;
        }
        self.keep_for_delivery(result);
    }

    pub fn repair_cleanup(&mut self) {
        let ended = self.record.ended_at.unwrap_or(self.record.last_event_at);
        self.record
            .cleanup_after
            .get_or_insert(ended + retention(self.record.status == TaskStatus::Lost));
    }

    /// Asks for the work to stop. With `quietly`, its result starts no turn in the requester.
    pub fn request_cancel(&mut self, quietly: bool, now: i64) {
        self.private.outgoing.quiet |= quietly;
        if self.is_active() {
            self.record.cancel_requested_at.get_or_insert(now);
        }
    }

    /// Notes why it is being cancelled. The first reason stands.
    pub fn explain_cancel(&mut self, reason: &str) {
        if !reason.trim().is_empty() {
            self.private.cancel_reason.get_or_insert_with(|| summary(reason));
        }
    }

    /// Follows the input whose run is its work. A child's result is its run's last answer, so
    /// once a child has a run, only [`Self::follow_run`] ends it.
    pub fn follow_input(&mut self, status: &InputStatus, now: i64) {
        if status.run_id.is_some()
            && !matches!(status.state, InputState::Steering | InputState::Summarized)
        {
            self.start(status.run_id, now);
            if self.record.runtime.is_child() {
                return;
            }
        }
        if let Some(outcome) = status.task_outcome().filter(|_| !self.is_scheduled()) {
            self.end(outcome, now);
        }
    }

    pub fn follow_run(&mut self, run: RunId, news: &RunNews, now: i64) {
        if matches!(news, RunNews::Ended(..)) {
            self.record.questions.clear();
        }
        match news {
            RunNews::Asked(asked) => {
                let (text, task_id) = (summary(&asked.text), Some(self.record.task_id.clone()));
                self.record.questions.push(Question { text, task_id, ..asked.clone() });
            }
            RunNews::QuestionClosed(id) => self.record.questions.retain(|open| open.id != *id),
            RunNews::Progress(progress) => self.progress(progress, now),
            RunNews::Ended(..) if self.is_scheduled() => {}
            RunNews::Ended(RunOutcome::Answered, answer) => {
                self.private.answer = answer.clone().or(self.private.answer.take());
                self.private.is_resting = self.record.run_id == Some(run);
            }
            RunNews::Ended(RunOutcome::Failed { error }, _) => {
                self.end(TaskOutcome::Failed(error.clone()), now)
            }
            RunNews::Ended(RunOutcome::Aborted { cause }, _) => self.end(aborted(*cause), now),
        }
    }

    /// A result of one of its own children has given a child another run.
    pub fn wake(&mut self, run: RunId) {
        if self.is_active() {
            (self.record.run_id, self.private.is_resting) = (Some(run), false);
        }
    }

    /// Ends a resting child that has nothing more to wait for. What it said while it still had
    /// children was only an interim answer.
    pub fn conclude(&mut self, was_cut_short: bool, now: i64) {
        if self.private.is_resting {
            let answer = self.private.answer.clone().unwrap_or_default();
            self.end(
                if was_cut_short { TaskOutcome::Cancelled } else { TaskOutcome::Succeeded(answer) },
                now,
            );
        }
    }

    /// Whether its requester has yet to hear how it ends.
    pub fn is_awaited(&self) -> bool {
        matches!(
            self.record.delivery_status,
            DeliveryStatus::Pending | DeliveryStatus::SessionQueued
        )
    }

    /// Takes note of whether anything is doing its work. `owner_is_dead` is proof that nothing will.
    pub fn reconcile(&mut self, is_backed: bool, owner_is_dead: bool, now: i64) {
        self.private.gone_since = (!is_backed).then(|| self.private.gone_since.unwrap_or(now));
        match self.private.gone_since {
            Some(_) if owner_is_dead => self.end(aborted(AbortCause::Crash), now),
            Some(since) if now - since > LOST_AFTER => {
                self.end(
                    TaskOutcome::Lost("nothing has been doing its work for five minutes".into()),
                    now,
                );
            }
            _ => {}
        }
    }

    /// The scheduler ends a cron task, in the commit that adds it to its job's history.
    fn is_scheduled(&self) -> bool {
        self.record.runtime == TaskRuntime::Cron
    }

    /// Its times stay in order even if the clock is set back.
    fn touch(&mut self, now: i64) -> i64 {
        self.record.last_event_at = self.record.last_event_at.max(now);
        self.record.last_event_at
    }
}

impl InputStatus {
    /// How a task whose work is this input ends, if the input has an outcome.
    pub(crate) fn task_outcome(&self) -> Option<TaskOutcome> {
        Some(match self.state {
            InputState::Queued | InputState::Steering | InputState::Consumed => return None,
            InputState::Answered => TaskOutcome::Succeeded(
                self.reply.as_ref().map(|reply| reply.text.clone()).unwrap_or_default(),
            ),
            InputState::Failed => TaskOutcome::Failed(self.error.clone().unwrap_or_default()),
            InputState::Aborted => aborted(self.cause.unwrap_or(AbortCause::Cancelled)),
            InputState::Interrupted | InputState::Uncertain => aborted(AbortCause::Crash),
            InputState::Cancelled => self.cause.map_or(TaskOutcome::Cancelled, aborted),
            InputState::Superseded
            | InputState::Dropped
            | InputState::Summarized
            | InputState::Rejected => TaskOutcome::Cancelled,
        })
    }
}

fn aborted(cause: AbortCause) -> TaskOutcome {
    match cause {
        AbortCause::Cancelled | AbortCause::Interrupt => TaskOutcome::Cancelled,
        AbortCause::Timeout | AbortCause::Watchdog => TaskOutcome::TimedOut,
        AbortCause::Shutdown | AbortCause::Crash => {
            TaskOutcome::Lost("the service stopped before it had finished".into())
        }
        AbortCause::Fault => TaskOutcome::Lost("its session restarted after a fault".into()),
    }
}

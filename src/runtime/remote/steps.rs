//! Carries out a worker's steps on the run's context, under the limits that the built-in loop has.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;

use super::wire::{Call, Done, Said, Step};
use crate::{
    config::{Config, SteerAt},
    runtime::RunContext,
    types::{Confinement, Error, ToolCall, ToolStatus, check_name, text},
};

const MOST_CALLS: usize = 1024;

pub(super) struct Steps<'a> {
    run: &'a RunContext,
    config: &'a Config,
    /// The worker's confinement.
    within: &'a Confinement,
    /// The calls that have no result, and whether each has been launched.
    open: Mutex<Vec<(ToolCall, bool)>>,
    /// The bytes that have been streamed of the message that is being written.
    streamed: Mutex<usize>,
}

impl<'a> Steps<'a> {
    pub fn new(run: &'a RunContext, config: &'a Config, within: &'a Confinement) -> Self {
        Self { run, config, within, open: Mutex::default(), streamed: Mutex::default() }
    }

    pub async fn perform(&self, step: Step) -> Result<Done, Error> {
        let (run, mut done) = (self.run, Done::default());
        match step {
            Step::Progress {} => run.progress(),
            Step::Stream { text } => self.stream(&text)?,
            Step::Calls { text, calls } => self.record_calls(&text, calls).await?,
            Step::Launch { calls, timeout } => done.steers = self.launch(&calls, timeout).await?,
            Step::Result { call, text, status } => self.record_result(&call, text, status).await?,
            Step::Boundary { answer } => done.steers = self.boundary(answer.as_deref()).await?,
            Step::Reply { text } => {
                run.reply(&text).await?;
                *self.streamed.lock() = 0;
            }
            Step::Ask { text } => {
                done.answer = run.ask(&text).await?.map(|answer| Said::of(&answer, self.within));
            }
            Step::Approve { text } => done.approved = Some(run.approve(&text).await?),
            Step::Value { value } => run.set_value(value).await?,
        }
        Ok(done)
    }

    fn stream(&self, delta: &str) -> Result<(), Error> {
        let mut streamed = self.streamed.lock();
        self.check_response(*streamed + delta.len())?;
        *streamed += delta.len();
        self.run.stream(delta);
        Ok(())
    }

    async fn record_calls(&self, text: &str, calls: Vec<Call>) -> Result<(), Error> {
        check_batch(calls.len())?;
        let calls: Vec<_> = calls.into_iter().map(|it| self.call(it)).collect::<Result<_, _>>()?;
        self.check_response(text.len() + calls.iter().map(|it| it.arguments.len()).sum::<usize>())?;
        let bare = |call: &ToolCall| (ToolCall { arguments: "".into(), ..call.clone() }, false);
        let open = calls.iter().map(bare).collect();
        self.run.record_calls(text, calls).await?;
        (*self.open.lock(), *self.streamed.lock()) = (open, 0);
        Ok(())
    }

    fn call(&self, Call { id, name, arguments }: Call) -> Result<ToolCall, Error> {
        for (what, name) in [("a call's id", &id), ("a tool's name", &name)] {
            Error::check_size(
                what,
                name.len(),
                self.config.limits.name_bytes,
                "limits.name_bytes",
            )?;
            check_name(what, name)?;
        }
        let arguments = match arguments {
            Value::Null => "{}".into(),
            Value::String(written) => written.into(),
            value => value.to_string().into(),
        };
        Ok(ToolCall { id, name, arguments })
    }

    /// Either a steer skips all that is left of the batch, or all of `ids` are launched.
    async fn launch(
        &self,
        ids: &[Arc<str>],
        timeout: Option<Duration>,
    ) -> Result<Vec<Said>, Error> {
        check_batch(ids.len())?;
        if let Some(id) = ids.iter().find(|id| self.find(id).is_none()) {
            return Err(not_open(id));
        }
        let steers = match self.config.queue.steer_at {
            SteerAt::Tool => self.boundary(None).await?,
            SteerAt::Model => Vec::new(),
        };
        for (call, is_launched) in self.open.lock().iter_mut() {
            if ids.contains(&call.id) && !std::mem::replace(is_launched, true) {
                self.run.tool_started(call, timeout);
            }
        }
        Ok(steers)
    }

    async fn record_result(
        &self,
        id: &str,
        output: String,
        status: Option<ToolStatus>,
    ) -> Result<(), Error> {
        let call = self.find(id).ok_or_else(|| not_open(id))?;
        let output = text::clip(output, self.config.limits.tool_output_bytes);
        self.run.record_result(call.result(status.unwrap_or(ToolStatus::Ok), output)).await?;
        self.open.lock().retain(|(open, _)| open.id != call.id);
        Ok(())
    }

    async fn boundary(&self, answer: Option<&str>) -> Result<Vec<Said>, Error> {
        let steers = self.run.boundary(Vec::new(), answer).await?;
        if !steers.is_empty() {
            (*self.open.lock(), *self.streamed.lock()) = (Vec::new(), 0);
        }
        Ok(steers.iter().map(|steer| Said::of(steer, self.within)).collect())
    }

    fn find(&self, id: &str) -> Option<ToolCall> {
        self.open.lock().iter().find(|(call, _)| *call.id == *id).map(|(call, _)| call.clone())
    }

    fn check_response(&self, size: usize) -> Result<(), Error> {
        let limit = self.config.limits.model_bytes;
        Error::check_size("the model's response", size, limit, "limits.model_bytes")
    }
}

fn check_batch(calls: usize) -> Result<(), Error> {
    let refusal = || Error::Invalid(format!("a batch may have {MOST_CALLS} calls at most"));
    (calls <= MOST_CALLS).then_some(()).ok_or_else(refusal)
}

fn not_open(id: &str) -> Error {
    Error::Invalid(format!("tool call `{}` is not open", text::line(id, 60)))
}

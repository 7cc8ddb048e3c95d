//! Runs one batch of tool calls. Steering never stops a tool that is running.

use std::sync::Arc;

use serde_json::Value;

use super::{AgentLoop, Tuning};
use crate::{
    config::SteerAt,
    runtime::{RunContext, Tool, ToolSpec},
    supervise::guarded,
    types::{Error, Prompt, ToolCall, ToolResult, ToolStatus, names, text, time},
};

pub(super) struct Batch<'a> {
    pub agent: &'a AgentLoop,
    pub tuning: &'a Tuning,
    /// The tools that this run is offered, and their specs in the same order.
    pub tools: &'a [Arc<dyn Tool>],
    pub specs: &'a [ToolSpec],
    pub run: &'a RunContext,
}

/// A call that has passed resolution, validation and the hooks.
struct Ready<'a> {
    spec: &'a ToolSpec,
    tool: &'a dyn Tool,
    arguments: Value,
}

/// A call that may be launched, or the result that it has already reached.
type Prepared<'a> = Result<Ready<'a>, ToolResult>;

impl Batch<'_> {
    /// Returns a result for every call, in order, and the steers that cut the batch short.
    pub async fn run(&self, calls: &[ToolCall]) -> Result<(Vec<ToolResult>, Vec<Prompt>), Error> {
        let in_parallel =
            calls.iter().filter_map(|call| self.find(call)).all(|(spec, _)| spec.parallel);
        // Sequential calls are groups of one, so each launch has its own boundary.
        let group_size = if in_parallel { calls.len() } else { 1 };
        let mut results = Vec::with_capacity(calls.len());
        for group in calls.chunks(group_size) {
            let preparing = group.iter().map(|call| self.prepare(call)).collect();
            let prepared = self.run.until_aborted(self.run.join(preparing)).await?;
            if self.tuning.steer_at == SteerAt::Tool && prepared.iter().any(Result::is_ok) {
                let decided: Vec<_> =
                    prepared.iter().filter_map(|p| p.as_ref().err().cloned()).collect();
                let steers = self.run.boundary(decided.clone(), None).await?;
                if !steers.is_empty() {
                    let rest = &calls[results.len()..];
                    results.extend(rest.iter().map(|call| call.skipped_unless(&decided)));
                    return Ok((results, steers));
                }
            }
            self.run.check_abort()?;
            let finishing =
                group.iter().zip(prepared).map(|(call, p)| self.finish(call, p)).collect();
            for result in self.run.join(finishing).await {
                results.push(result?);
            }
        }
        Ok((results, Vec::new()))
    }

    fn find(&self, call: &ToolCall) -> Option<(&ToolSpec, &Arc<dyn Tool>)> {
        self.specs.iter().zip(self.tools).find(|(spec, _)| spec.name == *call.name)
    }

    async fn prepare(&self, call: &ToolCall) -> Prepared<'_> {
        let invalid = |problem: String| call.result(ToolStatus::Error, problem);
        let (spec, tool) = self.find(call).ok_or_else(|| {
            let valid: Vec<_> = self.specs.iter().map(|spec| &spec.name).collect();
            invalid(names::unknown("tool", &call.name, &valid))
        })?;
        let written = Some(call.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        let arguments = serde_json::from_str(written)
            .map_err(|error| invalid(format!("the arguments are not JSON: {error}")))?;
        guarded(tool.validate(&arguments))
            .await
            .map_err(|problem| invalid(format!("invalid arguments: {problem}")))?;
        for hook in &self.agent.hooks {
            guarded(hook.before_tool(call, &arguments, self.run))
                .await
                .map_err(|reason| call.result(ToolStatus::Denied, format!("denied: {reason}")))?;
        }
        Ok(Ready { spec, tool: &**tool, arguments })
    }

    async fn finish(&self, call: &ToolCall, prepared: Prepared<'_>) -> Result<ToolResult, Error> {
        let result = match prepared {
            Ok(ready) => self.launch(call, ready).await,
            Err(result) => result,
        };
        self.run.record_result(result.clone()).await.map(|()| result)
    }

    async fn launch(
        &self,
        call: &ToolCall,
        Ready { spec, tool, arguments }: Ready<'_>,
    ) -> ToolResult {
        self.run.tool_started(call, spec.timeout);
        let timeout = spec.timeout.unwrap_or_default();
        let output = tokio::select! {
            biased;
            output = guarded(tool.call(arguments, self.run)) => output,
            () = time::sleep_awake(timeout), if spec.timeout.is_some() => {
                Err(format!("timed out after {}", humantime::format_duration(timeout)))
            }
        };
        match output {
            Ok(output) => call
                .result(ToolStatus::Ok, text::clip(output, self.tuning.limits.tool_output_bytes)),
            Err(problem) => call.result(ToolStatus::Error, problem),
        }
    }
}

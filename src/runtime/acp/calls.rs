//! Puts an agent's tool calls in the transcript.
//!
//! An agent's calls may overlap in any way, and a transcript closes one batch before it opens the
//! next. So a call that starts while another is open is recorded once that one has its result.

use agent_client_protocol::v1::schema::{ToolCallId, ToolCallStatus, ToolCallUpdate};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::content;
use crate::{
    runtime::RunContext,
    types::{BoxError, Error, ToolCall, ToolStatus, text},
};

const MOST_OPEN: usize = 1024;

pub(super) struct Calls {
    open: IndexMap<ToolCallId, Call>,
    /// How much of a call's input, and of its output, is kept.
    kept_bytes: usize,
}

#[derive(Default)]
struct Call {
    name: Option<String>,
    title: String,
    input: Option<String>,
    output: String,
    /// What it has announced that it will do, such as a diff, and the files that it names.
    content: Option<String>,
    files: Option<String>,
    has_begun: bool,
    ending: Option<ToolStatus>,
    recorded: Option<ToolCall>,
}

impl Calls {
    pub fn new(kept_bytes: usize) -> Self {
        Self { open: IndexMap::new(), kept_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn start(&mut self, call: ToolCallUpdate) -> Result<(), BoxError> {
        if self.open.len() >= MOST_OPEN {
            return Err(format!("the ACP agent has over {MOST_OPEN} tool calls open").into());
        }
        self.open.entry(call.tool_call_id.clone()).or_default();
        self.update(call);
        Ok(())
    }

    /// News of a call that is not open is dropped: it is from an earlier turn.
    pub fn update(&mut self, ToolCallUpdate { tool_call_id, fields, .. }: ToolCallUpdate) {
        let Some(call) = self.open.get_mut(&tool_call_id) else { return };
        let kept = |text| text::clip(text, self.kept_bytes);
        let kind = || Some(json!(fields.kind?).as_str()?.to_owned());
        call.name =
            fields.name.map(|name| text::line(&name, 64)).or(call.name.take()).or_else(kind);
        if let Some(title) = fields.title {
            call.title = kept(title);
        }
        if let Some(input) = fields.raw_input.filter(|input| *input != json!({})) {
            call.input = Some(kept(input.to_string()));
        }
        let shown = fields.content.map(content::shown).filter(|shown| !shown.is_empty());
        call.content = shown.clone().map(kept).or(call.content.take());
        call.files =
            fields.locations.as_deref().map(content::files).map(kept).or(call.files.take());
        let raw = || match fields.raw_output? {
            Value::String(output) => Some(output),
            output => Some(output.to_string()),
        };
        if let Some(output) = shown.or_else(raw) {
            call.output = kept(output);
        }
        // Some agents announce a call before its input has been written.
        call.has_begun |= call.input.is_some()
            || fields.status.is_some_and(|status| status != ToolCallStatus::Pending);
        match fields.status {
            Some(ToolCallStatus::Completed) => call.ending = Some(ToolStatus::Ok),
            Some(ToolCallStatus::Failed) => call.ending = Some(ToolStatus::Error),
            _ => {}
        }
    }

    /// The title, input, files and content of a call. A request for permission need not repeat what
    /// the agent has said of it. `None` if that was too long to keep whole.
    pub fn describe(&self, asked: &ToolCallUpdate) -> Option<[Option<String>; 4]> {
        let (fields, call) = (&asked.fields, self.open.get(&asked.tool_call_id));
        let whole = |given: Option<String>, kept: fn(&Call) -> Option<&String>| match (
            given,
            call.and_then(kept),
        ) {
            (None, Some(kept)) => (kept.len() <= self.kept_bytes).then(|| Some(kept.clone())),
            (given, _) => Some(given),
        };
        Some([
            whole(fields.title.clone(), |call| Some(&call.title))?,
            whole(fields.raw_input.as_ref().map(Value::to_string), |call| call.input.as_ref())?,
            whole(fields.locations.as_deref().map(content::files), |call| call.files.as_ref())?,
            whole(fields.content.clone().map(content::shown), |call| call.content.as_ref())?,
        ])
    }

    /// The turn is over, so no open call will get a result from it.
    pub fn abandon(&mut self) {
        for call in self.open.values_mut().filter(|call| call.ending.is_none()) {
            (call.has_begun, call.ending) = (true, Some(ToolStatus::Aborted));
            call.output = "The agent ended its turn with no result for this call.".into();
        }
    }

    /// Records all that can be. `said` goes with the next batch, as the words that led to it.
    pub async fn record(&mut self, run: &RunContext, said: &mut String) -> Result<(), Error> {
        loop {
            let is_done = |_: &_, call: &mut Call| call.recorded.is_some() && call.ending.is_some();
            for (_, call) in self.open.extract_if(.., is_done).collect::<Vec<_>>() {
                if let (Some(recorded), Some(status)) = (call.recorded, call.ending) {
                    run.record_result(recorded.result(status, call.output)).await?;
                }
            }
            if self.open.values().any(|call| call.recorded.is_some()) {
                return Ok(());
            }
            let begun = self.open.values_mut().filter(|call| call.has_begun);
            let batch: Vec<_> = begun.map(Call::enter).collect();
            if batch.is_empty() {
                return Ok(());
            }
            run.record_calls(&std::mem::take(said), batch.clone()).await?;
            batch.iter().for_each(|call| run.tool_started(call, None));
        }
    }
}

impl Call {
    fn enter(&mut self) -> ToolCall {
        let arguments =
            self.input.clone().unwrap_or_else(|| json!({"title": self.title}).to_string());
        let name = self.name.as_deref().unwrap_or("other").into();
        let call = ToolCall { id: ToolCall::generate_id(), name, arguments: arguments.into() };
        self.recorded.insert(call).clone()
    }
}

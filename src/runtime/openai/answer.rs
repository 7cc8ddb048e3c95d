//! Puts an answer together from a stream's events, and decides whether it is whole.
//!
//! Events are read as loose JSON, because servers differ on which fields are absent, null or empty.

use serde_json::Value;
use sse_stream::Sse;

use super::{
    calls::{Calls, filled, is_json},
    failure::Failure,
};
use crate::{runtime::ModelOutput, types::ToolCall};

#[derive(Default)]
pub(super) struct Answer {
    calls: Calls,
    has_words: bool,
    finish_reason: Option<String>,
    /// Whether `[DONE]` has come.
    done: bool,
}

impl Answer {
    pub fn add(&mut self, event: Sse, output: &mut ModelOutput<'_>) -> Result<(), Failure> {
        let is_error = event.event.as_deref() == Some("error");
        let data = event.data.as_deref().unwrap_or_default().trim();
        self.done = data == "[DONE]";
        if self.done || (data.is_empty() && !is_error) {
            return Ok(());
        }
        let chunk: Value = serde_json::from_str(data).map_err(|_| match data.into() {
            said if is_error => Failure::Reported { said },
            said => Failure::Malformed { said },
        })?;
        if is_error || !chunk["error"].is_null() || chunk["object"] == "error" {
            return Err(Failure::Reported { said: error_message(&chunk) });
        }
        // A chunk with no choice reports usage. Further choices come from `n` in `model.params`.
        let first = list(&chunk["choices"]).find(|c| c["index"].as_u64().unwrap_or(0) == 0);
        let Some(choice) = first else { return Ok(()) };
        self.add_delta(&choice["delta"], output)?;
        if let Some(reason) = filled(&choice["finish_reason"]) {
            self.finish_reason = Some(reason.into());
        }
        Ok(())
    }

    fn add_delta(&mut self, delta: &Value, output: &mut ModelOutput<'_>) -> Result<(), Failure> {
        if let Some(thought) = filled(&delta["reasoning_content"]).or(filled(&delta["reasoning"])) {
            output.count(thought.len())?;
        }
        let parts = list(&delta["content"]).map(|part| &part["text"]);
        for words in parts.chain([&delta["content"], &delta["refusal"]]).filter_map(filled) {
            output.write(words)?;
            self.has_words = true;
        }
        for piece in list(&delta["tool_calls"]) {
            output.count(self.calls.add(piece))?;
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    pub fn has_finish_reason(&self) -> bool {
        self.finish_reason.is_some()
    }

    /// Words that ran into the token limit are still an answer. Half a call is not.
    pub fn finish(self) -> Result<Vec<ToolCall>, Failure> {
        let reason = self.finish_reason.as_deref();
        let cut_short = |what| {
            let reason = format!("finish reason `{}`", reason.unwrap_or("none"));
            Err(Failure::CutShort { what, reason })
        };
        let was_cut = matches!(reason, Some("length" | "content_filter"));
        match reason {
            None if !self.done => Err(Failure::Torn),
            Some("error" | "abort") => cut_short("before the answer was finished"),
            _ if self.calls.is_empty() && !self.has_words && (was_cut || reason.is_none()) => {
                cut_short("before it had said anything")
            }
            _ if self.calls.lacks_a_name()
                || (was_cut && self.calls.last_arguments().is_some_and(|a| !is_json(a)))
                || (reason.is_none() && self.calls.last_arguments().is_some_and(is_unfinished)) =>
            {
                cut_short("in the middle of a tool call")
            }
            _ => Ok(self.calls.finish()),
        }
    }
}

/// The message in any of the shapes that servers give an error.
pub(super) fn error_message(body: &Value) -> String {
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    places.into_iter().find_map(filled).map_or_else(|| body.to_string(), Into::into)
}

fn is_unfinished(arguments: &str) -> bool {
    !arguments.is_empty() && !is_json(arguments)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

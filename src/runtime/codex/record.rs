//! Puts Codex's words and tool items in the transcript.
//!
//! Codex's items overlap, and a command can outlive its turn, while a transcript closes one batch
//! of calls before anything else is said. So a call that starts while others are open waits for
//! them, and one that the model has left running gets that as its result.

use std::{collections::HashSet, mem::take, sync::Arc};

use crate::{
    runtime::RunContext,
    types::{Error, ToolCall, ToolResult, ToolStatus},
};

const MOST_WAITING: usize = 64;

pub(super) struct Record {
    run: RunContext,
    /// The most bytes of `said`.
    limit: usize,
    /// What the model has said since the last call or reply.
    said: String,
    is_commentary: bool,
    /// Whether the next delta begins a message that follows another.
    needs_gap: bool,
    /// Recorded calls that have no result.
    open: Vec<ToolCall>,
    /// The next batch: the words that led to it, and each call with its result, if that has come.
    preface: String,
    waiting: Vec<(ToolCall, Option<ToolResult>)>,
    /// Whether the model has gone on since the last call started.
    has_moved_on: bool,
    known: HashSet<Arc<str>>,
}

impl Record {
    pub fn new(run: RunContext, limit: usize) -> Self {
        let (said, open, preface, waiting, known) = Default::default();
        let (is_commentary, needs_gap, has_moved_on) = Default::default();
        Self {
            run,
            limit,
            said,
            is_commentary,
            needs_gap,
            open,
            preface,
            waiting,
            has_moved_on,
            known,
        }
    }

    pub fn thinking(&mut self) {
        self.has_moved_on = true;
    }

    pub fn delta(&mut self, delta: &str) {
        if take(&mut self.needs_gap) && !self.said.is_empty() {
            self.run.stream("\n\n");
        }
        self.run.stream(delta);
    }

    pub fn said(&mut self, text: &str, is_commentary: bool) -> Result<(), Error> {
        append(&mut self.said, text);
        (self.is_commentary, self.needs_gap) = (is_commentary, true);
        Error::check_size("the answer", self.said.len(), self.limit, "limits.model_bytes")
    }

    pub async fn started(&mut self, call: ToolCall) -> Result<(), Error> {
        if !self.known.insert(call.id.clone()) {
            return Ok(());
        }
        if take(&mut self.has_moved_on) || self.waiting.len() >= MOST_WAITING {
            self.leave_running().await?;
        }
        append(&mut self.preface, &take(&mut self.said));
        self.waiting.push((call, None));
        self.open_batch().await
    }

    pub async fn ended(&mut self, call: ToolCall, result: ToolResult) -> Result<(), Error> {
        self.started(call).await?;
        if let Some(at) = self.open.iter().position(|call| call.id == result.call_id) {
            self.open.remove(at);
            self.run.record_result(result).await?;
        } else if let Some(it) = self.waiting.iter_mut().find(|it| it.0.id == result.call_id) {
            it.1 = Some(result);
        }
        self.open_batch().await
    }

    /// The arguments of a call that has no result yet.
    pub fn arguments(&self, id: &str) -> Option<Arc<str>> {
        let mut calls = self.open.iter().chain(self.waiting.iter().map(|(call, _)| call));
        calls.find(|call| &*call.id == id).map(|call| call.arguments.clone())
    }

    /// Makes way for a user message. An answer that was finished before it is a reply of its own.
    pub async fn before_steer(&mut self) -> Result<(), Error> {
        self.leave_running().await?;
        if !self.is_commentary && !self.said.trim().is_empty() {
            self.run.reply(&take(&mut self.said)).await?;
        }
        Ok(())
    }

    pub async fn answer(&mut self) -> Result<String, Error> {
        self.leave_running().await?;
        Ok(take(&mut self.said))
    }

    /// Gives every call a result, after a turn that did not complete.
    pub async fn cut_off(&mut self) -> Result<(), Error> {
        let text = "Codex ended the turn before this call had a result.";
        self.close_all(ToolStatus::Aborted, text).await
    }

    async fn leave_running(&mut self) -> Result<(), Error> {
        self.close_all(ToolStatus::Ok, "Codex left this running in the background.").await
    }

    async fn close_all(&mut self, status: ToolStatus, text: &str) -> Result<(), Error> {
        loop {
            self.open_batch().await?;
            if self.open.is_empty() {
                return Ok(());
            }
            let call = self.open.remove(0);
            self.run.record_result(call.result(status, text)).await?;
        }
    }

    async fn open_batch(&mut self) -> Result<(), Error> {
        if !self.open.is_empty() || self.waiting.is_empty() {
            return Ok(());
        }
        let batch = take(&mut self.waiting);
        let calls = batch.iter().map(|(call, _)| call.clone()).collect();
        self.run.record_calls(&take(&mut self.preface), calls).await?;
        batch.iter().for_each(|(call, _)| self.run.tool_started(call, None));
        for (call, result) in batch {
            match result {
                Some(result) => self.run.record_result(result).await?,
                None => self.open.push(call),
            }
        }
        Ok(())
    }
}

fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}

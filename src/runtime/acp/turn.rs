//! One prompt, from its sending until the agent has stopped working on it.

use std::{collections::VecDeque, sync::atomic::Ordering::Relaxed, time::Duration};

use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, ContentChunk, MessageId, PromptRequest, SessionUpdate,
    StopReason,
};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, time::timeout};

use super::{AcpAgent, Session, calls::Calls, content, inbound::Event, steer::Steering};
use crate::{
    runtime::RunContext,
    types::{BoxError, Error},
};

/// How long the agent has to confirm a cancel, or to answer a steer once its turn has ended.
const PATIENCE: Duration = Duration::from_secs(10);
/// Requests for permission that may wait their turn. Any more are refused.
const MOST_QUESTIONS: usize = 64;

/// Dropping it while the agent may be at work stops the agent's process: nothing less keeps that
/// work from going on beside the session's next run.
pub(super) struct Turn<'a> {
    agent: &'a AcpAgent,
    run: &'a RunContext,
    session: &'a Session,
    events: mpsc::Receiver<Event>,
    is_prompting: bool,
    /// What the agent has said since the transcript last grew.
    said: String,
    message: Option<MessageId>,
    calls: Calls,
    steering: Steering,
    /// Only the first is asked, so that a plain yes cannot be taken for another's.
    questions: VecDeque<BoxFuture<'a, Result<bool, Error>>>,
    was_refused: bool,
}

impl<'a> Turn<'a> {
    /// Sends `prompt` and returns the answer.
    pub async fn take(
        agent: &'a AcpAgent,
        run: &'a RunContext,
        session: &'a Session,
        prompt: Vec<ContentBlock>,
    ) -> Result<String, BoxError> {
        run.check_abort()?;
        let mut turn = Self {
            agent,
            run,
            session,
            events: session.connection.inbound.subscribe(&session.id),
            is_prompting: true,
            said: String::new(),
            message: None,
            calls: Calls::new(agent.limits.tool_output_bytes),
            steering: Steering::default(),
            questions: VecDeque::new(),
            was_refused: false,
        };
        let request = PromptRequest::new(session.id.clone(), prompt);
        session.connection.send(&session.id, request, Event::Ended);
        let stop = turn.follow().await;
        turn.wind_down().await;
        turn.finish(stop?).await
    }

    async fn follow(&mut self) -> Result<StopReason, BoxError> {
        let (run, connection) = (self.run, &self.session.connection);
        // It is kept from one event to the next: dropping it would give back what it had claimed.
        let mut next_batch = run.next_batch().boxed();
        loop {
            let may_steer = self.agent.steers.load(Relaxed) && self.steering.is_ready();
            let question = async { Some(self.questions.front_mut()?.await) };
            let event = tokio::select! {
                biased;
                () = run.aborted() => return Err(Error::RunStopped.into()),
                Some(was_refused) = question => {
                    self.questions.pop_front();
                    self.was_refused = was_refused?;
                    continue;
                }
                batch = &mut next_batch, if may_steer => {
                    self.steering.send(self.session, batch?);
                    next_batch = run.next_batch().boxed();
                    continue;
                }
                event = self.events.recv() => event,
            };
            match event {
                Some(Event::Update(update)) => self.update(update.map(|update| *update)).await?,
                Some(Event::Permission(asked)) if self.questions.len() < MOST_QUESTIONS => {
                    let question = asked.question(&self.calls);
                    self.questions.push_back(asked.ask(question, run).boxed());
                }
                Some(Event::Permission(_)) => {}
                Some(Event::Steered(answer)) => self.steering.answered(self.session, answer),
                Some(Event::Ended(answer)) => {
                    self.is_prompting = false;
                    return match answer {
                        Ok(answer) => Ok(answer.stop_reason),
                        Err(error) => Err(connection.explain("session/prompt", error).await),
                    };
                }
                None => return Err(connection.lost().await),
            }
        }
    }

    async fn update(&mut self, update: Option<SessionUpdate>) -> Result<(), BoxError> {
        self.steering.agent_is_active();
        match update {
            Some(SessionUpdate::AgentMessageChunk(chunk)) => return self.say(chunk).await,
            Some(SessionUpdate::ToolCall(call)) => {
                self.moved_on(true).await?;
                self.calls.start(call.into())?;
            }
            Some(SessionUpdate::ToolCallUpdate(news)) => self.calls.update(news),
            _ => {}
        }
        self.run.progress();
        Ok(self.calls.record(self.run, &mut self.said).await?)
    }

    async fn say(&mut self, chunk: ContentChunk) -> Result<(), BoxError> {
        let is_new = self.said.is_empty() || chunk.message_id != self.message;
        self.message = chunk.message_id;
        if is_new {
            self.moved_on(false).await?;
        }
        let mut text = content::text_of(chunk.content);
        if is_new && !self.said.is_empty() && !self.said.ends_with("\n\n") {
            text.insert_str(0, "\n\n");
        }
        let (size, limit) = (self.said.len() + text.len(), self.agent.limits.model_bytes);
        Error::check_size("the agent's answer", size, limit, "limits.model_bytes")?;
        self.run.stream(&text);
        self.said.push_str(&text);
        Ok(())
    }

    /// The agent has begun a message or a call. With no call open, that is past a steer it holds.
    async fn moved_on(&mut self, to_call: bool) -> Result<(), Error> {
        if !self.steering.is_injected() || !self.calls.is_empty() {
            return Ok(());
        }
        // Words before a call lead up to it. Words before another message were an answer.
        if !to_call && !self.said.trim().is_empty() {
            self.run.reply(&std::mem::take(&mut self.said)).await?;
        }
        self.steering.land().await
    }

    /// Cancels the prompt if it is still running, and waits for all that the agent owes.
    async fn wind_down(&mut self) {
        if self.is_prompting {
            self.cancel();
        }
        self.questions.clear();
        let owed = async {
            while self.is_prompting || self.steering.awaits_answer() {
                match self.events.recv().await {
                    Some(Event::Ended(_)) => self.is_prompting = false,
                    Some(Event::Steered(answer)) => self.steering.answered(self.session, answer),
                    Some(Event::Update(_) | Event::Permission(_)) => {}
                    None => return,
                }
            }
        };
        _ = timeout(PATIENCE, owed).await;
        if self.steering.has_strayed {
            tracing::warn!("an ACP agent made a turn out of a steer, and is not steered again");
            self.agent.steers.store(false, Relaxed);
            self.cancel();
        }
    }

    fn cancel(&self) {
        self.session.was_cancelled.store(true, Relaxed);
        let cancel = CancelNotification::new(self.session.id.clone());
        // An agent that has gone has nothing to cancel.
        _ = self.session.connection.agent.send_notification(cancel);
    }

    async fn finish(&mut self, stop: StopReason) -> Result<String, BoxError> {
        self.calls.abandon();
        // What was said last is the answer, and not the words that led to a call.
        self.calls.record(self.run, &mut String::new()).await?;
        let why = match stop {
            StopReason::EndTurn => {
                self.steering.land().await?;
                return Ok(std::mem::take(&mut self.said));
            }
            StopReason::Cancelled if self.was_refused => {
                return Err("permission was refused, so the ACP agent ended its turn".into());
            }
            StopReason::Cancelled => return Err("the ACP agent cancelled its turn".into()),
            _ if !self.said.trim().is_empty() => return Ok(std::mem::take(&mut self.said)),
            other => serde_json::json!(other),
        };
        Err(format!("the ACP agent stopped with no answer: {why}").into())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let connection = &self.session.connection;
        connection.inbound.unsubscribe(&self.session.id);
        if self.is_prompting && !connection.process.has_ended() {
            tracing::warn!(session = %self.run.session(), "an ACP agent has not ended its turn, and is stopped");
            connection.process.stop();
        }
    }
}

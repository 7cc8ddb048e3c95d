//! Carries sessions' output to channels, in order, without ever making a session wait.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use dashmap::DashMap;
use tokio_util::task::TaskTracker;

use super::{
    Channel, Delivery, DeliveryKind, Destination,
    stream::{Stream, Update},
};
use crate::{
    config::{Config, Streaming},
    supervise::{guarded, guarded_call},
    types::{BoxError, Input, InputStatus, Question, Reply, Route, SessionKey, time},
};

/// How many signals may wait for one conversation. Past it the channel is plainly down.
const BACKLOG: usize = 4096;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// What a session tells a conversation.
pub(crate) enum Signal {
    Typing,
    Delta(String),
    /// What has been streamed is finished, and is not a reply.
    Break,
    /// The run's finished words, with their reply if there was an input left to answer.
    Said(Arc<str>, Option<Reply>),
    /// The answer to a command. It leaves the run's stream alone.
    Command(Reply),
    Question(Question),
    Notice(InputStatus),
}

type Conversation = (SessionKey, Route);

/// A conversation has an entry while it has signals or an open stream.
#[derive(Default)]
struct Line {
    signals: VecDeque<(Arc<Input>, Signal)>,
    has_task: bool,
    /// Kept here between tasks.
    stream: Option<Stream>,
}

pub(crate) struct Courier {
    /// By name, in lower case.
    channels: HashMap<String, Arc<dyn Channel>>,
    config: Arc<Config>,
    lines: DashMap<Conversation, Line>,
    tasks: TaskTracker,
}

impl Courier {
    pub fn new(channels: HashMap<String, Arc<dyn Channel>>, config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self { channels, config, lines: DashMap::new(), tasks: TaskTracker::new() })
    }

    pub fn channel(&self, route: &Route) -> Option<&Arc<dyn Channel>> {
        self.channels.get(&route.channel.to_ascii_lowercase())
    }

    /// It is asked in a sender's task or in an actor, and a panic must reach neither.
    pub fn default_debounce(&self, route: &Route) -> Option<Duration> {
        let channel = self.channel(route)?;
        guarded_call("the channel", || channel.default_debounce()).ok()?
    }

    /// Queues `signal` for the route of `input`, if a channel serves it.
    pub fn send(self: &Arc<Self>, session: &SessionKey, input: Arc<Input>, signal: Signal) {
        let Some(channel) = self.channel(&input.route) else { return };
        let streams = self.config.queue.streaming(&input.route.channel) != Streaming::Off;
        if !streams && matches!(signal, Signal::Delta(_) | Signal::Break) {
            return;
        }
        let conversation = (session.clone(), input.route.clone());
        let mut line = self.lines.entry(conversation.clone()).or_default();
        let is_full = line.signals.len() >= BACKLOG;
        match (line.signals.back_mut(), signal) {
            (Some((_, Signal::Delta(waiting))), Signal::Delta(more)) => waiting.push_str(&more),
            (Some((_, Signal::Typing)), Signal::Typing) => {}
            _ if is_full => {
                tracing::error!(%session, "the channel is too far behind; output is stored but not delivered")
            }
            (_, signal) => line.signals.push_back((input, signal)),
        }
        if !std::mem::replace(&mut line.has_task, true) {
            self.tasks.spawn(self.clone().serve(channel.clone(), conversation, line.stream.take()));
        }
    }

    /// Tries one delivery once, for a caller that retries by itself.
    pub async fn deliver_now(
        &self,
        session: &SessionKey,
        input: Arc<Input>,
        delivery: Delivery,
    ) -> Result<(), String> {
        let channel = self.channel(&input.route).ok_or("no channel serves the route")?;
        attempt(channel.deliver(&Destination { session: session.clone(), input }, &delivery)).await
    }

    /// Waits for the queued output to go out, for `limit` at most.
    pub async fn flush(&self, limit: Duration) {
        self.tasks.close();
        _ = tokio::time::timeout(limit, self.tasks.wait()).await;
    }

    async fn serve(
        self: Arc<Self>,
        channel: Arc<dyn Channel>,
        conversation: Conversation,
        mut stream: Option<Stream>,
    ) {
        while let Some((input, signal)) = self.next(&conversation, &mut stream) {
            let mode = self.config.queue.streaming(&input.route.channel);
            let to = Destination { session: conversation.0.clone(), input };
            let plain = |text: Arc<str>, kind| vec![Delivery { text, finalises: None, kind }];
            let deliveries = match signal {
                Signal::Typing => {
                    _ = attempt(channel.typing(&to)).await;
                    continue;
                }
                Signal::Delta(delta) => {
                    match stream.get_or_insert_with(|| Stream::new(mode)).push(&delta) {
                        Update::Preview { id, text } => {
                            _ = attempt(channel.preview(&to, id, text)).await;
                            continue;
                        }
                        Update::Blocks(blocks) => blocks,
                    }
                }
                Signal::Break => stream.take().and_then(Stream::finish).into_iter().collect(),
                Signal::Said(text, reply) => vec![Stream::finish_with(stream.take(), text, reply)],
                Signal::Command(reply) => plain(reply.text.clone(), DeliveryKind::Reply(reply)),
                Signal::Question(question) => {
                    plain(question.text.clone(), DeliveryKind::Question(question))
                }
                Signal::Notice(status) => {
                    plain(status.explain().unwrap_or_default().into(), DeliveryKind::Notice(status))
                }
            };
            for delivery in deliveries {
                let deliver = || attempt(channel.deliver(&to, &delivery));
                if let Err(error) = deliver.retry(ExponentialBuilder::new()).await {
                    tracing::error!(session = %to.session, input = %to.input.id, error, "delivery failed");
                }
            }
        }
    }

    /// Takes the next signal or, in the same step, gives up the line.
    fn next(
        &self,
        conversation: &Conversation,
        stream: &mut Option<Stream>,
    ) -> Option<(Arc<Input>, Signal)> {
        let mut next = None;
        self.lines.remove_if_mut(conversation, |_, line| {
            next = line.signals.pop_front();
            if next.is_none() {
                (line.has_task, line.stream) = (false, stream.take());
            }
            !line.has_task && line.stream.is_none()
        });
        next
    }
}

async fn attempt(call: impl Future<Output = Result<(), BoxError>>) -> Result<(), String> {
    tokio::select! {
        biased;
        result = guarded(call) => result,
        () = time::sleep_awake(CALL_TIMEOUT) => Err("the channel did not answer in time".into()),
    }
}

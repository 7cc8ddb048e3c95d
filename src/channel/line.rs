//! What waits for one conversation, and the rules that keep it small.
//!
//! Finished output is in the outbox. A line holds only marks that say how far to deliver it, so
//! that it keeps its order with what is not stored. A later mark covers an earlier one.

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::oneshot;

use super::{Delivery, stream::Stream};
use crate::types::Input;

/// With this many items waiting, a line takes only marks and the end of its stream.
const BACKLOG: usize = 256;

/// What a session tells a conversation.
pub(crate) enum Signal {
    Typing,
    Delta(String),
    /// What has been streamed is finished, and is not a reply.
    Break,
    /// The outbox has the run's finished words under this id. They end its stream.
    Said(Arc<str>),
    /// The outbox has something else under this id.
    Stored(Arc<str>),
}

pub(super) enum Item {
    Typing(Arc<Input>),
    Delta(Arc<Input>, String),
    Break(Arc<Input>),
    /// Deliver the outbox up to this id.
    Mark(Arc<str>),
    /// The same, and that id ends the stream.
    Said(Arc<str>),
    /// One attempt at something that is not stored. Dropping it tells its caller that none was made.
    Once(Arc<Input>, Box<Delivery>, oneshot::Sender<Result<(), String>>),
}

#[derive(Default)]
pub(super) struct Line {
    items: VecDeque<Item>,
    pub has_task: bool,
    /// Kept here between tasks.
    pub stream: Option<Stream>,
    /// The last attempt at the oldest stored output failed.
    is_failing: bool,
    /// A delta has been queued, and the end of its stream has not.
    is_streaming: bool,
    /// A delta has been left out, so the rest of its stream must be.
    is_muted: bool,
}

impl Line {
    pub fn signal(&mut self, input: Arc<Input>, signal: Signal) {
        match signal {
            Signal::Typing if matches!(self.items.back(), Some(Item::Typing(_))) => {}
            Signal::Typing if self.is_backed_up() => {}
            Signal::Typing => self.items.push_back(Item::Typing(input)),
            Signal::Delta(_) if self.is_muted || self.is_backed_up() => self.is_muted = true,
            Signal::Delta(more) => {
                self.is_streaming = true;
                match self.items.back_mut() {
                    Some(Item::Delta(_, waiting)) => waiting.push_str(&more),
                    _ => self.items.push_back(Item::Delta(input, more)),
                }
            }
            Signal::Break => {
                if self.end_stream() {
                    self.items.push_back(Item::Break(input));
                }
            }
            Signal::Said(id) if self.end_stream() => self.items.push_back(Item::Said(id)),
            Signal::Said(id) | Signal::Stored(id) => {
                self.items.pop_back_if(|item| matches!(item, Item::Mark(_)));
                self.items.push_back(Item::Mark(id));
            }
        }
    }

    /// Queues output that was found in the outbox. False if it has to be looked for again.
    pub fn found(&mut self, last: Arc<str>) -> bool {
        // It may be the end of the open stream, whose signal is on its way.
        if self.is_streaming && !self.is_failing {
            return false;
        }
        let is_covered =
            self.is_failing && self.has_task || matches!(self.items.back(), Some(Item::Mark(_)));
        if !is_covered {
            self.items.push_back(Item::Mark(last));
        }
        true
    }

    /// Queues `item`, unless the line is backed up.
    pub fn offer(&mut self, item: Item) {
        if !self.is_backed_up() {
            self.items.push_back(item);
        }
    }

    pub fn pop(&mut self) -> Option<Item> {
        self.items.pop_front()
    }

    /// Drops what is of no use later.
    pub fn fail(&mut self) {
        self.is_failing = true;
        self.items.retain(|item| !matches!(item, Item::Typing(_) | Item::Once(..)));
    }

    pub fn recover(&mut self) {
        self.is_failing = false;
    }

    /// Leaves all that is owed to the outbox.
    pub fn abandon(&mut self) {
        self.is_muted |= std::mem::take(&mut self.is_streaming);
        self.items.clear();
    }

    pub fn needs_task(&self) -> bool {
        !self.has_task && !self.items.is_empty()
    }

    /// Whether there is nothing to remember.
    pub fn is_spent(&self) -> bool {
        !self.has_task && !self.is_streaming && !self.is_muted
    }

    fn is_backed_up(&self) -> bool {
        self.is_failing || self.items.len() >= BACKLOG
    }

    /// Whether there was a stream to end.
    fn end_stream(&mut self) -> bool {
        self.is_muted = false;
        std::mem::take(&mut self.is_streaming)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;
    use crate::channel::DeliveryKind;

    fn input() -> Arc<Input> {
        let caller = json!({"owner": {"principal": "p"}, "permissions": []});
        let input = json!({
            "id": "m", "text": "", "caller": caller, "origin": "person", "lane": "main", "tenant": "t"
        });
        serde_json::from_value(input).unwrap()
    }

    /// A line after ten thousand streamed turns, none of which has gone out.
    fn neglected(mut line: Line) -> Line {
        let input = input();
        for turn in 0..10_000 {
            let said = Signal::Said(turn.to_string().into());
            for signal in [Signal::Typing, Signal::Delta("a".into()), said, Signal::Break] {
                line.signal(input.clone(), signal);
            }
        }
        assert!(matches!(line.items.back(), Some(Item::Mark(id)) if &**id == "9999"));
        line
    }

    #[test]
    fn a_single_attempt_waits_its_turn_and_is_dropped_by_a_failure_ahead() {
        let (to, mut outcome) = oneshot::channel();
        let delivery = Box::new(Delivery::new("done", DeliveryKind::Part));
        let mut line = Line::default();
        assert!(line.found("earlier".into()));
        line.offer(Item::Once(input(), delivery, to));
        assert!(matches!(line.pop(), Some(Item::Mark(_))));
        assert_eq!(outcome.try_recv(), Err(TryRecvError::Empty));
        line.fail();
        assert_eq!(outcome.try_recv(), Err(TryRecvError::Closed));
    }

    #[test]
    fn a_line_stays_small_and_owes_everything() {
        assert!(neglected(Line::default()).items.len() <= BACKLOG + 2);
        assert_eq!(neglected(Line { is_failing: true, ..Line::default() }).items.len(), 1);
    }
}

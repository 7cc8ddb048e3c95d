//! What can be asked of a session.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Decision, inbox::Run};
use crate::types::{Error, Input, InputId};

/// A change to a session, answered once it is on disk.
pub(crate) trait Request: Send + 'static {
    type Answer: Send;

    /// Makes the change in the draft. On an error it must have changed nothing. It is called
    /// again if the draft has to be made afresh.
    fn decide(&self, decision: &mut Decision<'_>) -> Result<Self::Answer, Error>;

    /// Fills in what is known only once the whole draft has been decided.
    fn complete(&self, _answer: &mut Self::Answer, _decision: &Decision<'_>) {}

    /// Whether it aborts `run`. The signal then goes out at once, and waits for no write.
    fn aborts(&self, _run: &Run) -> bool {
        false
    }

    /// Whether it reports a fact, which a failed write delays and cannot refuse.
    fn is_owed(&self) -> bool {
        false
    }

    /// The input that it brings.
    fn input(&self) -> Option<&Arc<Input>> {
        None
    }

    /// Whether its sender should see the typing signal.
    fn shows_typing(&self) -> bool {
        false
    }
}

/// Any request, with the way back to whoever asked.
pub(crate) trait Pending: Send {
    fn decide(&mut self, decision: &mut Decision<'_>);
    fn complete(&mut self, decision: &Decision<'_>);
    fn answer(self: Box<Self>, stored: Result<(), Error>);
    fn aborts(&self, run: &Run) -> bool;
    fn is_owed(&self) -> bool;
    fn typing(&self) -> Option<Arc<Input>>;
    /// `Some` if a panic cut its decision short, with the input that it brings.
    fn was_cut_short(&mut self) -> Option<Option<InputId>>;
}

enum Progress<T> {
    Waiting,
    Deciding,
    Decided(Result<T, Error>),
}

struct Asked<R: Request, G> {
    request: R,
    progress: Progress<R::Answer>,
    to: oneshot::Sender<Result<R::Answer, Error>>,
    _guard: G,
}

/// Pairs `request` with its answer's destination. `guard` is held until it has been answered.
pub(crate) fn pending<R: Request>(
    request: R,
    to: oneshot::Sender<Result<R::Answer, Error>>,
    guard: impl Send + 'static,
) -> Box<dyn Pending> {
    Box::new(Asked { request, progress: Progress::Waiting, to, _guard: guard })
}

/// A request that the rules make of themselves.
pub(super) fn unasked(request: impl Request) -> Box<dyn Pending> {
    pending(request, oneshot::channel().0, ())
}

impl<R: Request, G: Send> Pending for Asked<R, G> {
    fn decide(&mut self, decision: &mut Decision<'_>) {
        self.progress = Progress::Deciding;
        self.progress = Progress::Decided(self.request.decide(decision));
    }

    fn complete(&mut self, decision: &Decision<'_>) {
        if let Progress::Decided(Ok(answer)) = &mut self.progress {
            self.request.complete(answer, decision);
        }
    }

    fn answer(self: Box<Self>, stored: Result<(), Error>) {
        // Whoever is woken must find the request's share of the limits already given back.
        let Self { request, progress, to, _guard: guard } = *self;
        drop((request, guard));
        _ = to.send(stored.and_then(|()| match progress {
            Progress::Decided(answer) => answer,
            _ => Err(Error::Fault("the request was never decided".into())),
        }));
    }

    fn aborts(&self, run: &Run) -> bool {
        self.request.aborts(run)
    }

    fn is_owed(&self) -> bool {
        self.request.is_owed()
    }

    fn typing(&self) -> Option<Arc<Input>> {
        self.request.input().filter(|_| self.request.shows_typing()).cloned()
    }

    fn was_cut_short(&mut self) -> Option<Option<InputId>> {
        let progress = std::mem::replace(&mut self.progress, Progress::Waiting);
        matches!(progress, Progress::Deciding)
            .then(|| self.request.input().map(|input| input.id.clone()))
    }
}

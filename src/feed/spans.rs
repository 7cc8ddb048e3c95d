//! A tracing span for each input, from its acceptance to its outcome.
//!
//! They are at level `debug`, and cost one comparison while that is off. They hold ids and states,
//! never text.

use std::collections::HashMap;

use parking_lot::Mutex;
use tracing::{Level, Span};

use crate::types::{InputId, InputStatus, SessionKey};

#[derive(Default)]
pub(crate) struct InputSpans(Mutex<HashMap<(SessionKey, InputId), Span>>);

impl InputSpans {
    pub(super) fn record(&self, session: &SessionKey, status: &InputStatus) {
        if !tracing::span_enabled!(Level::DEBUG) {
            return;
        }
        let (key, mut open) = ((session.clone(), status.id.clone()), self.0.lock());
        let span = open.remove(&key).unwrap_or_else(
            || tracing::debug_span!(parent: None, "input", %session, input = %status.id),
        );
        let run = status.run_id.map(tracing::field::display);
        let reason = status.reason.map(|reason| reason.as_str());
        span.in_scope(|| tracing::debug!(run, reason, "{}", status.state));
        if !status.state.is_outcome() {
            open.insert(key, span);
        }
    }

    /// Says that `run` follows from the inputs that start it.
    pub fn link<'a>(
        &self,
        run: &Span,
        session: &SessionKey,
        inputs: impl Iterator<Item = &'a InputId>,
    ) {
        if tracing::span_enabled!(Level::DEBUG) {
            let open = self.0.lock();
            for input in inputs.filter_map(|id| open.get(&(session.clone(), id.clone()))) {
                run.follows_from(input);
            }
        }
    }
}

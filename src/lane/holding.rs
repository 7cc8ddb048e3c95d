//! What the current task holds, so that nested work parks or is refused and never deadlocks.

use std::sync::Arc;

use super::Seat;
use crate::types::{Error, LaneName, SessionKey};

tokio::task_local! {
    static HOLDING: Holding;
}

/// The sessions and slots of the work that is running, and of all the work that awaits it.
#[derive(Clone, Default)]
pub(crate) struct Holding {
    sessions: Vec<SessionKey>,
    /// Those that are not parked.
    seats: Vec<Arc<Seat>>,
}

impl Holding {
    pub fn current() -> Self {
        HOLDING.try_with(Self::clone).unwrap_or_default()
    }

    /// Runs `work` on `seat`, as the holder of that and of `session`.
    pub async fn run<F: Future>(
        mut self,
        session: Option<SessionKey>,
        seat: &Arc<Seat>,
        work: F,
    ) -> F::Output {
        self.sessions.extend(session);
        self.seats.push(seat.clone());
        HOLDING.scope(self, seat.run(work)).await
    }

    /// Refuses to wait for a session whose turn the caller has.
    pub fn check_session(session: &SessionKey) -> Result<(), Error> {
        if HOLDING.try_with(|holding| holding.sessions.contains(session)).unwrap_or(false) {
            return Err(Error::Deadlock(format!(
                "work in session `{session}` cannot wait for that session; submit without waiting"
            )));
        }
        Ok(())
    }

    /// Refuses to wait for a background slot while holding one.
    pub fn check_budget(&self) -> Result<(), Error> {
        if self.seats.iter().any(|seat| seat.lane().is_none()) {
            return Err(Error::Deadlock(
                "background work cannot wait for other background work; \
                 start both from a task that holds no slot"
                    .into(),
            ));
        }
        Ok(())
    }

    /// Awaits `wait` with the caller parked in `lane`, or in every lane if that is not known.
    pub async fn park<F: Future>(lane: Option<&LaneName>, wait: F) -> F::Output {
        let mut holding = Self::current();
        let in_the_way = |seat: &mut Arc<Seat>| {
            seat.lane().is_some_and(|held| lane.is_none_or(|wanted| wanted == held))
        };
        let seats: Vec<_> = holding.seats.extract_if(.., in_the_way).collect();
        let parks: Vec<_> = seats.iter().map(Seat::park).collect();
        let output = HOLDING.scope(holding, wait).await;
        drop(parks);
        for seat in seats {
            seat.ready().await;
        }
        output
    }
}

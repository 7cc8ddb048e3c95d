//! The host's own futures, under the same sessions, lanes and budget as runs. Nothing is stored.

use tokio_util::sync::CancellationToken;

use super::Handle;
use crate::{
    budget::Background,
    lane::{Holding, Seat},
    types::{Error, LaneName},
};

impl Handle {
    /// Runs `work` once it has the session's turn and then a slot in `lane`.
    ///
    /// It runs in the caller's task, and dropping this future gives both back. A caller that
    /// holds a slot parks while it waits for the session, and throughout if its slot is in `lane`.
    /// One that has that session's turn is refused.
    pub async fn run<F: Future>(
        &self,
        session: impl AsRef<str>,
        lane: impl Into<LaneName>,
        work: F,
    ) -> Result<F::Output, Error> {
        // Each layer below holds copies of it, so nested calls would multiply to megabytes.
        let work = Box::pin(work);
        let sessions = self.all_sessions();
        let (key, lane) = (self.key(session.as_ref())?, lane.into());
        sessions.check_lane(&lane)?;
        let waiting = sessions.waits.enter(&key)?;
        // The session's earlier work may need any lane that the caller holds.
        let queued = sessions.turn(&key);
        let nested = async {
            let (_turn, tenant) = Holding::park(None, queued).await?;
            drop(waiting);
            let seat = Seat::request(sessions.lanes.pool(&lane), Some(key.clone()), tenant, |_| ());
            let _release = seat.close_on_drop();
            self.service.stop.run_until_cancelled(seat.ready()).await.ok_or(Error::ShuttingDown)?;
            // Work that has started is the host's to finish. With the lane gone, it needs no slot.
            let lane_gone = async {
                self.service.stopped.cancelled().await;
                seat.close();
                std::future::pending().await
            };
            tokio::select! {
                biased;
                output = Holding::current().run(Some(key.clone()), &seat, work) => Ok(output),
                never = lane_gone => never,
            }
        };
        Holding::park(Some(&lane), nested).await
    }

    /// Runs `work` in one of the three background slots, which are apart from every lane.
    ///
    /// Dropping this future cancels it: work that still waits never starts, and work that has
    /// started sees its token cancelled and keeps its slot while it cleans up, for
    /// `queue.abort_grace` at most. After a shutdown, nothing starts or returns a result.
    ///
    /// # Panics
    /// If `work` does.
    pub async fn background<T, F, W>(&self, kind: Background, work: W) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send,
        W: FnOnce(CancellationToken) -> F + Send + 'static,
    {
        self.service.budget.run(kind, work).await
    }
}

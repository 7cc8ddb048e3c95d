//! What a monitor asks: whether the service works, and its figures.

use std::time::Duration;

use futures_util::FutureExt;

use super::Handle;
use crate::{
    metrics::{Process, Scrape},
    types::Error,
};

/// An actor or a writer that takes longer than this over a ping is of no use to a caller.
const PATIENCE: Duration = Duration::from_secs(5);

impl Handle {
    /// Says whether an input could be taken now. It fails during the drain, after a
    /// [fault](Handle::fault), while the store cannot commit, and if an actor or the store's writer
    /// does not answer within five seconds.
    pub async fn check_health(&self) -> Result<(), Error> {
        if let Some(fault) = self.fault().now_or_never() {
            return Err(fault);
        }
        if self.service.stop.is_cancelled() {
            return Err(Error::ShuttingDown);
        }
        let silent = || Error::Fault("an actor or the store's writer does not answer".into());
        tokio::time::timeout(PATIENCE, self.ping()).await.map_err(|_| silent())?
    }

    /// Returns once every lane, the budget, Steering and the writer have answered.
    pub(crate) async fn ping(&self) -> Result<(), Error> {
        let sessions = self.all_sessions();
        let lanes = sessions.lanes.views();
        let budget = self.service.budget.view();
        tokio::join!(sessions.store.ping(), sessions.steering.ping(), lanes, budget).0
    }

    /// The service's metrics, in Prometheus's text format.
    ///
    /// They cover every session, so a confined caller is refused.
    pub async fn metrics(&self) -> Result<String, Error> {
        self.caller.check_unconfined("read the metrics")?;
        let (sessions, view) = (self.all_sessions(), self.status().await?);
        let measure = sessions.store.read(|db| Ok((db.file_sizes(), Process::read())));
        let ((database_bytes, log_bytes), process) = measure.await?;
        let config = &self.config();
        Ok(sessions.feed.metrics.encode(&Scrape {
            config,
            view,
            database_bytes,
            log_bytes,
            process,
        }))
    }
}

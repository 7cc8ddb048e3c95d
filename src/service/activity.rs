//! Why work has not started, and what has run lately.

use std::time::Duration;

use futures_util::future::join_all;

use super::Handle;
use crate::types::{Activity, Error, LaneClaims, LaneName, LaneView, RunSpan, time};

impl Handle {
    /// Who holds and who waits for each lane's slots, the active runs with what the watchdog has
    /// found, and the runs that ended within `window`. A confined caller sees its own sessions'.
    pub async fn activity(&self, window: Duration) -> Result<Activity, Error> {
        let now = self.all_sessions().store.now();
        let since = now - time::storable(window).as_millis() as i64;
        let mut runs = self.read(move |db, within| db.run_spans(within, since)).await?;
        join_all(runs.iter_mut().map(|run| self.add_health(run, now))).await;
        let lanes = join_all(self.lanes().await.into_iter().map(|lane| self.claims(lane))).await;
        Ok(Activity { now, lanes, runs })
    }

    /// The watchdog has nothing to say of a young run, so its session is left in peace.
    async fn add_health(&self, run: &mut RunSpan, now: i64) {
        let watchdog = self.config().watchdog;
        let grace = watchdog.warn_after.min(watchdog.abort_after).as_millis() as i64;
        if run.ended_at.is_none()
            && run.started_at.is_none_or(|at| now - at >= grace)
            && let Ok(view) = self.all_sessions().view(&run.session).await
        {
            run.health = view.health.filter(|_| view.run_id == Some(run.run_id));
        }
    }

    async fn claims(&self, lane: LaneView) -> LaneClaims {
        let (holders, waiters) = match lane.name == LaneName::background() {
            true => self.service.budget.claims(self.within()).await,
            false => self.all_sessions().lanes.claims(&lane.name, self.within()).await,
        };
        LaneClaims { lane, holders, waiters }
    }
}

//! Reading what is stored and what is going on. No read waits for a write.

use std::sync::Arc;

use super::Handle;
use crate::{
    config::Config,
    types::{
        Error, Event, InputId, InputRecord, LaneView, Page, Paging, ServiceView, SessionKey,
        SessionSummary, SessionView, TranscriptEntry,
    },
};

impl Handle {
    /// The configuration in force at this moment.
    pub fn config(&self) -> Arc<Config> {
        self.all_sessions().config.load_full()
    }

    /// One input and what has become of it.
    pub async fn input(
        &self,
        session: impl AsRef<str>,
        id: impl Into<InputId>,
    ) -> Result<InputRecord, Error> {
        let (key, id) = (self.read_key(session.as_ref())?, id.into());
        self.all_sessions().store.read(move |db| db.input(&key, &id)).await
    }

    /// The inputs that are waiting, with a run, or interrupted, in one session or all. Newest first.
    pub async fn open_inputs(
        &self,
        session: Option<&str>,
        paging: Paging,
    ) -> Result<Page<InputRecord>, Error> {
        let key = self.optional_key(session)?;
        self.all_sessions().store.read(move |db| db.open_inputs(key.as_ref(), paging)).await
    }

    /// A session's transcript. The first page is its end; within a page, the oldest comes first.
    pub async fn history(
        &self,
        session: impl AsRef<str>,
        paging: Paging,
    ) -> Result<Page<TranscriptEntry>, Error> {
        let key = self.read_key(session.as_ref())?;
        self.all_sessions().store.read(move |db| db.history(&key, paging)).await
    }

    /// What a session is doing and what waits in it.
    pub async fn session(&self, session: impl AsRef<str>) -> Result<SessionView, Error> {
        self.all_sessions().view(&self.key(session.as_ref())?).await
    }

    /// The stored sessions, newest first.
    pub async fn sessions(&self, paging: Paging) -> Result<Page<SessionSummary>, Error> {
        self.all_sessions().store.read(move |db| db.sessions(paging)).await
    }

    /// The stored events numbered above `seq`, in one session or all: up to 1,000, oldest first.
    pub async fn events_after(&self, session: Option<&str>, seq: u64) -> Result<Vec<Event>, Error> {
        let key = self.optional_key(session)?;
        self.all_sessions()
            .store
            .read(move |db| db.events_after(key.as_ref(), seq, Paging::MAX))
            .await
    }

    /// Each lane that has been configured or used, then the background budget.
    pub async fn lanes(&self) -> Vec<LaneView> {
        let mut lanes = self.all_sessions().lanes.views().await;
        lanes.extend(self.service.budget.view().await);
        lanes
    }

    /// Counts for the whole service.
    pub async fn status(&self) -> Result<ServiceView, Error> {
        let sessions = self.all_sessions();
        let now = sessions.store.now();
        let stored = sessions.store.read(move |db| db.counts(now)).await?;
        let (live_sessions, commits) = (sessions.registry.len() as u64, sessions.store.commits());
        Ok(ServiceView { live_sessions, commits, lanes: self.lanes().await, ..stored })
    }

    pub(super) fn optional_key(&self, session: Option<&str>) -> Result<Option<SessionKey>, Error> {
        session.map(|session| self.read_key(session)).transpose()
    }
}

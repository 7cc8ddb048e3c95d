//! Cancelling and changing what has been sent. An owner may do so to its own; an admin to any.

use super::Handle;
use crate::{
    config::LaneLimit,
    session::{Cancel, Erase, Rearrange, Rearrangement, Stop},
    types::{Cancelled, Error, InputId, InputStatus, LaneName, Receipt, Stopped},
};

impl Handle {
    /// Removes one waiting or interrupted input, and lets the run go on. The id of the active
    /// run, or of the input that started it, aborts that run.
    ///
    /// An abort is signalled at once, so it takes effect even if the store then fails the call.
    pub async fn cancel(
        &self,
        session: impl AsRef<str>,
        id: impl Into<InputId>,
    ) -> Result<Cancelled, Error> {
        let key = self.all_sessions().key(session.as_ref())?;
        self.all_sessions().request(&key, Cancel { id: id.into(), by: self.caller.clone() }).await
    }

    /// Cancels the caller's waiting inputs and children and then aborts its run, in one step. The abort is
    /// signalled as in [`Handle::cancel`].
    pub async fn stop(&self, session: impl AsRef<str>) -> Result<Stopped, Error> {
        let key = self.all_sessions().key(session.as_ref())?;
        let tasks = self.ledger().stoppable(&key, &self.caller).await.unwrap_or_default();
        Ok(Stopped { tasks, ..self.all_sessions().request(&key, Stop(self.caller.clone())).await? })
    }

    /// Replaces the text of a waiting input.
    pub async fn edit(
        &self,
        session: impl AsRef<str>,
        id: impl Into<InputId>,
        text: &str,
    ) -> Result<InputStatus, Error> {
        self.rearrange(session.as_ref(), id.into(), Rearrangement::Edit(text.into())).await
    }

    /// Moves a waiting input to the front of its session's queue.
    pub async fn move_to_front(
        &self,
        session: impl AsRef<str>,
        id: impl Into<InputId>,
    ) -> Result<InputStatus, Error> {
        self.rearrange(session.as_ref(), id.into(), Rearrangement::MoveToFront).await
    }

    /// Makes a waiting input a steer.
    pub async fn promote(
        &self,
        session: impl AsRef<str>,
        id: impl Into<InputId>,
    ) -> Result<InputStatus, Error> {
        self.rearrange(session.as_ref(), id.into(), Rearrangement::Promote).await
    }

    async fn rearrange(
        &self,
        session: &str,
        id: InputId,
        change: Rearrangement,
    ) -> Result<InputStatus, Error> {
        let key = self.all_sessions().key(session)?;
        self.all_sessions().request(&key, Rearrange { id, by: self.caller.clone(), change }).await
    }

    /// Queues an interrupted input again, under its own id, route and permissions.
    pub async fn resend(
        &self,
        session: impl AsRef<str>,
        id: impl Into<InputId>,
    ) -> Result<Receipt, Error> {
        let key = self.all_sessions().key(session.as_ref())?;
        self.all_sessions().resend(&key, id.into(), &self.caller).await
    }

    /// Resends, oldest first, every interrupted input that the caller may, in one session or all.
    pub async fn resend_all(&self, session: Option<&str>) -> Result<Vec<Receipt>, Error> {
        let key = self.optional_key(session)?;
        let mut receipts = Vec::new();
        for (key, id) in
            self.all_sessions().store.read(move |db| db.interrupted(key.as_ref())).await?
        {
            match self.resend(key, id).await {
                Ok(receipt) => receipts.push(receipt),
                Err(
                    Error::Forbidden(_)
                    | Error::Conflict(_)
                    | Error::Invalid(_)
                    | Error::NotFound(_),
                ) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(receipts)
    }

    /// Deletes an idle session with its transcript, inputs, events and ended tasks. It is for admins.
    pub async fn delete_session(&self, session: impl AsRef<str>) -> Result<(), Error> {
        let key = self.all_sessions().read_key(session.as_ref())?;
        let session = key.clone();
        let active =
            self.all_sessions().store.view(move |tx| Ok(tx.recent_tasks(&session, i64::MAX, 1)?));
        if let Some(task) = active.await?.first() {
            return Err(Error::Conflict(format!(
                "session `{key}` has the active task `{}`; cancel that first",
                task.task_id
            )));
        }
        self.all_sessions().request(&key, Erase(self.caller.clone())).await
    }

    /// Changes a lane's limit. If it is lowered, work that has a slot finishes. It is for admins.
    pub fn set_lane_limit(&self, lane: impl Into<LaneName>, limit: LaneLimit) -> Result<(), Error> {
        self.caller.check_admin("change a lane")?;
        let lane = lane.into();
        self.all_sessions().check_lane(&lane)?;
        self.all_sessions().lanes.set_limit(&lane, limit);
        Ok(())
    }
}

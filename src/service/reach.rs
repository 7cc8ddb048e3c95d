//! Who a handle acts for, and what that caller can reach.
//!
//! Every session key that comes into the handle is read here, and every query on more than one
//! session is given the caller's confinement. So no face has a rule of its own.

use std::sync::Arc;

use super::Handle;
use crate::{
    store::{Reader, Tx},
    types::{Caller, Confinement, Error, Input, InputRecord, SessionKey},
};

impl Handle {
    /// Who this handle's calls are made for.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// A handle with the owner, permissions, tenant and confinement that `input` was sent with.
    /// A tool that calls the service for a run should use it, with the run's input.
    #[must_use]
    pub fn on_behalf_of(&self, input: &Input) -> Self {
        let caller = Caller { tenant: Some(input.tenant.clone()), ..input.caller.clone() };
        Self { service: self.service.clone(), caller }
    }

    /// The names of the agents that the caller can reach, in order.
    pub fn agents(&self) -> Vec<String> {
        self.all_sessions().agent_names(self.within())
    }

    pub(crate) fn within(&self) -> &Confinement {
        &self.caller.confinement
    }

    /// Reads the ledger, with the confinement that its queries take.
    pub(super) async fn view<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tx<'_>, &Confinement) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let within = self.within().clone();
        self.all_sessions().store.view(move |tx| query(tx, &within)).await
    }

    /// Reads the sessions' tables likewise.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader, &Confinement) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let within = self.within().clone();
        self.all_sessions().store.read(move |db| query(db, &within)).await
    }

    /// An input's sender may reach sessions that this caller is not to know of.
    pub(super) fn hide_outside(&self, record: &mut InputRecord) {
        let seen = record.input.caller.confinement.seen_by(self.within());
        Arc::make_mut(&mut record.input).caller.confinement = seen;
    }

    /// Reads a key that the caller can reach, and whose agent exists.
    pub(crate) fn key(&self, key: &str) -> Result<SessionKey, Error> {
        let key = self.read_key(key)?;
        self.all_sessions().check_agent(key.agent(), self.within())?;
        Ok(key)
    }

    /// Reads a key that the caller can reach. The refusal is the same whether or not it is in use.
    pub(crate) fn read_key(&self, key: &str) -> Result<SessionKey, Error> {
        let key = self.all_sessions().read_key(key)?;
        if self.within().allows(&key) { Ok(key) } else { Err(Error::no_session(&key)) }
    }
}

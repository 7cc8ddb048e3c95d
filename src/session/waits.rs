//! Which sessions' work waits for which, so that a wait that could never end is refused.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::{
    lane::Holding,
    types::{Error, SessionKey},
};

#[derive(Default)]
pub(crate) struct Waits(Mutex<HashMap<SessionKey, Vec<SessionKey>>>);

/// Stands for one wait until it is dropped.
pub(crate) struct Waiting<'a> {
    waits: &'a Waits,
    held: Vec<SessionKey>,
    target: SessionKey,
}

impl Waits {
    /// Notes that the current task, with the sessions whose turn it has, waits for `target`.
    pub fn enter(&self, target: &SessionKey) -> Result<Option<Waiting<'_>>, Error> {
        let held = Holding::sessions();
        if held.is_empty() {
            return Ok(None);
        }
        let mut waits = self.0.lock();
        let (mut reached, mut next) = (HashSet::new(), vec![target]);
        while let Some(session) = next.pop() {
            if held.contains(session) {
                return Err(Error::Deadlock(format!(
                    "work in session `{session}` cannot wait for `{target}`, which waits for that work; \
                     submit without waiting"
                )));
            }
            next.extend(waits.get(session).into_iter().flatten().filter(|on| reached.insert(*on)));
        }
        held.iter()
            .for_each(|session| waits.entry(session.clone()).or_default().push(target.clone()));
        Ok(Some(Waiting { waits: self, held, target: target.clone() }))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut waits = self.waits.0.lock();
        for session in &self.held {
            let Some(targets) = waits.get_mut(session) else { continue };
            targets.iter().position(|on| *on == self.target).map(|at| targets.swap_remove(at));
            if targets.is_empty() {
                waits.remove(session);
            }
        }
    }
}

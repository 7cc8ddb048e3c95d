//! The limits on waiting work across all sessions. Mailboxes have no bound of their own.

use std::{collections::HashMap, sync::Arc};

use foldhash::fast::RandomState;
use parking_lot::Mutex;

use crate::{config::Limits, types::Error};

#[derive(Default)]
pub(crate) struct Quota(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    total: usize,
    bytes: usize,
    tenants: HashMap<Arc<str>, usize, RandomState>,
}

/// One input's or job's share, from its arrival until it stops waiting.
pub(crate) struct Hold {
    quota: Arc<Quota>,
    tenant: Arc<str>,
    bytes: usize,
}

impl Quota {
    /// Takes a share. Work that was already acknowledged passes no `limits`, and is never refused.
    pub fn take(
        self: &Arc<Self>,
        tenant: &Arc<str>,
        bytes: usize,
        limits: Option<&Limits>,
    ) -> Result<Hold, Error> {
        let mut counts = self.0.lock();
        if let Some(limits) = limits {
            let own = counts.tenants.get(tenant).copied().unwrap_or(0);
            for (count, limit, setting) in [
                (counts.total, limits.waiting, "limits.waiting"),
                (own, limits.waiting_per_tenant, "limits.waiting_per_tenant"),
                (counts.bytes, limits.waiting_bytes, "limits.waiting_bytes"),
            ] {
                if count >= limit {
                    return Err(Error::Overloaded { limit, setting });
                }
            }
        }
        counts.total += 1;
        counts.bytes += bytes;
        *counts.tenants.entry(tenant.clone()).or_default() += 1;
        Ok(Hold { quota: self.clone(), tenant: tenant.clone(), bytes })
    }
}

impl Hold {
    /// The share that replaces this one when its input is edited.
    pub fn resized(&self, bytes: usize, limits: &Limits) -> Result<Self, Error> {
        let limit = limits.waiting_bytes;
        if bytes > self.bytes && self.quota.0.lock().bytes >= limit {
            return Err(Error::Overloaded { limit, setting: "limits.waiting_bytes" });
        }
        self.quota.take(&self.tenant, bytes, None)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut counts = self.quota.0.lock();
        counts.total -= 1;
        counts.bytes -= self.bytes;
        match counts.tenants.get_mut(&self.tenant) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = counts.tenants.remove(&self.tenant),
        }
    }
}

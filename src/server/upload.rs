//! A request body or WebSocket message that is still arriving.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::Api;
use crate::{config::Limits, types::Error};

/// So much of one is outside `limits.reading_bytes`, so that uploads never keep out a stop.
pub(super) const FREE_BYTES: usize = 8 << 10;
/// It must keep up this many bytes a second, or a trickle could hold its memory for ever.
const SLOWEST: f64 = 8192.0;

/// Holds a share of `limits.reading_bytes` until it is dropped.
pub(super) struct Upload {
    size: usize,
    total: Arc<AtomicUsize>,
    began: Instant,
}

impl Upload {
    pub fn begin(api: &Api) -> Self {
        Self { size: 0, total: api.reading.clone(), began: Instant::now() }
    }

    /// Only what has arrived is counted, so a length that is merely declared takes nothing.
    pub fn grow_to(&mut self, size: usize, limits: &Limits) -> Result<(), Error> {
        let (before, limit) = (self.share(), limits.reading_bytes);
        self.size = self.size.max(size);
        let more = self.share() - before;
        let total = self.total.fetch_add(more, Relaxed) + more;
        // One that is alone is limited by `limits.request_bytes` only.
        if more > 0 && total > limit.max(self.share()) {
            return Err(Error::Overloaded { limit, setting: "limits.reading_bytes" });
        }
        Ok(())
    }

    /// When more of it must have come.
    pub fn deadline(&self, limits: &Limits) -> Instant {
        let earned = Duration::from_secs_f64(self.size as f64 / SLOWEST);
        Instant::now().min(self.began + earned) + limits.client_timeout
    }

    fn share(&self) -> usize {
        self.size.saturating_sub(FREE_BYTES)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.total.fetch_sub(self.share(), Relaxed);
    }
}

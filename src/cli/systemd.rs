//! Tells systemd how the service stands. Without `NOTIFY_SOCKET`, none of this does anything.

use std::convert::Infallible;

use sd_notify::NotifyState;

use crate::service::Handle;

pub(super) fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

pub(super) fn reloading() {
    let now = NotifyState::monotonic_usec_now();
    notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping, NotifyState::Status("draining")]);
}

/// Feeds the watchdog for as long as the actors and the store's writer answer.
pub(super) async fn keep_alive(handle: &Handle) -> Infallible {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        // An error is an answer too. A restart would not mend a full disk.
        _ = handle.ping().await;
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 3).await;
    }
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot write to NOTIFY_SOCKET");
    }
}

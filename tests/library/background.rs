//! The three background slots.

use std::sync::Arc;

use tokio::{sync::Semaphore, task::JoinHandle};
use turnlane::{Background, CancellationToken, Error, Handle};

use crate::support::{Service, answer, builder, echo, soon};

fn plugin() -> Background {
    Background::Plugin("dreaming".into())
}

async fn start(config: &str) -> Service {
    Service::start(builder(config).runtime(echo())).await
}

/// Work that runs until it is cancelled, and then cleans up until it is let go.
struct Job {
    caller: JoinHandle<Result<(), Error>>,
    started: CancellationToken,
    cleaning: CancellationToken,
    let_go: Arc<Semaphore>,
}

impl Job {
    fn spawn(handle: &Handle, kind: Background) -> Self {
        let signals = (CancellationToken::new(), CancellationToken::new());
        let (handle, let_go) = (handle.clone(), Arc::new(Semaphore::new(0)));
        let ((started, cleaning), gate) = (signals.clone(), let_go.clone());
        let work = async move |cancel: CancellationToken| {
            started.cancel();
            cancel.cancelled().await;
            cleaning.cancel();
            _ = gate.acquire().await;
        };
        let caller = actix_rt::spawn(async move { handle.background(kind, work).await });
        Self { caller, started: signals.0, cleaning: signals.1, let_go }
    }

    async fn three(handle: &Handle) -> [Self; 3] {
        let jobs = [(); 3].map(|()| Self::spawn(handle, plugin()));
        for job in &jobs {
            soon(job.started.cancelled()).await;
        }
        jobs
    }
}

#[actix_rt::test]
async fn background_work_cannot_wait_for_background_work() {
    let service = start("").await;
    let handle = service.clone();
    let outer = async move |_| handle.background(Background::Review, async |_| ()).await;
    let inner = soon(service.background(plugin(), outer)).await.unwrap();
    assert!(matches!(inner, Err(Error::Deadlock(_))), "{inner:?}");
}

#[actix_rt::test]
async fn work_that_is_cancelled_while_it_waits_never_starts() {
    let service = start("").await;
    let running = Job::three(&service).await;
    let (cancelled, next) = (Job::spawn(&service, plugin()), Job::spawn(&service, plugin()));
    service.lane_becomes("background", 3, 2).await;
    cancelled.caller.abort();
    service.lane_becomes("background", 3, 1).await;

    running[0].caller.abort();
    running[0].let_go.add_permits(1);
    soon(next.started.cancelled()).await;
    assert!(!cancelled.started.is_cancelled());
}

#[actix_rt::test]
async fn cancelled_work_holds_its_slot_until_it_has_cleaned_up() {
    let service = start("queue.abort_grace = '1h'").await;
    let running = Job::three(&service).await;
    let next = Job::spawn(&service, plugin());
    running[0].caller.abort();
    soon(running[0].cleaning.cancelled()).await;

    // A whole turn passes, in a lane that the full budget does not touch.
    answer(&service, "chat", "hi").await;
    service.lane_becomes("background", 3, 1).await;
    assert!(!next.started.is_cancelled());
    running[0].let_go.add_permits(1);
    soon(next.started.cancelled()).await;
}

#[actix_rt::test]
async fn cleanup_that_never_ends_loses_its_slot_after_the_grace_period() {
    let service = start("queue.abort_grace = 10").await;
    let running = Job::three(&service).await;
    running[0].caller.abort();
    soon(Job::spawn(&service, plugin()).started.cancelled()).await;
}

#[actix_rt::test]
async fn nothing_starts_or_returns_a_result_after_a_shutdown() {
    let service = start("").await;
    let running = Job::three(&service).await;
    let waiting = Job::spawn(&service, Background::Review);
    service.lane_becomes("background", 3, 1).await;
    running.iter().for_each(|job| job.let_go.add_permits(1));
    soon(service.shutdown()).await;

    for job in running {
        assert!(job.cleaning.is_cancelled());
        assert_eq!(soon(job.caller).await.unwrap(), Err(Error::ShuttingDown));
    }
    for job in [waiting, Job::spawn(&service, plugin())] {
        assert_eq!(soon(job.caller).await.unwrap(), Err(Error::ShuttingDown));
        assert!(!job.started.is_cancelled());
    }
}

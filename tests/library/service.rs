//! Starting the service, what a turn costs, and listening to it.

use std::thread;

use turnlane::{Error, Handle, RunContext, Runtime};

use crate::support::{RuntimeFn, Service, answer, assert_mentions, builder, echo, soon};

fn names_its_thread() -> impl Runtime {
    RuntimeFn(async |_: RunContext| Ok(format!("{:?}", thread::current().id())))
}

#[actix_rt::test]
async fn it_starts_on_the_hosts_arbiter() {
    let service = Service::start(builder("").runtime(names_its_thread())).await;
    assert_eq!(answer(&service, "chat", "hi").await, format!("{:?}", thread::current().id()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_starts_on_its_own_thread_and_its_handle_goes_anywhere() {
    fn shareable<T: Send + Sync + Clone + 'static>(handle: &T) -> T {
        handle.clone()
    }
    let state = tempfile::tempdir().unwrap();
    let parts = builder("").runtime(names_its_thread()).state_dir(state.path());
    let handle: Handle = parts.start_on_thread().await.unwrap();

    let ask = |n: usize| {
        let handle = shareable(&handle);
        tokio::spawn(async move {
            let ran_on = answer(&handle, &format!("chat-{n}"), "hi").await;
            assert_ne!(ran_on, format!("{:?}", thread::current().id()));
            ran_on
        })
    };
    let threads = futures_util::future::try_join_all((0..16).map(ask)).await.unwrap();
    assert!(threads.iter().all(|thread| *thread == threads[0]));

    soon(handle.shutdown()).await;
    assert_eq!(handle.submit("chat", "late").await.unwrap_err(), Error::ShuttingDown);
}

#[tokio::test]
async fn without_an_actix_system_the_error_says_what_to_do() {
    let state = tempfile::tempdir().unwrap();
    let error = builder("").state_dir(state.path()).start().await.unwrap_err();
    assert_mentions(error, &["no actix system", "start_on_thread"]);
}

#[actix_rt::test]
async fn a_plain_turn_costs_two_commits() {
    let own_runtime = builder("").runtime(echo());
    let built_in_loop = builder("").model(crate::support::Recite);
    for parts in [own_runtime, built_in_loop] {
        let service = Service::start(parts).await;
        let before = service.status().await.unwrap().commits;
        for turn in 1..=3 {
            answer(&service, "chat", "hi").await;
            assert_eq!(service.status().await.unwrap().commits - before, 2 * turn);
        }
    }
}

#[actix_rt::test]
async fn a_slow_subscriber_is_told_what_it_missed_and_catches_up() {
    let service = Service::start(builder("limits.subscriber_events = 4").runtime(echo())).await;
    let mut slow = service.subscribe_to("chat").unwrap();
    for _ in 0..5 {
        answer(&service, "chat", "hi").await;
        answer(&service, "other", "hi").await;
    }
    let missed = slow.recv().await.unwrap().unwrap_err();
    let caught_up =
        service.events_after(Some("chat"), missed.first_seq.unwrap() - 1).await.unwrap();
    assert_eq!(caught_up, service.events_after(Some("chat"), 0).await.unwrap());
    assert_eq!(caught_up.len() as u64, missed.count + 4);
    for stored in &caught_up[missed.count as usize..] {
        assert_eq!(*soon(slow.recv()).await.unwrap().unwrap(), *stored);
    }
}

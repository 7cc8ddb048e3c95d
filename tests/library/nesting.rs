//! `Handle::run`, and work that waits for other work.

use std::{
    pin::pin,
    sync::{Arc, Mutex, OnceLock},
};

use futures_util::{future::join_all, poll};
use tokio::sync::{Barrier, oneshot};
use turnlane::{BoxError, Error, Handle, RunContext};

use crate::support::{RuntimeFn, Service, answer, builder, echo, soon};

/// A service whose runtime is given the service's own handle.
async fn start_with_handle<R>(
    config: &str,
    turn: impl Fn(RunContext, Handle) -> R + Send + Sync + 'static,
) -> Service
where
    R: Future<Output = Result<String, BoxError>> + Send,
{
    let handle = Arc::new(OnceLock::<Handle>::new());
    let own = handle.clone();
    let runtime = RuntimeFn(move |run| turn(run, own.get().unwrap().clone()));
    let service = Service::start(builder(config).runtime(runtime)).await;
    handle.set(service.clone()).unwrap();
    service
}

#[actix_rt::test]
async fn work_in_one_session_runs_one_at_a_time_in_order() {
    let service = Service::start(builder("").runtime(echo())).await;
    let log = &Mutex::new(Vec::new());
    let job = |n: usize| {
        service.run("chat", "main", async move {
            log.lock().unwrap().push(n);
            tokio::task::yield_now().await;
            log.lock().unwrap().push(n);
        })
    };
    soon(join_all((0..4).map(job))).await.into_iter().for_each(Result::unwrap);
    assert_eq!(*log.lock().unwrap(), [0, 0, 1, 1, 2, 2, 3, 3]);
    assert_eq!(service.status().await.unwrap().commits, 0, "nothing is stored");
}

#[actix_rt::test]
async fn a_lane_is_first_come_first_served_and_dropped_work_gives_way() {
    let service = Service::start(builder("").runtime(echo())).await;
    let (log, mut jobs) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
    for n in 0..5 {
        let (handle, log) = (service.clone(), log.clone());
        jobs.push(actix_rt::spawn(async move {
            let work = async {
                log.lock().unwrap().push(n);
                if n == 0 {
                    std::future::pending::<()>().await;
                }
            };
            handle.run(format!("chat-{n}"), "narrow", work).await.unwrap();
        }));
        service.lane_becomes("narrow", 1, n).await;
    }
    jobs[2].abort();
    service.lane_becomes("narrow", 1, 3).await;
    jobs[0].abort();
    soon(join_all(jobs)).await;
    assert_eq!(*log.lock().unwrap(), [0, 1, 3, 4]);
    service.lane_becomes("narrow", 0, 0).await;
}

#[actix_rt::test]
async fn a_message_waits_for_the_hosts_work_in_its_session() {
    let service = Service::start(builder("queue.debounce = 0").runtime(echo())).await;
    let (started, has_started) = oneshot::channel();
    let (finish, finished) = oneshot::channel();
    let work = service.run("chat", "main", async { (started.send(()), finished.await) });
    let send = async {
        has_started.await.unwrap();
        let id = service.submit("chat", "hi").await.unwrap().status.id;
        let mut outcome = pin!(service.outcome("chat", id));
        answer(&service, "other", "hi").await;
        assert!(poll!(&mut outcome).is_pending() && service.transcript("chat").await.is_empty());
        finish.send(()).unwrap();
        outcome.await.unwrap()
    };
    let (_, outcome) = soon(async { tokio::join!(work, send) }).await;
    assert_eq!(&*outcome.reply.unwrap().text, "echo: hi");
}

#[actix_rt::test]
async fn a_lane_with_one_slot_can_be_used_from_inside_itself() {
    let service = Service::start(builder("").runtime(echo())).await;
    let inner = service.run("c", "narrow", service.lane_becomes("narrow", 1, 0));
    let nested = service.run("a", "narrow", service.run("b", "narrow", inner));
    assert_eq!(soon(nested).await, Ok(Ok(Ok(()))));
    service.lane_becomes("narrow", 0, 0).await;
}

#[actix_rt::test]
async fn work_cannot_wait_for_its_own_session() {
    let service = start_with_handle("", async |run, handle| {
        let ask = handle.ask(run.session(), "again").await.unwrap_err();
        let work = handle.run(run.session(), "other", async {}).await.unwrap_err();
        Ok(format!("{} {}", ask.code(), work.code()))
    })
    .await;
    assert_eq!(answer(&service, "chat", "hi").await, "deadlock deadlock");
    assert_eq!(service.transcript("chat").await.len(), 2, "the refused message was not stored");

    let back_to_the_first = service.run("b", "main", service.run("a", "main", async {}));
    let refused = soon(service.run("a", "main", back_to_the_first)).await.unwrap().unwrap();
    assert!(matches!(refused, Err(Error::Deadlock(_))), "{refused:?}");
}

#[actix_rt::test]
async fn parents_that_fill_a_lane_park_while_their_children_use_it() {
    let all_running = Arc::new(Barrier::new(8));
    let service = start_with_handle("lanes.main = 8", move |run, handle| {
        let all_running = all_running.clone();
        async move {
            // Eight parents meet here, and then eight children.
            all_running.wait().await;
            match run.session().name().strip_prefix("parent-") {
                Some(n) => Ok(answer(&handle, &format!("child-{n}"), "work").await + " for me"),
                None => Ok(format!("{} worked", run.session().name())),
            }
        }
    })
    .await;
    let parent = async |n: usize| {
        let reply = answer(&service, &format!("parent-{n}"), "delegate").await;
        assert_eq!(reply, format!("child-{n} worked for me"));
    };
    join_all((0..8).map(parent)).await;
    service.lane_becomes("main", 0, 0).await;
}

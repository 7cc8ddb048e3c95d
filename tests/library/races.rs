//! Races that need real threads, which scripts do not have.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use turnlane::{
    BoxError, Error, Input, InputState, Message, Mode, NewInput, Paging, RunContext, Runtime,
    Steerability, async_trait,
};

use crate::support::{RuntimeFn, Service, answer, builder, soon};

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_meets_an_eviction_is_not_lost() {
    let state = tempfile::tempdir().unwrap();
    let running = Arc::new(Mutex::new(HashSet::new()));
    let runtime = RuntimeFn(move |run: RunContext| {
        let running = running.clone();
        async move {
            assert!(
                running.lock().unwrap().insert(run.session().clone()),
                "two actors for one key"
            );
            tokio::task::yield_now().await;
            running.lock().unwrap().remove(run.session());
            Ok(run.prompt().text.to_string())
        }
    });
    let builder = builder("retention.idle_sessions = 1\nqueue.debounce = 0").runtime(runtime);
    let handle = builder.state_dir(state.path()).start_on_thread().await.unwrap();

    let clients = (0..16u64).map(|client| {
        let (handle, session) = (handle.clone(), format!("chat-{}", client / 2));
        tokio::spawn(async move {
            for turn in 0..40 {
                let text = format!("{client}.{turn}");
                assert_eq!(
                    answer(&handle, &session, NewInput::new(&*text).mode(Mode::Followup)).await,
                    text
                );
                tokio::time::sleep(Duration::from_millis((client + turn) % 4)).await;
            }
        })
    });
    futures_util::future::try_join_all(clients).await.unwrap();

    let history =
        handle.history("chat-0", Paging { cursor: None, limit: Some(1000) }).await.unwrap();
    assert_eq!(
        history.items.iter().filter(|it| matches!(it.message, Message::User { .. })).count(),
        80
    );
    soon(async { while handle.status().await.unwrap().live_sessions > 0 {} }).await;
}

#[actix_rt::test]
async fn a_caller_that_hangs_up_and_retries_runs_its_input_once() {
    let service = Service::start(builder("").runtime(crate::support::echo())).await;
    let input = || NewInput::new("hello").id("once");
    assert!(futures_util::FutureExt::now_or_never(service.submit("chat", input())).is_none());

    assert_eq!(soon(service.ask("chat", input())).await.unwrap().state, InputState::Answered);
    assert_eq!(service.transcript("chat").await.len(), 2);
}

#[actix_rt::test]
async fn a_panic_while_a_runtime_is_asked_about_steering_refuses_that_input_only() {
    struct Touchy;

    #[async_trait]
    impl Runtime for Touchy {
        async fn run(&self, _: RunContext) -> Result<String, BoxError> {
            Ok("fine".into())
        }

        fn steerability(&self, input: &Input) -> Steerability {
            assert_ne!(&*input.text, "boom");
            Steerability::Never
        }
    }

    let service = Service::start(builder("").runtime(Touchy)).await;
    assert!(matches!(service.submit("chat", "boom").await, Err(Error::Fault(_))));
    assert_eq!(answer(&service, "chat", "hello").await, "fine");
}

#[actix_rt::test]
async fn a_locked_database_refuses_input_until_it_is_free() {
    let state = tempfile::tempdir().unwrap();
    let builder = builder("").runtime(crate::support::echo()).state_dir(state.path());
    let handle = builder.start().await.unwrap();
    let other = rusqlite::Connection::open(state.path().join("turnlane.sqlite")).unwrap();

    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let refusal = handle.submit("chat", NewInput::new("hello").id("a")).await.unwrap_err();
    assert_eq!(refusal, Error::Store("database is locked".into()));
    assert!(matches!(handle.input("chat", "a").await, Err(Error::NotFound(_))));

    other.execute_batch("ROLLBACK").unwrap();
    assert_eq!(answer(&handle, "chat", NewInput::new("hello").id("a")).await, "echo: hello");
}

#[actix_rt::test]
async fn two_runs_that_would_wait_for_each_other_are_refused() {
    let handle = Arc::new(std::sync::OnceLock::<turnlane::Handle>::new());
    let shared = handle.clone();
    let runtime = RuntimeFn(move |run: RunContext| {
        let handle = shared.get().unwrap().clone();
        async move {
            let other = if run.session().name() == "a" { "b" } else { "a" };
            Ok(match handle.ask(other, "and you?").await {
                Ok(status) => status.reply.unwrap().text.to_string(),
                Err(error) => error.code().into(),
            })
        }
    });
    let service = Service::start(builder("").runtime(runtime)).await;
    handle.set(service.clone()).unwrap();
    assert_eq!(answer(&service, "a", "hello").await, "deadlock");
}

#[actix_rt::test]
async fn a_strand_with_two_waits_leaves_its_sibling_the_slot() {
    let (checked, finish) = tokio::sync::watch::channel(false);
    let runtime = RuntimeFn(move |run: RunContext| {
        let finish = finish.clone();
        async move {
            let wait = async || _ = finish.clone().wait_for(|done| *done).await;
            let strand = async |parks: bool| match parks {
                true => _ = tokio::join!(run.park(wait()), run.park(wait())),
                false => {
                    run.stream("working");
                    wait().await;
                }
            };
            run.join(vec![strand(true), strand(false)]).await;
            run.steer_offered().await?;
            Ok(run.steer().await?[0].text.to_string())
        }
    });
    let service = Service::start(builder("").runtime(runtime)).await;
    let mut events = service.subscribe();
    service.submit("chat", "go").await.unwrap();
    while !matches!(
        soon(events.recv()).await.unwrap().unwrap().kind,
        turnlane::EventKind::Delta { .. }
    ) {}
    assert_eq!(service.lanes().await[0].active, 1);

    checked.send(true).unwrap();
    assert_eq!(answer(&service, "chat", "a steer").await, "a steer");
}

#[actix_rt::test]
async fn only_an_admin_makes_up_a_lane() {
    let service = Service::start(builder("lanes.slow = 1").runtime(crate::support::echo())).await;
    let writer = service.with_authority(turnlane::Authority::new("bridge", ["write"]));
    let refusal = writer.submit("chat", NewInput::new("hi").lane("mine")).await.unwrap_err();
    assert_eq!(refusal.code(), "forbidden");
    assert_eq!(answer(&writer, "chat", NewInput::new("hi").lane("slow")).await, "echo: hi");
}

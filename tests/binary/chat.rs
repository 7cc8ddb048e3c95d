//! `chat` between pipes.

use rustix::process::Signal;

use crate::support::{Site, assert_has};

#[tokio::test]
async fn it_tells_what_became_of_each_message_embedded_or_not() {
    for is_up in [false, true] {
        let site = Site::new();
        let _server = if is_up { Some(site.serve().await) } else { None };
        let mut chat = site.spawn(&["chat"]);
        chat.enter("hold on");
        chat.says("holding").await;
        for line in ["/queue followup later", "", "staging only", "/status"] {
            chat.enter(line);
        }
        chat.says("1 steering").await;
        chat.child.stdin = None;
        site.model.release();
        let expected = "\
> hold on
· started
holding 
> /queue followup later
· queued at position 1: the session is busy
> staging only
· steering: it enters the run at its next step
> /status
· The session is running: 1 steering, 1 queued.
released
· the agent has read \"staging only\"
echo: staging only
· the agent has read \"/queue followup later\"
echo: later
";
        assert_eq!(chat.end().await.ok(), expected);
    }
}

#[tokio::test]
async fn the_demo_shows_a_steer_skipping_two_tools() {
    let site = Site::new();
    std::fs::remove_file(site.root.path().join("config.toml")).unwrap();
    let mut chat = site.spawn(&["chat"]);
    chat.enter("ship it");
    chat.says("tool demo_build started").await;
    chat.enter("staging only");
    let printed = chat.end().await.ok();
    assert_has(&printed, "tool demo_build finished");
    assert_has(&printed, "! tool demo_deploy skipped");
    assert_has(&printed, "You said \"staging only\"");
    assert!(!printed.contains("demo_deploy started"), "{printed}");
}

#[tokio::test]
async fn a_question_is_shown_and_answered_or_ends_the_run_with_the_input() {
    let site = Site::new();
    let mut chat = site.spawn(&["chat"]);
    chat.enter("ask");
    chat.says("? Which one?").await;
    chat.enter("blue");
    chat.says("the tool said: blue").await;
    chat.enter("ask");
    let ended = chat.end().await;
    assert_has(&ended.stdout, "nobody can answer");
    assert_has(&ended.error(), "1 of the messages got no answer");
}

#[tokio::test]
async fn failures_and_refusals_are_told_and_fail_the_command() {
    let site = Site::with("limits.text_bytes = 20");
    let mut chat = site.spawn(&["chat"]);
    chat.enter("fail");
    let ended = chat.end().await;
    assert_has(&ended.stdout, "! The run failed");
    ended.error();

    let mut chat = site.spawn(&["chat"]);
    chat.enter(&"x".repeat(21));
    assert_has(&chat.end().await.error(), "limits.text_bytes");
}

#[tokio::test]
async fn it_waits_for_the_copy_that_steer_backlog_makes() {
    let site = Site::with("queue.mode = 'steer-backlog'");
    let mut chat = site.spawn(&["chat"]);
    chat.enter("hold");
    chat.says("holding").await;
    chat.enter("twice");
    chat.says("steering").await;
    site.model.release();
    assert_eq!(chat.end().await.ok().matches("echo: twice").count(), 2);
}

#[tokio::test]
async fn sigint_stops_the_run_and_then_leaves() {
    let site = Site::new();
    let mut chat = site.spawn(&["chat"]);
    chat.enter("hold");
    chat.says("holding").await;
    chat.signal(Signal::INT);
    chat.says("aborted (cancelled)").await;
    let _open = chat.child.stdin.take();
    chat.signal(Signal::INT);
    chat.end().await.ok();
}

#[tokio::test]
async fn interrupted_inputs_are_listed_and_no_piped_line_is_taken_for_a_yes() {
    let site = Site::new();
    site.crash_with(&["a"]).await;
    let mut chat = site.spawn(&["chat"]);
    chat.enter("yes");
    let printed = chat.end().await.ok();
    assert_has(&printed, "\"text of a\"");
    assert_has(&printed, "echo: yes");
    assert_eq!(site.json(&["inputs", "show", "a"]).await["state"], "interrupted");
}

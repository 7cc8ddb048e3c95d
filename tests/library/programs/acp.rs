//! The turns of an ACP agent.

use turnlane::{Builder, Config, Disposition, InputState, Message, Mode, NewInput};

use super::support::{Chat, Folder, Obedient, kill, until};
use crate::support::{Service, assert_mentions, soon};

pub const CHAT: &str = "agent:coder:chat";
pub const STEERING: &str = "_session/steering";

/// Agent `coder` is the fake, with the abilities `can`. `more` follows its keys.
pub fn coder(folder: &Folder, can: &[&str], more: &str) -> Builder {
    let keys = folder.keys("acp_agent.py", can);
    let mut config: Config = format!("[agents.coder.acp]\n{keys}{more}").parse().unwrap();
    config.queue.debounce = std::time::Duration::ZERO;
    Builder::new(config).model(Obedient)
}

pub async fn start(folder: &Folder, can: &[&str], more: &str) -> Service {
    Service::start(coder(folder, can, more)).await
}

fn story(transcript: &[Message]) -> Vec<String> {
    let line = |message: &Message| match message {
        Message::User { text, .. } => format!("> {text}"),
        Message::Assistant { text, calls } => {
            calls.iter().fold(text.to_string(), |said, call| format!("{said}[{}]", call.arguments))
        }
        Message::Tool(result) => format!("{} {}", result.name, result.status),
    };
    transcript.iter().map(line).collect()
}

#[actix_rt::test]
async fn calls_that_overlap_each_get_one_result() {
    let folder = Folder::new();
    let service = start(&folder, &[], "").await;
    assert_eq!(Chat(&service, CHAT).ask("overlap").await, "heard: overlap");
    assert_eq!(
        story(&service.transcript(CHAT).await),
        [
            "> overlap",
            r#"first this[{"do":"a"}]"#,
            "execute ok",
            r#"[{"do":"b"}]"#,
            "execute error",
            r#"[{"do":"c"}]"#,
            "execute aborted",
            "heard: overlap"
        ]
    );
}

#[actix_rt::test]
async fn an_agent_gets_no_files_and_no_commands() {
    let folder = Folder::new();
    let service = start(&folder, &[], "").await;
    let chat = Chat(&service, CHAT);
    assert_eq!(chat.ask("read").await, "heard: read | Method not found");
    assert_eq!(chat.ask("/logout").await, "heard: [message]\n/logout");
}

#[actix_rt::test]
async fn each_steer_enters_the_turn_once_and_after_the_running_call() {
    let folder = Folder::new();
    let service = start(&folder, &["steer"], "").await;
    let chat = Chat(&service, CHAT);
    let first = chat.start_tool("hold a b").await;
    chat.send(Mode::Steer, "one").await;
    folder.has("log", STEERING, 1).await;
    folder.touch("a");
    let second = chat.send(Mode::Steer, "two").await;
    folder.has("log", STEERING, 2).await;
    folder.touch("b");
    assert_eq!(chat.reply(&second).await, "heard: hold a b | one | two");
    assert_eq!(chat.outcome(&first).await.run_id, chat.outcome(&second).await.run_id);
    assert_eq!(
        story(&service.transcript(CHAT).await)[1..7],
        [r#"[{"do":"a"}]"#, "execute ok", "> one", r#"[{"do":"b"}]"#, "execute ok", "> two"]
    );
}

#[actix_rt::test]
async fn a_steer_follows_up_where_steering_is_not_advertised() {
    let folder = Folder::new();
    let service = start(&folder, &[], "").await;
    let chat = Chat(&service, CHAT);
    chat.ask("hello").await;
    let first = chat.start_tool("hold go").await;
    let steer = service.submit(CHAT, "more").await.unwrap();
    assert_eq!(steer.disposition, Disposition::Queued);
    folder.touch("go");
    assert_eq!(chat.reply(&first).await, "heard: hold go");
    assert_eq!(chat.reply(&steer.status.id).await, "heard: more");
    assert!(!folder.lines("log").concat().contains(STEERING));
}

#[actix_rt::test]
async fn a_refused_steer_runs_next_and_a_stray_turn_is_cancelled() {
    let folder = Folder::new();
    let service = start(&folder, &["steer"], "").await;
    let chat = Chat(&service, CHAT);
    let first = chat.start_tool("hold a").await;
    let refused = chat.send(Mode::Steer, "refuse").await;
    folder.has("log", STEERING, 1).await;
    folder.touch("a");
    assert_eq!(chat.reply(&first).await, "heard: hold a");
    assert_eq!(chat.reply(&refused).await, "heard: refuse");

    chat.start_tool("hold b").await;
    let stray = chat.send(Mode::Steer, "stray").await;
    assert_eq!(chat.outcome(&stray).await.state, InputState::Uncertain);
    folder.touch("b");
    folder.has("log", "session/cancel", 1).await;
    chat.ask("hello").await;
    chat.start_tool("hold c").await;
    assert_eq!(service.submit(CHAT, "more").await.unwrap().disposition, Disposition::Queued);
    folder.touch("c");
}

#[actix_rt::test]
async fn a_steer_that_an_interrupt_or_a_death_may_have_lost_is_uncertain() {
    let folder = Folder::new();
    let service = start(&folder, &["steer", "resume"], "").await;
    let chat = Chat(&service, CHAT);
    let first = chat.start_tool("hold never").await;
    let steer = chat.send(Mode::Steer, "one").await;
    folder.has("log", STEERING, 1).await;
    let next = chat.send(Mode::Interrupt, "instead").await;
    assert_eq!(chat.outcome(&first).await.state, InputState::Aborted);
    assert_eq!(chat.outcome(&steer).await.state, InputState::Uncertain);
    assert_eq!(chat.reply(&next).await, "heard: instead");

    let first = chat.start_tool("hold never").await;
    let steer = chat.send(Mode::Steer, "two").await;
    let followup = chat.send(Mode::Followup, "recall").await;
    kill(&folder.has("log", STEERING, 2).await);
    assert_mentions(chat.error(&first).await, &["the ACP agent `python3` ended", "SIGKILL"]);
    assert_eq!(chat.outcome(&steer).await.state, InputState::Uncertain);
    assert_eq!(chat.reply(&followup).await, "heard: instead | recall");
}

#[actix_rt::test]
async fn an_agent_that_ignores_a_cancel_is_stopped_before_the_next_run() {
    let folder = Folder::new();
    let service = start(&folder, &["resume"], "[queue]\nabort_grace = 100").await;
    let chat = Chat(&service, CHAT);
    chat.start_tool("deaf never").await;
    let next = chat.send(Mode::Interrupt, "instead").await;
    assert_eq!(chat.reply(&next).await, "heard: instead");
    assert_ne!(folder.has("log", "initialize", 1).await, folder.has("log", "initialize", 2).await);
}

#[actix_rt::test]
async fn only_the_owners_yes_grants_a_permission_and_only_once() {
    let folder = Folder::new();
    let service = start(&folder, &[], "").await;
    let chat = Chat(&service, CHAT);
    for (answer, chosen) in [("yes", "allow_once"), ("maybe", "reject_once")] {
        let asking = chat.send(Mode::Followup, "permit").await;
        let question = chat.question().await;
        assert!(question.approval);
        assert_mentions(&question.text, &["rm -r build", "allow_once"]);
        let stranger = service.as_sender("mallory").unwrap();
        let meddling = stranger.submit(CHAT, NewInput::new("yes").answers(question.id)).await;
        assert_eq!(meddling.unwrap().disposition, Disposition::Rejected);
        service.submit(CHAT, answer).await.unwrap();
        assert_eq!(chat.reply(&asking).await, format!("heard: permit | {chosen}"));
    }

    let asking = chat.send(Mode::Followup, "permit").await;
    chat.question().await;
    service.stop(CHAT).await.unwrap();
    assert_eq!(chat.outcome(&asking).await.state, InputState::Aborted);
    assert_eq!(chat.ask("hello").await, "heard: hello");
    assert_eq!(folder.lines("log").concat().matches("initialize").count(), 1);

    let service = start(&folder, &[], "[queue]\nquestion_timeout = 50").await;
    assert_eq!(Chat(&service, CHAT).ask("permit").await, "heard: permit | reject_once");
}

#[actix_rt::test]
async fn an_approval_shows_all_that_was_said_of_its_call_or_is_refused() {
    let folder = Folder::new();
    let service = start(&folder, &[], "").await;
    let chat = Chat(&service, CHAT);
    chat.send(Mode::Followup, "edit").await;
    assert_mentions(chat.question().await.text, &["rm -r build", "/elsewhere", "a new line"]);
    service.stop(CHAT).await.unwrap();

    let service = start(&folder, &[], "[limits]\ntool_output_bytes = 12").await;
    assert_eq!(Chat(&service, CHAT).ask("permit").await, "heard: permit | reject_once");
}

#[actix_rt::test]
async fn a_key_that_would_not_reach_the_program_is_refused() {
    for (keys, said) in [
        ("acp.command = 'a'\ntools = []", "`tools` does not reach an ACP agent"),
        ("acp.command = 'a'\nprompt = 'Only read.'", "`prompt` does not reach an ACP agent"),
        #[cfg(feature = "codex")]
        ("runtime = 'codex'\ntools = []", "`tools` does not reach Codex"),
    ] {
        let started = crate::support::builder(&format!("[agents.a]\n{keys}")).start().await;
        assert_mentions(started.err().unwrap().to_string(), &[said]);
    }
}

#[actix_rt::test]
async fn failures_name_their_cause_and_no_secret() {
    let folder = Folder::new();
    let more = "env.KEY = 'hunter2-hunter2'\n[agents.missing.acp]\ncommand = 'codex acp'\n\
                [agents.mute.acp]\ncommand = 'sleep'\nargs = ['300']\nstart_timeout = 100";
    let service = start(&folder, &[], more).await;
    for (session, text, cause) in [
        (CHAT, "fail", "failed `session/prompt`: no credit for $KEY"),
        (CHAT, "die", "exit status: 3; it last said: out of memory"),
        ("agent:missing:a", "hello", "cannot start `codex acp`"),
        ("agent:mute:a", "hello", "within 100ms (`acp.start_timeout`)"),
    ] {
        let chat = Chat(&service, session);
        assert_mentions(chat.error(&chat.send(Mode::Followup, text).await).await, &[cause]);
    }
}

#[actix_rt::test]
async fn an_answer_past_the_limit_cancels_the_turn_and_spares_the_process() {
    let folder = Folder::new();
    let service = start(&folder, &[], "[limits]\nmodel_bytes = 100_000").await;
    let chat = Chat(&service, CHAT);
    let babbling = chat.send(Mode::Followup, "babble").await;
    assert_mentions(chat.error(&babbling).await, &["limits.model_bytes"]);
    assert_eq!(chat.ask("hello").await, "heard: hello");
    assert_eq!(folder.lines("log").concat().matches("initialize").count(), 1);
}

#[actix_rt::test]
async fn a_process_that_opens_no_session_is_replaced() {
    let folder = Folder::new();
    let service = start(&folder, &[], "start_timeout = '2s'").await;
    let answers = async |session, text| {
        let status = soon(service.ask(session, text)).await.unwrap();
        (status.state == InputState::Answered).then_some(())
    };
    until(async || answers(CHAT, "jam").await).await;
    assert_eq!(answers("agent:coder:other", "hello").await, None);
    until(async || answers("agent:coder:other", "hello").await).await;
}

#[cfg(feature = "script")]
#[tokio::test]
async fn it_conforms_with_steering_and_without() {
    for can in [&["steer"][..], &[]] {
        let folder = Folder::new();
        let suite = turnlane::script::Conformance::new(coder(&folder, can, ""));
        let tally = suite.agent("coder").prompt("work").run().await.unwrap();
        println!("{can:?}: {tally:?}");
        assert!(tally.calls > 0 && tally.aborted > 0, "{tally:?}");
        assert_eq!(tally.steered > 0, !can.is_empty(), "{tally:?}");
    }
}

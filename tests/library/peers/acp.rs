//! codex-acp, over the real Codex on the scripted model of `tests/peers/codex`.

use serde_json::json;
use turnlane::{Builder, InputId, InputState, Mode, NewInput, Wait};

use crate::{
    programs::{
        acp_children::{result, spawn},
        support::{Chat, Folder, Obedient, kill, until},
    },
    support::{assert_mentions, builder},
};

const CHAT: &str = "agent:coder:chat";
/// Writes the adapter's process id to `started`, and nothing else's.
const WATCHED: &str =
    concat!("--import=", env!("CARGO_MANIFEST_DIR"), "/tests/peers/mcp/watched.mjs");

fn coder(folder: &Folder) -> Builder {
    let config = format!(
        "queue.debounce = 0
         [agents.coder.acp]
         command = 'node'
         args = {}
         cwd = {}
         pass_env = ['CODEX_HOME', 'CODEX_PATH', 'DO_NOT_TRACK']
         env.NO_BROWSER = '1'
         mode = 'workspace-write'",
        json!([WATCHED, &std::env::var("CODEX_ACP").expect("`tests/peers/run acp` sets it")]),
        json!(folder.path("")),
    );
    builder(&config)
}

fn show(what: &str, said: String) -> String {
    println!("{what}: {said}");
    said
}

/// A command that adds lines to `<name>.beats` until the file `name` exists.
fn hold(name: &str) -> String {
    format!(
        "run for _ in $(seq 900); do [ -e {name} ] && break; echo >> {name}.beats; sleep 0.1; done"
    )
}

async fn is_being_delivered(chat: &Chat<'_>, id: &InputId) {
    let reason = async || chat.0.input(chat.1, id).await.unwrap().status.reason;
    until(async || (reason().await == Some(Wait::Delivering)).then_some(())).await;
}

/// Waits for a whole second with no beat.
async fn stops_beating(folder: &Folder, name: &str) {
    let beats = || folder.lines(&format!("{name}.beats")).len();
    until(async || {
        let before = beats();
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        (beats() == before).then_some(())
    })
    .await;
}

#[actix_rt::test]
#[ignore = "needs codex-acp: run `tests/peers/run acp`"]
async fn codex_acp_takes_turns_steers_and_approvals() {
    let (folder, state) = (Folder::new(), Folder::new());
    let start = async || coder(&folder).model(Obedient).state_dir(state.path("s")).start().await;
    let service = start().await.unwrap();
    let chat = Chat(&service, CHAT);
    assert_mentions(show("a turn", chat.ask("apple").await), &["heard: apple"]);

    let first = chat.start_tool(&hold("a")).await;
    let steer = chat.send(Mode::Steer, "banana").await;
    let followup = chat.send(Mode::Followup, "cherry").await;
    is_being_delivered(&chat, &steer).await;
    folder.has("a.beats", "", 20).await;
    folder.touch("a");
    assert!(show("a steer", chat.reply(&steer).await).ends_with("| banana"));
    assert!(show("a followup", chat.reply(&followup).await).ends_with("done | banana | cherry"));
    let run = async |id| chat.outcome(id).await.run_id;
    assert!(run(&first).await == run(&steer).await && run(&first).await != run(&followup).await);

    let endless = chat.start_tool(&hold("b")).await;
    let overtaken = chat.send(Mode::Steer, "damson").await;
    is_being_delivered(&chat, &overtaken).await;
    folder.has("b.beats", "", 5).await;
    let interrupt = chat.send(Mode::Interrupt, "elder").await;
    assert_eq!(chat.outcome(&endless).await.state, InputState::Aborted);
    assert_eq!(chat.outcome(&overtaken).await.state, InputState::Uncertain);
    assert!(show("an interrupt", chat.reply(&interrupt).await).ends_with("| elder"));
    stops_beating(&folder, "b").await;

    for (answer, file) in [("no", "refused"), ("yes", "granted")] {
        let asking = chat.send(Mode::Followup, &format!("escalate touch {file}")).await;
        let question = show("an approval", chat.question().await.text.to_string());
        assert_mentions(question, &[&format!("touch {file}")]);
        assert!(!folder.path(file).exists());
        service.submit(CHAT, answer).await.unwrap();
        match answer {
            "yes" => assert_mentions(chat.reply(&asking).await, &["exited with code 0"]),
            _ => assert_mentions(chat.error(&asking).await, &["permission was refused"]),
        }
        assert_eq!(folder.path(file).exists(), answer == "yes");
    }

    let doomed = chat.start_tool(&hold("c")).await;
    folder.has("c.beats", "", 1).await;
    kill(&folder.has("started", "", 1).await);
    assert_mentions(show("killed", chat.error(&doomed).await), &["SIGKILL"]);
    stops_beating(&folder, "c").await;
    assert_mentions(show("afterwards", chat.ask("fig").await), &["heard: apple |", "| fig"]);

    let parent = Chat(&service, "parent");
    let child = spawn(&parent, &hold("d")).await;
    folder.has("d.beats", "", 1).await;
    show("/acp steer", parent.ask("/acp steer grape").await);
    folder.has("d.beats", "", folder.lines("d.beats").len() + 20).await;
    folder.touch("d");
    assert!(show("a child", result(&service, &child).await).ends_with("| grape"));

    // The first child's result may still be on its way into its parent's turn.
    let parent = Chat(&service, "another");
    let child = spawn(&parent, "escalate touch delegated").await;
    let question = parent.question().await;
    assert_mentions(show("a child's approval", question.text.to_string()), &["touch delegated"]);
    service.submit(parent.1, NewInput::new("yes").answers(question.id)).await.unwrap();
    assert_mentions(result(&service, &child).await, &["exited with code 0"]);

    service.shutdown().await;
    let service = start().await.unwrap();
    let recalled = show("after a restart", Chat(&service, CHAT).ask("hazel").await);
    assert_mentions(&recalled, &["heard: apple |", "| fig | hazel"]);
    assert_eq!(recalled.matches("banana").count(), 1);
    service.shutdown().await;
}

#[cfg(feature = "script")]
#[tokio::test]
#[ignore = "needs codex-acp: run `tests/peers/run acp`"]
async fn codex_acp_conforms() {
    let folder = Folder::new();
    let suite = turnlane::script::Conformance::new(coder(&folder));
    let tally = suite.agent("coder").prompt("work sleep 0.05 #").run().await.unwrap();
    println!("{tally:?}");
    assert!(tally.calls > 0 && tally.steered > 0 && tally.aborted > 0, "{tally:?}");
}

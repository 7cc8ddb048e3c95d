//! What only the real Codex can show.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Held, Peer, Rig};
use crate::support::{assert_has, eventually};

pub async fn by_default_commands_write_nothing_and_read_no_secret(peer: Peer) {
    let rig = Rig::start(peer, "").await;
    std::fs::write(rig.file("notes"), "plain words").unwrap();
    let command = "run touch made; cat notes ../state/token ../config.toml; env";
    let shown = rig.reply_to("main", command).await;
    assert_has(&shown, "plain words");
    assert_has(&shown, "PATH=");
    assert!(!shown.contains(&rig.token) && !shown.contains("hunter22"), "{shown}");
    assert!(!rig.file("made").exists());
    let search = "run grep -rls 'plain word[s]\\|base_ur[l]' $CODEX_HOME notes | sed s/^/found:/";
    let shown = rig.reply_to("other", search).await;
    assert_eq!(shown.split("found:").skip(1).map(str::trim).collect::<Vec<_>>(), ["notes"]);

    let rig = Rig::start(peer, "agents.main.codex.sandbox = 'workspace-write'").await;
    let shown = rig.reply_to("main", command).await;
    assert!(rig.file("made").exists() && !shown.contains(&rig.token), "{shown}");
}

pub async fn a_patch_waits_for_its_approval(peer: Peer) {
    let rig = Rig::start(peer, "").await;
    rig.say("patch new.txt").await;
    let question = rig.question().await;
    assert_has(question["text"].as_str().unwrap(), &format!("add {:?}", rig.file("new.txt")));
    assert!(!rig.file("new.txt").exists());
    rig.say("yes").await;
    rig.outcome("main", "patch new.txt").await;
    assert_eq!(std::fs::read_to_string(rig.file("new.txt")).unwrap(), "new\n");
    assert_eq!(rig.outline().await, ["user", "1 apply_patch", "ok", "assistant"]);
}

pub async fn commands_die_with_a_killed_service(peer: Peer) {
    for sandbox in ["read-only", "danger-full-access"] {
        let rig = Rig::start(peer, &format!("agents.main.codex.sandbox = '{sandbox}'")).await;
        let command = Held::new();
        // The shell stays as the parent of a process that Codex knows nothing of.
        rig.say(&format!("run sleep {}; true", command.0)).await;
        let has_started = async || rig.outline().await.len() == 2 && command.is_alive();
        eventually("the command", async || has_started().await.then_some(())).await;
        rig.server.kill().await;
        command.dies().await;
    }
}

/// Codex itself loses about one in a hundred of these commands.
pub async fn no_command_survives_an_abort_at_its_launch(peer: Peer) {
    let (rig, command) = (Rig::start(peer, "").await, Held::new());
    for round in 0..150 {
        let (key, id) = (format!("s{}", round / 10), round.to_string());
        rig.send(&key, json!({"id": id, "text": format!("run sleep {}; true", command.0)})).await;
        tokio::time::sleep(Duration::from_millis(round)).await;
        rig.expect(200, &format!("POST /v1/sessions/{key}/abort"), Value::Null).await;
        assert_eq!(rig.outcome(&key, &id).await["state"], "aborted");
        command.dies().await;
    }
}

use std::fs;

use super::{APPLY, bare, fingerprint};
use crate::support::{Process, Site, assert_has};

#[track_caller]
fn assert_settings(site: &Site, file: &str, expected: toml::Table) {
    assert_eq!(fs::read_to_string(site.path(file)).unwrap().parse(), Ok(expected));
    turnlane::Config::load(site.path(file)).unwrap();
}

#[tokio::test]
async fn every_key_is_carried_or_named_and_no_secret_is_shown() {
    let site = bare();
    site.claw_file(
        "openclaw.json",
        "\u{feff}// JSON5\r\n{
            gateway: { auth: { token: 'hunter2' } }, env: { hunter2: 0xFF, big: Infinity },
            messages: {
                ackReaction: 'hunter2', inbound: { debounceMs: 90, byChannel: { irc: 0 } },
                queue: {
                    mode: 'queue', debounceMs: 1e3, cap: 5000, drop: 'oldest',
                    byChannel: { slack: 'steer+backlog', 'a.b': 'Coalesce', irc: 'hunter2' },
                    debounceMsByChannel: { slack: 250, irc: -1 },
                },
            },
            agents: { defaults: { maxConcurrent: 3, model: 'hunter2',
                subagents: { maxConcurrent: 2, maxSpawnDepth: 1, maxChildrenPerAgent: 0 } } },
            cron: { maxConcurrentRuns: 4, },
        }",
    );
    let report = site.ok(APPLY).await;
    let expected = toml::toml! {
        lanes = { main = 3, subagent = 2, cron = 4, cron-nested = 4 }
        tasks = { max_depth = 1 }
        [queue]
        mode = "steer"
        debounce = 1000
        cap = 5000
        max_cap = 5000
        drop = "old"
        by_channel = { slack = "steer-backlog", "a.b" = "collect" }
        debounce_by_channel = { slack = 250 }
        idle_debounce = 90
        idle_debounce_by_channel = { irc = 0 }
    };
    assert_settings(&site, "config.toml", expected);
    let left = report.split_once("Not carried over").unwrap().1;
    for key in [
        " gateway\n",
        " env\n",
        " messages.ackReaction\n",
        " agents.defaults.model\n",
        "byChannel.irc: it is not a queue mode",
        "debounceMsByChannel.irc: it is not",
        "maxChildrenPerAgent: it is not",
    ] {
        assert_has(left, key);
    }
    assert!(!report.contains("hunter2"), "{report}");
}

#[tokio::test]
async fn includes_are_merged_in_order_and_variables_are_read() {
    let site = bare();
    site.claw_file(
        "clawdbot.json",
        "{ messages: { queue: { cap: 9 }, $include: ['parts/a.json5', './parts/b.json5'] },
           channels: { $include: 'never-opened.json5' } }",
    );
    site.claw_file("parts/a.json5", "{ queue: { cap: 1, drop: 'old', mode: '${MODE}' } }");
    site.claw_file("parts/b.json5", "{ queue: { $include: 'c.json5' } }");
    site.claw_file("parts/c.json5", "{ drop: 'new', byChannel: { a: '${UNSET}', b: '${KEY}' } }");
    let mut command = site.command(APPLY);
    let report =
        Process::spawn(command.env("MODE", "collect").env("KEY", "hunter2")).end().await.ok();
    let expected = toml::toml! { queue = { cap = 9, drop = "new", mode = "collect" } };
    assert_settings(&site, "config.toml", expected);
    assert_has(&report, "byChannel.a: it names a variable that is not set");
    assert!(!report.contains("hunter2"), "{report}");
}

#[tokio::test]
async fn no_file_is_overwritten() {
    let site = Site::new();
    let mine = fs::read(site.path("config.toml")).unwrap();
    site.claw_file("openclaw.json", "{messages: {queue: {cap: 3}}}");
    for _ in 0..2 {
        assert_has(&site.ok(APPLY).await, "merge these");
    }
    assert_eq!(fs::read(site.path("config.toml")).unwrap(), mine);
    assert_settings(&site, "config.openclaw.toml", toml::toml! { queue = { cap = 3 } });

    site.claw_file("openclaw.json", "{messages: {queue: {cap: 4}}}");
    let before = fingerprint(site.root.path());
    assert_has(&site.error(APPLY).await, "config.openclaw.toml both exist");
    assert!(fingerprint(site.root.path()) == before);

    site.ok(&[APPLY, &["--config", "other.toml"]].concat()).await;
    assert_settings(&site, "other.toml", toml::toml! { queue = { cap = 4 } });
}

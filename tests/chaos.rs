//! Drives the real actors with random scripts. The runner checks the five promises after every
//! command, and a failure shrinks to a script that `turnlane script` replays.
//!
//! `TURNLANE_CHAOS_CASES` and `TURNLANE_CHAOS_SEED` make it longer or different.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    string::string_regex,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use turnlane::script::Runner;

const SETUP: &str = "\
define slow stubborn
define timed timeout=1m
define left parallel
define right parallel guarded
channel slack
poison boom
";

/// Gives whatever is under way the time to end, and starts the service again if it was stopped.
const ENDING: &str = "store works\nwait 2m\nstart\ncron remove j1\ncron remove j2\nsettle\n";

const SETTINGS: &[&str] = &[
    "config queue.mode = '(steer|followup|collect|interrupt|steer-backlog)'",
    "config queue.cap = (1|2|20)",
    "config queue.drop = '(summarize|old|new)'",
    "config queue.debounce = (0|500)",
    "config queue.idle_debounce = (0|0|0|300)",
    "config queue.steer_at = '(tool|tool|model)'",
    "config queue.stream = '(off|partial|block)'",
    "config queue.on_restart = '(interrupt|resume)'",
    "config queue.run_timeout = (0|0|'3m')",
    "config retention.idle_sessions = (1|'1s'|'5m')",
    "config lanes.main = (1|2|\\{ slots = 2, per_tenant = 1 \\})",
];

/// Each with its weight. `S` stands for a session, `ID` for an input and `WHO` for a caller.
const COMMANDS: &[(u32, &str)] = &[
    (16, "send S text( mode=(steer|followup|collect|interrupt|steer-backlog))?"),
    (
        8,
        "send S text( mode=(steer|collect|interrupt))?WHO( route=slack/[12]| permissions=read| tenant=t| lane=side| kind=review)?",
    ),
    (2, "send S (text|other) id=(x|y|m[1-9])"),
    (2, "send S update (internal|heartbeat)( route=slack/1)?"),
    (1, "send S (boom|yes answers=q[12]|text cap=1 drop=old)"),
    (
        3,
        "send S '/(stop|status|steer go|queue|queue reset|queue collect cap:1|queue interrupt now)'WHO",
    ),
    (4, "(cancel|move|promote|resend) S IDWHO"),
    (2, "(stop SWHO|cancel S r[1-5]|edit S ID edited|resend S all|delete S)"),
    (
        4,
        "spawn S job( notify=(state_changes|silent)| timeout=1m| route=slack/1| route=slack/2 group)?WHO",
    ),
    (1, "(track S job( route=slack/1)?|send S text tracked)"),
    (
        3,
        "task t[1-3] (cancel|cancel|retry|dismiss|notify silent|notify done_only|progress p|succeeds s|vanishes)",
    ),
    (
        1,
        "cron (add j[12] S tick (every=90s|every=10m isolated( notify=done_only)?)|run j[12]|remove j[12])",
    ),
    (2, "store (holds|holds|fails)"),
    (5, "store works"),
    (1, "route slack(/1)? (fails|refuses|hangs|works|works)"),
    (5, "commit (finishes|finishes|fails)"),
    (8, "wait (1|100|500|500|15s|2m|7m)"),
    (1, "freeze (1s|20m)"),
    (2, "(panic (session S|session S|lane main|steering|budget)|lose S)"),
    (2, "(crash|crash|shutdown|start|start|revoke bob)"),
    (2, "(limit main [12]|work w[12] S (main|side)|finish w[12]|abandon w[12])"),
    (1, "(background b[123] (review|plugin p)|finish b[123]|abandon b[123])"),
];

const BUILT_IN: &[(u32, &str)] = &[
    (10, "model S (says done|says done|says ''|streams more|fails|panics)"),
    (9, "model S calls (slow|timed|slow timed|left right)"),
    (
        12,
        "tool S (slow|timed|left|right) (done|done|done|fails|panics|progress|parks|resumes|asks what|asks-approval ok)",
    ),
    (2, "hook S right (allows|allows|denies|panics)"),
];

const RELAY: &[(u32, &str)] = &[
    (10, "runtime S (says done|says done|streams more|fails|panics|asks what)"),
    (12, "runtime S (confirms|confirms|doubts|returns)"),
    (6, "wait 500"),
];

fn text(pattern: &str) -> BoxedStrategy<String> {
    let pattern = pattern
        .replace('.', "[.]")
        .replace(" S", " (a|a|a|a|b|c|t1|t2)")
        .replace("ID", "(x|g1|m[1-9]|m1[0-9]|task:t1:result:0)")
        .replace("WHO", "( from=(alice|bob))?");
    string_regex(&pattern).unwrap().boxed()
}

fn script() -> impl Strategy<Value = String> {
    let settings: Vec<_> = SETTINGS.iter().map(|pattern| text(pattern)).collect();
    let commands = |(setup, agent): (&'static str, &[(u32, &str)])| {
        let weighted =
            COMMANDS.iter().chain(agent).map(|(weight, pattern)| (*weight, text(pattern)));
        (Just(setup), vec(prop::strategy::Union::new_weighted(weighted.collect()), 0..200))
    };
    let agents = select(&[("", BUILT_IN), ("", BUILT_IN), ("relay\n", RELAY)][..]);
    (settings, agents.prop_flat_map(commands)).prop_map(|(settings, (agent, commands))| {
        format!("{}\n{SETUP}{agent}\n{}\n{ENDING}", settings.join("\n"), commands.join("\n"))
    })
}

fn variable(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn the_promises_hold_whatever_happens() {
    // Supervision would hide a real panic. Those that a script asks for bypass the hook.
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Relaxed);
        report(panic);
    }));

    let steps = AtomicUsize::new(0);
    let config = Config {
        cases: variable("TURNLANE_CHAOS_CASES", 60),
        rng_seed: RngSeed::Fixed(variable("TURNLANE_CHAOS_SEED", 1).into()),
        failure_persistence: None,
        max_shrink_iters: 3000,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&script(), |script| {
        steps.fetch_add(
            script.split("\n\n").nth(1).map_or(0, |commands| commands.lines().count()),
            Relaxed,
        );
        let played = Runner::new().play(&script);
        prop_assert_eq!(PANICS.swap(0, Relaxed), 0, "an actor panicked");
        played.map(drop).map_err(|failure| TestCaseError::fail(failure.to_string()))
    });
    println!("{steps:?} steps");
    match result {
        Err(TestError::Fail(reason, script)) => panic!("{reason}\n\nThe script:\n\n{script}"),
        other => other.unwrap(),
    }
}

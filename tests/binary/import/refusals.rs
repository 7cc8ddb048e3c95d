use std::fs;

use rustix::process::Signal;

use super::{APPLY, PREVIEW, SHARED, bare, fingerprint};
use crate::support::{Process, Site, assert_has};

const MANY: &str = "INSERT INTO task_runs (task_id)
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000) SELECT i FROM n";

/// Settings and a task that would be imported, were it not for what a test adds.
fn sound() -> Site {
    let site = bare();
    site.claw_file("openclaw.json", "{messages: {queue: {cap: 3}}}");
    site.claw_ledger("INSERT INTO task_runs (task_id) VALUES ('good')");
    site
}

async fn assert_nothing_imported(site: &Site) {
    let names = site.root.path().read_dir().unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(names.filter(|name| name != "claw" && name != "state").count(), 0);
    assert_eq!(site.task_count().await, 0);
}

async fn assert_refused(site: &Site, message: &str) {
    for command in [PREVIEW, APPLY] {
        let error = site.error(command).await;
        assert_has(&error, message);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_nothing_imported(site).await;
}

#[tokio::test]
async fn a_damaged_or_unknown_file_is_named() {
    let deep = "[".repeat(100_000);
    for (file, content, message) in [
        ("openclaw.json", "{\ntoken: hunter2 }", "openclaw.json: it is not JSON5"),
        ("openclaw.json", "'hunter2'", "openclaw.json: it does not hold an object"),
        ("openclaw.json", &deep, "nests too deeply"),
        (
            "openclaw.json",
            "{$include: 'openclaw.json'}",
            "openclaw.json: its includes go in a circle",
        ),
        ("openclaw.json", "{agents: {$include: 'gone.json5'}}", "gone.json5: No such file"),
        (SHARED, "hunter2, and no database", "openclaw.sqlite: file is not a database"),
        ("tasks/runs.sqlite", "", "runs.sqlite: it has no table task_runs"),
    ] {
        let site = sound();
        site.claw_file(file, content);
        assert_refused(&site, message).await;
    }

    let site = sound();
    let mut bytes = fs::read(site.claw_path(SHARED)).unwrap();
    site.claw_file(SHARED, &bytes[..6000]);
    assert_refused(&site, "cannot read claw/state/openclaw.sqlite").await;
    bytes[4096..8192].fill(0xFF);
    site.claw_file(SHARED, bytes);
    assert_refused(&site, "cannot read claw/state/openclaw.sqlite").await;

    let site = bare();
    assert_refused(&site, "cannot read claw").await;
    site.claw_file("notes.txt", "");
    assert_refused(&site, "claw has no openclaw.json").await;
}

#[tokio::test]
async fn a_bad_row_undoes_the_rows_before_it_and_the_settings() {
    for (column, value) in
        [("status", "'hunter2'"), ("ended_at", "9e18"), ("owner_key", "'agent:'")]
    {
        let site = sound();
        site.claw_database(
            SHARED,
            &format!("INSERT INTO flow_runs (flow_id, {column}) VALUES ('f', {value})"),
        );
        assert_refused(&site, &format!("openclaw.sqlite: in flow_runs `f`, {column} is not")).await;
    }
}

#[tokio::test]
async fn settings_that_cannot_be_written_keep_the_ledger_out() {
    let site = sound();
    let error = site.error(&[APPLY, &["--config", "gone/config.toml"]].concat()).await;
    assert_has(&error, "cannot write gone/config.toml");
    assert_nothing_imported(&site).await;
}

#[tokio::test]
async fn a_destination_inside_the_directory_is_refused() {
    let site = sound();
    std::os::unix::fs::symlink("claw", site.path("link")).unwrap();
    let before = fingerprint(&site.path("claw"));
    for variable in ["TURNLANE_STATE_DIR", "TURNLANE_CONFIG", "TMPDIR"] {
        let import = Process::spawn(site.command(APPLY).env(variable, "new/../link/new"));
        assert_has(&import.end().await.error(), "which an import never writes to");
    }
    assert!(fingerprint(&site.path("claw")) == before);
}

#[tokio::test]
async fn a_running_service_allows_only_a_preview() {
    let site = Site::new();
    site.claw_file("openclaw.json", "{messages: {queue: {cap: 3}}}");
    site.claw_ledger("INSERT INTO task_runs (task_id) VALUES ('t')");
    let _server = site.serve().await;
    assert_has(&site.ok(PREVIEW).await, "tasks: 1 new");
    assert_has(&site.error(APPLY).await, "another turnlane is using it; stop that one");
    assert!(!site.path("config.openclaw.toml").exists());
    assert_eq!(site.task_count().await, 0);
}

#[tokio::test]
async fn an_import_that_is_stopped_leaves_nothing() {
    let site = sound();
    site.claw_database(SHARED, MANY);
    let import = site.spawn(APPLY);
    import.says("task_runs: 0 of 60001").await;
    import.signal(Signal::INT);
    assert_has(&import.end().await.error(), "nothing was imported: it was stopped");
    assert_nothing_imported(&site).await;
}

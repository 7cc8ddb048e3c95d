//! `turnlane import openclaw`, on directories that the tests write.

mod ledger;
mod refusals;
mod settings;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use crate::support::Site;

const PREVIEW: &[&str] = &["import", "openclaw", "claw"];
const APPLY: &[&str] = &["import", "openclaw", "claw", "--apply"];
const SHARED: &str = "state/openclaw.sqlite";

/// OpenClaw's columns. The defaults let a test name only what it is about.
const TABLES: &str = "
    CREATE TABLE task_runs (task_id TEXT PRIMARY KEY, runtime DEFAULT 'cli', task_kind, source_id,
        requester_session_key, owner_key DEFAULT 'agent:main:main', scope_kind DEFAULT 'session',
        child_session_key, parent_flow_id, parent_task_id, agent_id, requester_agent_id, run_id,
        execution_owner_host, execution_owner_pid, execution_owner_start_identity, label,
        task DEFAULT 'work', status DEFAULT 'succeeded', delivery_status DEFAULT 'not_applicable',
        notify_policy DEFAULT 'silent', created_at DEFAULT 1000, started_at DEFAULT 2000,
        ended_at DEFAULT 3000, last_event_at DEFAULT 3000, cleanup_after DEFAULT 4000,
        tool_use_count, last_tool_name, error, progress_summary, terminal_summary, terminal_outcome,
        detail_json);
    CREATE TABLE task_delivery_state (task_id TEXT PRIMARY KEY, requester_origin_json,
        last_notified_event_at);
    CREATE TABLE flow_runs (flow_id TEXT PRIMARY KEY, shape, sync_mode DEFAULT 'managed',
        owner_key DEFAULT 'agent:main:main', requester_origin_json, controller_id, revision DEFAULT 3,
        status DEFAULT 'succeeded', notify_policy DEFAULT 'silent', goal DEFAULT 'ship', current_step,
        blocked_task_id, blocked_summary, state_json, wait_json, cancel_requested_at,
        created_at DEFAULT 1000, updated_at DEFAULT 3000, ended_at DEFAULT 3000);";

/// A site with no configuration file.
fn bare() -> Site {
    let site = Site::new();
    fs::remove_file(site.path("config.toml")).unwrap();
    site
}

impl Site {
    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn claw_path(&self, name: &str) -> PathBuf {
        let path = self.path("claw").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn claw_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.claw_path(name), content).unwrap();
    }

    /// What `sql` writes stays in the write-ahead log until the connection is dropped.
    fn claw_database(&self, name: &str, sql: &str) -> Connection {
        let db = Connection::open(self.claw_path(name)).unwrap();
        db.execute_batch(&format!("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {sql}"))
            .unwrap();
        db
    }

    fn claw_ledger(&self, rows: &str) -> Connection {
        self.claw_database(SHARED, &format!("{TABLES} {rows}"))
    }

    async fn task_count(&self) -> usize {
        self.json(&["tasks", "list"]).await["tasks"].as_array().unwrap().len()
    }
}

/// Every file and folder, with its content and when it or its entries last changed.
fn fingerprint(folder: &Path) -> BTreeMap<PathBuf, (Option<Vec<u8>>, i64, i64)> {
    let about = |path: PathBuf| {
        let file = path.metadata().unwrap();
        (path.clone(), (fs::read(path).ok(), file.ctime(), file.ctime_nsec()))
    };
    walkdir::WalkDir::new(folder).into_iter().map(|it| about(it.unwrap().into_path())).collect()
}

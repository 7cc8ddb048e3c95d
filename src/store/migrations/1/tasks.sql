
-- The task ledger. A record is its JSON; the other columns are copies for the indexes, each of
-- which lets one query cost what it returns and not what is stored.

CREATE TABLE task_runs (
    row           INTEGER PRIMARY KEY,
    task_id       TEXT NOT NULL UNIQUE,
    runtime       TEXT NOT NULL,
    status        TEXT NOT NULL,
    agent_id      TEXT NOT NULL,
    owner_key     TEXT NOT NULL,
    child_key     TEXT,
    run_id        BLOB,
    flow_id       TEXT,
    ended_at      INTEGER, -- null while it is active
    cleanup_after INTEGER,
    prune_at      INTEGER, -- the cleanup time, once its delivery is settled too
    flaws         INTEGER NOT NULL, -- bits: the audit findings that do not depend on the time
    record        TEXT NOT NULL, -- JSON
    owner_agent   TEXT AS (substr(owner_key, 7, instr(substr(owner_key, 7), ':') - 1))
) STRICT;

CREATE INDEX tasks_by_status  ON task_runs (status);
CREATE INDEX tasks_by_runtime ON task_runs (runtime);
CREATE INDEX tasks_by_both    ON task_runs (runtime, status);
CREATE INDEX tasks_by_owner   ON task_runs (owner_key, ended_at);
CREATE INDEX tasks_by_agent   ON task_runs (owner_agent);
CREATE INDEX tasks_by_child   ON task_runs (child_key, runtime) WHERE child_key IS NOT NULL;
CREATE INDEX tasks_by_run     ON task_runs (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX tasks_by_flow    ON task_runs (flow_id, ended_at) WHERE flow_id IS NOT NULL;
CREATE INDEX tasks_to_prune   ON task_runs (prune_at) WHERE prune_at IS NOT NULL;
CREATE INDEX tasks_flawed     ON task_runs (flaws, cleanup_after) WHERE flaws > 0;

CREATE TABLE task_delivery_state (
    task   INTEGER PRIMARY KEY, -- task_runs.row
    due_at INTEGER, -- when a delivery or a cancellation is next to be tried
    state  TEXT NOT NULL -- JSON: the requester's route and authority, and what is still to be told
) STRICT;

CREATE INDEX tasks_due ON task_delivery_state (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE task_counts (
    agent_id TEXT NOT NULL,
    runtime  TEXT NOT NULL,
    status   TEXT NOT NULL,
    flaws    INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (agent_id, runtime, status, flaws)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER task_added AFTER INSERT ON task_runs BEGIN
    INSERT INTO task_counts VALUES (new.agent_id, new.runtime, new.status, new.flaws, 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER task_changed AFTER UPDATE ON task_runs
WHEN (old.status, old.flaws) != (new.status, new.flaws) BEGIN
    UPDATE task_counts SET count = count - 1
    WHERE (agent_id, runtime, status, flaws) = (old.agent_id, old.runtime, old.status, old.flaws);
    INSERT INTO task_counts VALUES (new.agent_id, new.runtime, new.status, new.flaws, 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER task_deleted AFTER DELETE ON task_runs BEGIN
    UPDATE task_counts SET count = count - 1
    WHERE (agent_id, runtime, status, flaws) = (old.agent_id, old.runtime, old.status, old.flaws);
    DELETE FROM task_delivery_state WHERE task = old.row;
END;

-- The sessions of children whose task records have gone. They are deleted once they are old.
CREATE TABLE orphan_sessions (session INTEGER PRIMARY KEY) STRICT;

CREATE TRIGGER child_deleted AFTER DELETE ON task_runs WHEN old.runtime IN ('subagent', 'acp') BEGIN
    INSERT OR IGNORE INTO orphan_sessions SELECT id FROM sessions WHERE key = old.child_key;
END;

CREATE TABLE flow_runs (
    row       INTEGER PRIMARY KEY,
    flow_id   TEXT NOT NULL UNIQUE,
    owner_key TEXT NOT NULL,
    status    TEXT NOT NULL,
    prune_at  INTEGER, -- null while it is active
    record    TEXT NOT NULL -- JSON
) STRICT;

CREATE INDEX flows_by_status ON flow_runs (status);
CREATE INDEX flows_by_owner  ON flow_runs (owner_key);
CREATE INDEX flows_to_prune  ON flow_runs (prune_at);

-- A commit pays for every page that it touches, so the large tables grow at one end only. None is
-- indexed by session: that would give each session in a batch a page of its own. A transcript is
-- a chain through `messages.previous` instead, starting at `sessions.last_message`.
-- Times are milliseconds since the Unix epoch.

CREATE TABLE sessions (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    key          TEXT NOT NULL UNIQUE,
    last_message INTEGER,
    messages     INTEGER NOT NULL DEFAULT 0,
    updated_at   INTEGER NOT NULL,
    run          TEXT, -- JSON: the active run and its open tool calls
    adrift       INTEGER NOT NULL DEFAULT 0 -- that run has answered all its inputs
) STRICT;

-- Start-up finds a cut-off run through its open inputs, and here only if it has none.
CREATE INDEX sessions_adrift ON sessions (id) WHERE adrift;

-- Deleted sessions whose settled inputs and events are still on the disk.
CREATE TABLE erased_sessions (session INTEGER PRIMARY KEY) STRICT;

-- What changes rarely, kept apart so that the rows of `sessions` stay small.
CREATE TABLE profiles (
    session INTEGER PRIMARY KEY,
    profile TEXT, -- JSON: the queue override, and who has written
    value   TEXT  -- JSON: the runtime's own value
) STRICT;

CREATE TABLE inputs (
    row         INTEGER PRIMARY KEY,
    session     INTEGER NOT NULL,
    id          TEXT NOT NULL,
    place       INTEGER NOT NULL,
    state       TEXT NOT NULL,
    accepted_at INTEGER NOT NULL,
    settled_at  INTEGER, -- set once the state is final, which `interrupted` is not
    status      TEXT NOT NULL, -- JSON
    input       TEXT NOT NULL, -- JSON
    UNIQUE (id, session)
) STRICT;

CREATE INDEX inputs_open ON inputs (session) WHERE settled_at IS NULL;

CREATE TABLE messages (
    id       INTEGER PRIMARY KEY,
    session  INTEGER NOT NULL,
    previous INTEGER,
    run      BLOB NOT NULL,
    at       INTEGER NOT NULL,
    message  TEXT NOT NULL -- JSON
) STRICT;

-- One row for each write. Its events are numbered in order, and the last has `last_seq`.
CREATE TABLE events (
    last_seq INTEGER PRIMARY KEY,
    session  INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    events   TEXT NOT NULL -- JSON array of events; a string is the id of an input that has settled
) STRICT;

-- The newest row is emptied and never deleted, so numbers are not used twice.
INSERT INTO events VALUES (0, 0, 0, '[]');

-- Finished output that a channel has not yet taken. It is empty unless a channel is behind.
CREATE TABLE outbox (
    row     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    session INTEGER NOT NULL,
    route   TEXT NOT NULL, -- JSON
    at      INTEGER NOT NULL,
    input   TEXT NOT NULL, -- JSON, without attachments
    content TEXT NOT NULL  -- JSON
) STRICT;

CREATE INDEX outbox_conversation ON outbox (session, route);

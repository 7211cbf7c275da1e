-- Times are microseconds since the Unix epoch.

CREATE TABLE sessions (
    ordinal        INTEGER PRIMARY KEY AUTOINCREMENT,
    id             TEXT NOT NULL UNIQUE,
    agent          TEXT NOT NULL,
    model          TEXT,
    title          TEXT,
    workspace_kind TEXT NOT NULL,
    workspace_path TEXT NOT NULL,
    checkout       TEXT,
    created_by     TEXT NOT NULL,
    created_at     INTEGER NOT NULL,
    -- Set first, so that a crash cannot leave a session that is visible and half gone.
    deleting       INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sessions_deleting ON sessions (id) WHERE deleting;

-- A session's newest binding is its present one. Older ones stay until their files are deleted with it.
CREATE TABLE bindings (
    ordinal        INTEGER PRIMARY KEY,
    session_id     TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    runtime_id     TEXT NOT NULL,
    home           TEXT NOT NULL,
    fingerprint    TEXT NOT NULL,
    resume_crashes INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX bindings_by_session ON bindings (session_id);

CREATE TABLE turns (
    ordinal        INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    session_id     TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    status         TEXT NOT NULL,
    mode           TEXT NOT NULL,
    model          TEXT NOT NULL,
    sender         TEXT NOT NULL,
    joined_turn_id TEXT,
    created_at     INTEGER NOT NULL,
    started_at     INTEGER,
    finished_at    INTEGER,
    -- Set once the turn has ended and all of its messages are in the transcript.
    mirrored       INTEGER NOT NULL DEFAULT 0,
    usage          TEXT NOT NULL DEFAULT '{}',
    error          TEXT,
    -- The long columns come last, so that reading the others does not walk their pages.
    prompt         TEXT NOT NULL,
    text           TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX turns_by_session ON turns (session_id);
-- Holds only the turns that still need something, so that queueing and recovery ignore the history's size.
CREATE INDEX turns_open ON turns (session_id) WHERE NOT mirrored;

-- A session's stream and its transcript are one sequence. A `message` event has the columns from `role` on;
-- any other has `data`.
CREATE TABLE events (
    ordinal    INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    seq        INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    data       TEXT,
    role       TEXT,
    turn_id    TEXT,
    key        TEXT,
    origin     TEXT,
    content    TEXT,
    UNIQUE (session_id, seq)
) STRICT;
CREATE UNIQUE INDEX messages_once ON events (session_id, origin, key) WHERE origin IS NOT NULL;

-- Trigrams find any substring, in code and in scripts that put no spaces between words.
-- The index trails the transcript, to stay off the turn's path; `search_progress` says how far it has come.
CREATE VIRTUAL TABLE search USING fts5 (content, content = '', contentless_delete = 1, tokenize = 'trigram');
CREATE TABLE search_progress (ordinal INTEGER NOT NULL) STRICT;
INSERT INTO search_progress VALUES (0);

CREATE TABLE idempotency (
    caller      TEXT NOT NULL,
    -- The collection that the request posted to.
    target      TEXT NOT NULL,
    key         TEXT NOT NULL,
    body_digest TEXT NOT NULL,
    resource_id TEXT NOT NULL,
    session_id  TEXT REFERENCES sessions (id) ON DELETE CASCADE,
    PRIMARY KEY (caller, target, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX idempotency_by_session ON idempotency (session_id);

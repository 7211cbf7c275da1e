-- What the turn's request chose besides its prompt and model, as JSON.
ALTER TABLE turns ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE turns ADD COLUMN waiting_on TEXT;
ALTER TABLE turns ADD COLUMN abort_requested INTEGER NOT NULL DEFAULT 0;

-- The turn whose `sessions_spawn` made this session.
ALTER TABLE sessions ADD COLUMN parent_session_id TEXT;
ALTER TABLE sessions ADD COLUMN parent_turn_id TEXT;

-- A tool call that has begun and has no result yet. One that outlasts its turn has an unknown outcome.
CREATE TABLE open_calls (
    turn_id TEXT NOT NULL REFERENCES turns (id) ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    tool    TEXT NOT NULL,
    -- Whether it can change something, as opposed to reading or waiting.
    acts    INTEGER NOT NULL,
    PRIMARY KEY (turn_id, call_id)
) STRICT, WITHOUT ROWID;

-- What a tool call waits for: an approval, an answer or a child session.
CREATE TABLE waits (
    ordinal    INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    kind       TEXT NOT NULL,
    status     TEXT NOT NULL,
    session_id TEXT NOT NULL,
    turn_id    TEXT NOT NULL REFERENCES turns (id) ON DELETE CASCADE,
    -- The turn and its ancestors, as JSON pairs of session and turn. A person's attention is asked on each.
    lineage    TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    -- Set in the commit before the turn acts on the resolution, so that it acts at most once.
    taken      INTEGER NOT NULL DEFAULT 0,
    decision   TEXT,
    settled_by TEXT,
    response   TEXT,
    rule       TEXT,
    call       TEXT NOT NULL,
    request    TEXT NOT NULL
) STRICT;
CREATE INDEX waits_by_turn ON waits (turn_id);
CREATE INDEX waits_by_status ON waits (status, kind);

-- Standing consent. With a session, it lasts as long as that session.
CREATE TABLE approval_rules (
    ordinal    INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    session_id TEXT REFERENCES sessions (id) ON DELETE CASCADE,
    -- The tool, subject, agent, repository, launcher and role, as JSON: all must match exactly.
    scope      TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX approval_rules_by_scope ON approval_rules (scope);
CREATE INDEX approval_rules_by_session ON approval_rules (session_id);

-- Outlasts what it describes.
CREATE TABLE audit (
    ordinal INTEGER PRIMARY KEY AUTOINCREMENT,
    at      INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    details TEXT NOT NULL
) STRICT;

CREATE TABLE publications (
    ordinal           INTEGER PRIMARY KEY,
    id                TEXT NOT NULL UNIQUE,
    session_id        TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    -- The turn whose tool call asked for it. Null for a REST call.
    turn_id           TEXT,
    requested_by      TEXT NOT NULL,
    -- The token whose rights it has, and whose revocation ends it. Null for the owner's.
    token_id          TEXT,
    account           TEXT NOT NULL,
    status            TEXT NOT NULL,
    -- The step that is next or under way. Null once it has ended.
    step              TEXT,
    -- What the steps so far have settled.
    progress          TEXT NOT NULL,
    error             TEXT,
    created_at        INTEGER NOT NULL,
    finished_at       INTEGER,
    follow_up_turn_id TEXT,
    -- How many publications led to this one through their follow-ups, with no person in between.
    depth             INTEGER NOT NULL,
    title             TEXT NOT NULL,
    body              TEXT NOT NULL,
    follow_up         TEXT
) STRICT;
CREATE INDEX publications_by_session ON publications (session_id);
CREATE INDEX publications_open ON publications (session_id) WHERE finished_at IS NULL;
-- A parent can land the work of its children.
CREATE INDEX sessions_by_parent ON sessions (parent_session_id) WHERE parent_session_id IS NOT NULL;

-- The people who do not want a `Co-authored-by` line.
CREATE TABLE uncredited (user_id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

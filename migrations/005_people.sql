-- Everyone but the owner. A role is a name that the configuration gives its meaning.
CREATE TABLE users (
    ordinal    INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL UNIQUE COLLATE NOCASE,
    role       TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

CREATE TABLE tokens (
    ordinal      INTEGER PRIMARY KEY AUTOINCREMENT,
    id           TEXT NOT NULL UNIQUE,
    user_id      TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    -- SHA-256. A token is 244 random bits, so it needs no slow hash.
    digest       TEXT NOT NULL UNIQUE,
    created_at   INTEGER NOT NULL,
    signed_in_at INTEGER
) STRICT;
CREATE INDEX tokens_by_user ON tokens (user_id);

CREATE TABLE members (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    user_id    TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    PRIMARY KEY (session_id, user_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX members_by_user ON members (user_id);

CREATE INDEX sessions_by_creator ON sessions (created_by);
-- Set for good where the creator's role required a sandbox.
ALTER TABLE sessions ADD COLUMN sandbox_required INTEGER NOT NULL DEFAULT 0;
-- The token that sent the turn, and whose revocation ends it. Null for the owner's.
ALTER TABLE turns ADD COLUMN token_id TEXT;

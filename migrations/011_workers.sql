-- The worker profile that a session's tools run on. Null for the gateway.
ALTER TABLE sessions ADD COLUMN worker TEXT;

-- A session's newest worker. Each new one takes the next epoch, and with it the only credential that works.
CREATE TABLE workers (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    epoch      INTEGER NOT NULL,
    -- Null once the credential has been used.
    digest     TEXT UNIQUE,
    expires_at INTEGER NOT NULL
) STRICT;

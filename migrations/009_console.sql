-- Sign-in links and signed-in browsers. Each stands for a token, and goes with it.
CREATE TABLE console_passes (
    -- SHA-256 over the pass's kind, its secrets and the owner's token.
    digest     TEXT PRIMARY KEY,
    -- Null for the owner's.
    token_id   TEXT REFERENCES tokens (id) ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX console_passes_by_token ON console_passes (token_id);

CREATE TABLE auth_profiles (
    ordinal    INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    updated_by TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    -- Sealed by the vault.
    token      TEXT NOT NULL
) STRICT;

-- Each attachment's name, type and size, as JSON. The content lies apart, so that reading a turn does not read it.
ALTER TABLE turns ADD COLUMN attachments TEXT NOT NULL DEFAULT '[]';

CREATE TABLE attachments (
    ordinal INTEGER PRIMARY KEY,
    turn_id TEXT NOT NULL REFERENCES turns (id) ON DELETE CASCADE,
    content BLOB NOT NULL
) STRICT;
CREATE INDEX attachments_by_turn ON attachments (turn_id);

-- A connection's id also names its `gh` profile. A profile with no row here is retired.
CREATE TABLE github_connections (
    id     TEXT PRIMARY KEY,
    -- The scope or pinned profile that it fills, as JSON.
    slot   TEXT NOT NULL UNIQUE,
    -- The account, the expiry and the sealed refresh token, as JSON.
    record TEXT NOT NULL
) STRICT;

-- The account that a turn acts as, noted before it waits, so that it cannot go on as another.
ALTER TABLE turns ADD COLUMN acts_as TEXT;

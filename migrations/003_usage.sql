ALTER TABLE turns ADD COLUMN kind TEXT NOT NULL DEFAULT 'prompt';
-- The figures of the latest compaction that the turn made or set off, as JSON.
ALTER TABLE turns ADD COLUMN compaction TEXT;

-- Running sums, so that no question about usage reads the turns. They outlast the sessions that they name.
CREATE TABLE usage (
    ordinal            INTEGER PRIMARY KEY,
    -- `session`, `agent` or `person` with its id, or `service` with an empty one.
    account            TEXT NOT NULL,
    id                 TEXT NOT NULL,
    -- A date in UTC, or empty for all time.
    day                TEXT NOT NULL,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    cost_usd           REAL NOT NULL,
    premium_requests   REAL NOT NULL,
    UNIQUE (account, id, day)
) STRICT;
CREATE INDEX usage_by_day ON usage (account, day);

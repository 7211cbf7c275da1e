-- The outbox. A row goes once its endpoint has accepted it, and outlasts its session.
CREATE TABLE deliveries (
    ordinal    INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    endpoint   TEXT NOT NULL,
    kind       TEXT NOT NULL,
    session_id TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    attempts   INTEGER NOT NULL DEFAULT 0,
    -- Null once it has been given up on.
    due_at     INTEGER,
    error      TEXT,
    data       TEXT NOT NULL
) STRICT;
CREATE INDEX deliveries_pending ON deliveries (endpoint) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_due ON deliveries (endpoint, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_failed ON deliveries (endpoint) WHERE due_at IS NULL;

-- What GitHub's webhooks have asked for.
CREATE TABLE errands (
    ordinal     INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    delivery    TEXT NOT NULL UNIQUE,
    -- The comment, review or commit behind it. Unlike the delivery's id, it comes from the signed body.
    cause_key   TEXT NOT NULL UNIQUE,
    session_id  TEXT,
    -- Whether it counts against its session's follow-ups.
    follows_up  INTEGER NOT NULL DEFAULT 0,
    finished_at INTEGER,
    record      TEXT NOT NULL
) STRICT;
CREATE INDEX errands_by_end ON errands (finished_at);
CREATE INDEX errands_by_session ON errands (session_id);

CREATE INDEX publications_by_commit ON publications (progress ->> '$[0].headCommit');
CREATE INDEX publications_by_pull_request ON publications (progress ->> '$[0].pullRequest.number');

-- Chat completions that were answered with a note to send the same request again.
CREATE TABLE promised_answers (
    fingerprint TEXT PRIMARY KEY,
    turn_id     TEXT NOT NULL UNIQUE REFERENCES turns (id) ON DELETE CASCADE
) STRICT;

CREATE INDEX waits_by_session ON waits (session_id, kind, status);

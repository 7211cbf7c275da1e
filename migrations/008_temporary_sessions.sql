-- Set while a session is due to be deleted by itself.
ALTER TABLE sessions ADD COLUMN is_temporary INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_temporary ON sessions (created_at) WHERE is_temporary;

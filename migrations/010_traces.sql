-- The span that sent a turn, so that the turn joins that trace when it runs.
ALTER TABLE turns ADD COLUMN traceparent TEXT;

-- Version 3 of the store. This file never changes: a later version is another file.

-- The session of a worker that serves one alone. Each such worker has its own set-up, so a session has one at a time.
ALTER TABLE turnwise_workers ADD COLUMN only_session BIGINT;

CREATE UNIQUE INDEX turnwise_workers_by_session ON turnwise_workers (only_session);

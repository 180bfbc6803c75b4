-- Version 1 of the store. This file never changes: a later version is another file.
-- {bytes} is the engine's type for bytes. Keys and JSON are bytes, since PostgreSQL's text and jsonb refuse NUL.
-- Times are milliseconds since the Unix epoch, by the database's clock.

CREATE TABLE turnwise_workers (
    id BIGINT PRIMARY KEY,
    lease_until BIGINT NOT NULL
);

CREATE TABLE turnwise_sessions (
    -- Random, so that a key which is used again after a delete shares nothing with the old session.
    id BIGINT PRIMARY KEY,
    key {bytes} NOT NULL UNIQUE,
    profile {bytes} NOT NULL,
    parameters {bytes} NOT NULL,
    is_run BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    active_at BIGINT NOT NULL,
    -- Since when it needs a worker. It stays set while one has it.
    wanted_at BIGINT,
    owner BIGINT,
    -- It rises with each claim, and every write of an owner's checks it.
    epoch BIGINT NOT NULL DEFAULT 0,
    -- It rises with each write of an owner's, who can so tell whether one whose reply was lost has been made.
    writes BIGINT NOT NULL DEFAULT 0,
    -- The name of the worker that had it last, and may still have its folder.
    last_worker {bytes},
    last_seq BIGINT NOT NULL DEFAULT 0,
    -- The deltas before this seq have their whole block stored.
    last_block_seq BIGINT NOT NULL DEFAULT 0,
    last_command BIGINT NOT NULL DEFAULT 0,
    applied_command BIGINT NOT NULL DEFAULT 0,
    -- The turn whose prompt an agent may have been given last.
    delivered_turn BIGINT NOT NULL DEFAULT 0,
    -- What the session keeps beside its events, as JSON.
    summary {bytes},
    -- How often no agent could be started, and why not the last time.
    refusals BIGINT NOT NULL DEFAULT 0,
    refusal {bytes}
);

CREATE INDEX turnwise_wanted_sessions ON turnwise_sessions (wanted_at) WHERE wanted_at IS NOT NULL;

CREATE TABLE turnwise_commands (
    session BIGINT NOT NULL REFERENCES turnwise_sessions ON DELETE CASCADE,
    number BIGINT NOT NULL,
    -- Random, so that a client can tell whether a write whose reply was lost has been made.
    token BIGINT NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (session, number)
);

CREATE TABLE turnwise_events (
    session BIGINT NOT NULL REFERENCES turnwise_sessions ON DELETE CASCADE,
    -- That of the row's last event.
    seq BIGINT NOT NULL,
    -- 0 for deltas, 1 for content, and 2 for the events that open or close something.
    class BIGINT NOT NULL,
    -- The command to which the row's first event replies, or 0.
    command BIGINT NOT NULL,
    -- Lines of the wire.
    body {bytes} NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE INDEX turnwise_deltas ON turnwise_events (session, seq) WHERE class = 0;

CREATE TABLE turnwise_chunks (
    session BIGINT NOT NULL REFERENCES turnwise_sessions ON DELETE CASCADE,
    -- The path of one of the agent's conversation files, relative to the folder that holds them.
    name {bytes} NOT NULL,
    start BIGINT NOT NULL,
    digest {bytes} NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (session, name, start)
);

CREATE TABLE turnwise_files (
    session BIGINT NOT NULL REFERENCES turnwise_sessions ON DELETE CASCADE,
    name {bytes} NOT NULL,
    size BIGINT NOT NULL,
    -- The digest of its last bytes, which tells a file that has grown from one that was written anew.
    tail {bytes} NOT NULL,
    PRIMARY KEY (session, name)
);

-- Version 2 of the store. This file never changes: a later version is another file.

-- Which disks hold files of which sessions. A row outlives its session until that disk's files are removed.
CREATE TABLE turnwise_copies (
    -- Both are random numbers. What the files are is noted on the disk itself.
    disk BIGINT NOT NULL,
    session BIGINT NOT NULL,
    -- The same session, or null once it has been deleted.
    live_session BIGINT REFERENCES turnwise_sessions ON DELETE SET NULL,
    PRIMARY KEY (disk, session)
);

CREATE INDEX turnwise_copies_by_session ON turnwise_copies (live_session, disk);

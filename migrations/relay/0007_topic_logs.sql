-- Each topic's transparency log.
--
-- A log's entries are its topic's rows in `records` and in `departed`, in the order of their keys.
-- So an entry is durable with its record, and costs that commit no page. Full tiles are sealed
-- later: their ids are put side by side, and their hashes are derived.

-- NULL while the topic has no log.
ALTER TABLE topics ADD COLUMN epoch BLOB;
-- Counts of entries: those whose records have left, those in sealed tiles, and those pruned.
-- The log's size is `records + departures`.
ALTER TABLE topics ADD COLUMN departures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE topics ADD COLUMN sealed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE topics ADD COLUMN first_index INTEGER NOT NULL DEFAULT 0;
-- The key of the last entry that is sealed.
ALTER TABLE topics ADD COLUMN sealed_through INTEGER NOT NULL DEFAULT 0;
-- The first tile's last record left no earlier than this. NULL while one is known to be held.
ALTER TABLE topics ADD COLUMN front_left_at INTEGER;
-- What the topic got by this time was evicted, and its entries are pruned.
ALTER TABLE topics ADD COLUMN forgotten_until INTEGER;
UPDATE topics SET epoch = randomblob(16) WHERE records > 0;
CREATE UNIQUE INDEX topics_by_epoch ON topics (epoch) WHERE epoch IS NOT NULL;
CREATE INDEX unlogged_topics ON topics (id) WHERE epoch IS NULL AND records + departures > 0;
CREATE INDEX unsealed_topics ON topics (id) WHERE records + departures - sealed >= 256;
CREATE INDEX prunable_topics ON topics (front_left_at) WHERE front_left_at IS NOT NULL;

-- `records_by_topic` has all other records in the order of their keys.
CREATE INDEX displaced_records ON records (topic, record) WHERE flags > 0 OR position <> record;

-- The entries of records that have left, until they are pruned.
CREATE TABLE departed (
    topic INTEGER NOT NULL,
    record INTEGER NOT NULL,
    id BLOB NOT NULL,
    left_at INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    PRIMARY KEY (topic, record)
) STRICT, WITHOUT ROWID;
CREATE INDEX departed_by_id ON departed (substr(id, 1, 6));

CREATE TABLE log_tiles (
    topic INTEGER NOT NULL,
    number INTEGER NOT NULL,
    -- The key of its last entry.
    through INTEGER NOT NULL,
    -- 256 of them, one after another.
    ids BLOB NOT NULL,
    UNIQUE (topic, number),
    UNIQUE (topic, through)
) STRICT;

-- The hash of each full tile, as the hash at `place` of the `level` above it.
CREATE TABLE log_hashes (
    topic INTEGER NOT NULL,
    level INTEGER NOT NULL,
    place INTEGER NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (topic, level, place)
) STRICT, WITHOUT ROWID;

CREATE TABLE witnessed (topic INTEGER PRIMARY KEY, checkpoint TEXT NOT NULL) STRICT;

-- What this relay has cosigned as a witness, by the SHA-256 of each log's origin.
CREATE TABLE cosigned (
    origin BLOB PRIMARY KEY,
    relay INTEGER NOT NULL,
    size INTEGER NOT NULL,
    root BLOB NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE cosigned_relays (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    logs INTEGER NOT NULL
) STRICT;

-- Times are Unix milliseconds. Fingerprints are 16 bytes and record ids 32.

CREATE TABLE store (
    -- NULL in a new file and in a backup. Opening the file gives it one.
    id BLOB,
    -- The last position ever given out.
    head INTEGER NOT NULL DEFAULT 0,
    -- The last position among the rows that have expired from `pruned`.
    forgotten_through INTEGER NOT NULL DEFAULT 0,
    topics INTEGER NOT NULL DEFAULT 0,
    records INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    pinned_records INTEGER NOT NULL DEFAULT 0,
    pinned_bytes INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO store DEFAULT VALUES;

CREATE TABLE topics (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    records INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    -- `records > 0`, kept apart so that its index is not rewritten for every record.
    occupied INTEGER NOT NULL DEFAULT 0,
    pruned_through INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX occupied_topics ON topics (key) WHERE occupied;

CREATE TABLE records (
    position INTEGER PRIMARY KEY,
    id BLOB NOT NULL,
    topic INTEGER NOT NULL,
    kind TEXT NOT NULL,
    author BLOB NOT NULL,
    delegation BLOB,
    -- JSON arrays in hexadecimal: subjects' fingerprints, and ids that were missing on arrival.
    subjects TEXT,
    awaited TEXT,
    -- `authored/at`, for as long as the record is held back.
    premature INTEGER,
    received_at INTEGER NOT NULL,
    -- Of the canonical form. The body is that form with the stamps before its last brace.
    size INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX records_by_id ON records (id);
CREATE INDEX records_by_topic ON records (topic);
CREATE INDEX records_by_kind ON records (topic, kind);
CREATE INDEX records_by_author ON records (author);
CREATE INDEX premature_records ON records (premature) WHERE premature IS NOT NULL;

CREATE TABLE subjects (
    key BLOB NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (key, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE tallies (
    topic INTEGER NOT NULL,
    kind TEXT NOT NULL,
    records INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    pinned INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (topic, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE tombstones (
    id BLOB PRIMARY KEY,
    position INTEGER NOT NULL,
    topic INTEGER NOT NULL,
    -- 1 if the operator erased the record. Those tombstones never expire.
    erased INTEGER NOT NULL,
    removed_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX expiring_tombstones ON tombstones (removed_at) WHERE NOT erased;

-- The last position that retention took from each subject and author.
CREATE TABLE pruned (
    key BLOB PRIMARY KEY,
    through INTEGER NOT NULL,
    removed_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX expiring_pruned ON pruned (removed_at);

-- What markers recommend. The operator's verdict has an empty moderator and marker.
CREATE TABLE verdicts (
    target BLOB NOT NULL,
    moderator BLOB NOT NULL,
    marker BLOB NOT NULL,
    delegation BLOB,
    hide INTEGER NOT NULL,
    decided_at INTEGER NOT NULL,
    PRIMARY KEY (target, moderator, marker)
) STRICT, WITHOUT ROWID;
CREATE INDEX verdicts_by_marker ON verdicts (marker);

-- These three copy the configuration.
CREATE TABLE moderators (key BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE revoked (key BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE pins (pattern TEXT NOT NULL, kind TEXT NOT NULL) STRICT;

CREATE VIEW pinned_kinds AS
SELECT topics.id AS topic, pins.kind FROM topics, pins
WHERE topics.key = pattern
    OR substr(topics.key, 1, length(pattern) - 1) || '*' = pattern;

CREATE TABLE outbox (
    position INTEGER PRIMARY KEY,
    topic INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'pending',
    -- What the transport's settings were, so that every attempt sends the same.
    intent TEXT NOT NULL,
    reason TEXT,
    message TEXT,
    attempts INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX pending_by_topic ON outbox (topic) WHERE state = 'pending';
CREATE INDEX blocked_by_topic ON outbox (topic) WHERE state = 'blocked';
CREATE INDEX unforwarded ON outbox (state) WHERE state <> 'forwarded';

-- The queue of topics: a row for each that has pending records, and for some that had.
CREATE TABLE outbox_lanes (
    topic INTEGER PRIMARY KEY,
    due_at INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX due_lanes ON outbox_lanes (due_at);

CREATE TABLE outbox_counts (state TEXT PRIMARY KEY, records INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO outbox_counts
VALUES ('pending', 0), ('blocked', 0), ('forwarded', 0), ('rejected-permanent', 0);

CREATE TABLE mirror_cursors (topic TEXT PRIMARY KEY, cursor TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Triggers keep whatever follows from `records`, so that no statement can forget a part.

CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
    UPDATE store SET head = NEW.position, records = records + 1, bytes = bytes + NEW.size;
    UPDATE topics SET records = records + 1, bytes = bytes + NEW.size WHERE id = NEW.topic;
    INSERT INTO tallies (topic, kind, records, bytes) VALUES (NEW.topic, NEW.kind, 1, NEW.size)
    ON CONFLICT DO UPDATE SET records = records + 1, bytes = bytes + NEW.size;
END;

CREATE TRIGGER subjects_added AFTER INSERT ON records WHEN NEW.subjects IS NOT NULL BEGIN
    INSERT INTO subjects SELECT unhex(value), NEW.position FROM json_each(NEW.subjects);
END;

CREATE TRIGGER record_moved AFTER UPDATE OF position ON records BEGIN
    UPDATE subjects SET position = NEW.position
    WHERE position = OLD.position AND key IN (SELECT unhex(value) FROM json_each(OLD.subjects));
    UPDATE outbox SET position = NEW.position WHERE position = OLD.position;
END;

CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
    UPDATE store SET records = records - 1, bytes = bytes - OLD.size;
    UPDATE topics SET records = records - 1, bytes = bytes - OLD.size WHERE id = OLD.topic;
    UPDATE tallies SET records = records - 1, bytes = bytes - OLD.size
    WHERE topic = OLD.topic AND kind = OLD.kind;
    DELETE FROM tallies WHERE topic = OLD.topic AND kind = OLD.kind AND records = 0;
    DELETE FROM subjects
    WHERE position = OLD.position AND key IN (SELECT unhex(value) FROM json_each(OLD.subjects));
    DELETE FROM outbox WHERE position = OLD.position;
    -- A trusted verdict outlives its marker: retention must not bring hidden records back.
    DELETE FROM verdicts WHERE marker = OLD.id AND moderator NOT IN moderators;
END;

CREATE TRIGGER record_buried AFTER INSERT ON tombstones BEGIN
    DELETE FROM records WHERE position = NEW.position;
    DELETE FROM verdicts WHERE target = NEW.id;
END;

CREATE TRIGGER occupancy_changed AFTER UPDATE OF records ON topics
WHEN NEW.occupied <> (NEW.records > 0) BEGIN
    UPDATE topics SET occupied = NEW.records > 0 WHERE id = NEW.id;
    UPDATE store SET topics = topics + iif(NEW.records > 0, 1, -1);
END;

CREATE TRIGGER kind_added AFTER INSERT ON tallies BEGIN
    UPDATE tallies SET pinned = 1 WHERE topic = NEW.topic AND kind = NEW.kind
    AND EXISTS (SELECT 1 FROM pinned_kinds AS p WHERE p.topic = NEW.topic AND p.kind = NEW.kind);
END;

CREATE TRIGGER pinned_changed AFTER UPDATE ON tallies WHEN OLD.pinned OR NEW.pinned BEGIN
    UPDATE store SET
        pinned_records = pinned_records + NEW.pinned * NEW.records - OLD.pinned * OLD.records,
        pinned_bytes = pinned_bytes + NEW.pinned * NEW.bytes - OLD.pinned * OLD.bytes;
END;

CREATE TRIGGER outbox_added AFTER INSERT ON outbox BEGIN
    UPDATE outbox_counts SET records = records + 1 WHERE state = NEW.state;
END;

CREATE TRIGGER lane_opened AFTER INSERT ON outbox
WHEN NEW.topic NOT IN (SELECT topic FROM outbox_lanes) BEGIN
    INSERT INTO outbox_lanes (topic, due_at)
    SELECT topic, received_at FROM records WHERE position = NEW.position;
END;

CREATE TRIGGER outbox_requeued AFTER UPDATE OF state ON outbox
WHEN NEW.state = 'pending' AND OLD.state <> 'pending' BEGIN
    REPLACE INTO outbox_lanes (topic, due_at) VALUES (NEW.topic, 0);
END;

CREATE TRIGGER outbox_settled AFTER UPDATE OF state ON outbox BEGIN
    UPDATE outbox_counts SET records = records - 1 WHERE state = OLD.state;
    UPDATE outbox_counts SET records = records + 1 WHERE state = NEW.state;
END;

CREATE TRIGGER outbox_removed AFTER DELETE ON outbox BEGIN
    UPDATE outbox_counts SET records = records - 1 WHERE state = OLD.state;
END;

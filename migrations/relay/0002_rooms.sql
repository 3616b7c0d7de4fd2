-- Replication through Matrix. Times are milliseconds since 1970.

CREATE TABLE matrix_account (
    only       INTEGER PRIMARY KEY CHECK (only = 1),
    user_id    TEXT NOT NULL,
    sync_token TEXT
) STRICT;

-- A topic's room under one domain.
CREATE TABLE rooms (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    topic      TEXT NOT NULL,
    domain     TEXT NOT NULL,
    room_id    TEXT,
    joined     INTEGER NOT NULL DEFAULT 0,
    -- Why the topic matters here, and whether that still counts under today's configuration.
    listed     INTEGER NOT NULL DEFAULT 0,
    written    INTEGER NOT NULL DEFAULT 0,
    read_at    INTEGER,
    followed   INTEGER NOT NULL DEFAULT 1,
    revision   INTEGER NOT NULL DEFAULT 1,
    blocked    TEXT,
    trouble    TEXT,
    -- When to look for the room or, once it is joined, to read its history.
    due_at     INTEGER,
    failures   INTEGER NOT NULL DEFAULT 0,
    fruitless  INTEGER NOT NULL DEFAULT 0,
    gap_since  INTEGER,
    -- The operator gave up a stretch of history that was never read.
    unread     INTEGER NOT NULL DEFAULT 0,
    hold       TEXT CHECK (hold IN ('waiting', 'over-ceiling', 'implausible')),
    hold_until INTEGER,
    hold_delay TEXT,
    pruned     INTEGER NOT NULL DEFAULT 0,
    UNIQUE (topic, domain)
) STRICT;
CREATE INDEX rooms_by_id ON rooms (room_id);
CREATE INDEX rooms_due ON rooms (joined, due_at) WHERE followed AND due_at IS NOT NULL;
CREATE INDEX rooms_held ON rooms (hold_until) WHERE hold IS NOT NULL;
CREATE INDEX rooms_only_read ON rooms (read_at) WHERE followed AND NOT listed AND NOT written;

CREATE TABLE room_events_seen (
    room     INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    PRIMARY KEY (room, event_id)
) STRICT, WITHOUT ROWID;

-- Events that a seen one, of depth `named_at`, has as predecessors.
CREATE TABLE room_events_missing (
    room     INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    named_at INTEGER NOT NULL,
    accepted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (room, event_id)
) STRICT, WITHOUT ROWID;

-- Ids are never reused, so a page that was in flight cannot revive a walk that was replaced.
CREATE TABLE room_walks (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    room       INTEGER NOT NULL,
    kind       TEXT NOT NULL CHECK (kind IN ('span', 'whole', 'search')),
    from_token TEXT,
    to_token   TEXT,
    depth      INTEGER,
    pages      INTEGER NOT NULL DEFAULT 0,
    landmark   TEXT,
    exhausted  INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX room_walks_by_room ON room_walks (room);

CREATE VIEW followed_rooms AS
SELECT *,
    CASE
        WHEN hold IN ('over-ceiling', 'implausible') THEN 'held'
        WHEN blocked IS NOT NULL THEN 'blocked'
        WHEN NOT joined THEN 'seeking'
        WHEN gap_since IS NOT NULL THEN iif(due_at IS NULL, 'stalled', 'recovering')
        WHEN unread OR EXISTS (SELECT 1 FROM room_events_missing WHERE room = number)
            THEN 'incomplete'
        ELSE 'complete'
    END AS state
FROM rooms WHERE followed;

-- Every event of an Agora type, with what admission made of it.
CREATE TABLE room_carriers (
    sequence    INTEGER PRIMARY KEY AUTOINCREMENT,
    room        INTEGER NOT NULL,
    room_id     TEXT NOT NULL,
    event_id    TEXT NOT NULL,
    sender      TEXT NOT NULL,
    version     TEXT NOT NULL,
    relay_id    TEXT,
    hops        INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    decision    TEXT NOT NULL CHECK (decision IN ('accepted', 'rejected', 'deferred')),
    record_id   BLOB,
    alternate   INTEGER NOT NULL DEFAULT 0,
    code        TEXT,
    message     TEXT,
    -- Last, so that reading the other columns passes no overflow page. In an accepted carrier,
    -- NULL stands for the record's own bytes.
    envelope    BLOB,
    UNIQUE (room, event_id)
) STRICT;
CREATE INDEX room_carriers_by_room ON room_carriers (room);
CREATE INDEX room_carriers_by_record ON room_carriers (record_id) WHERE record_id IS NOT NULL;
CREATE INDEX room_carriers_refused ON room_carriers (decision) WHERE decision <> 'accepted';

CREATE VIEW refused_carriers AS
SELECT sequence, decision FROM room_carriers WHERE decision <> 'accepted';

CREATE VIEW author_bytes AS
SELECT id, CAST(substr(body, 1, size - 1) || '}' AS BLOB) AS bytes FROM records;

CREATE TRIGGER sources_removed AFTER DELETE ON records
WHEN EXISTS (SELECT 1 FROM room_carriers WHERE record_id = OLD.id) BEGIN
    UPDATE rooms
    SET pruned = pruned + (SELECT count(*) FROM room_carriers WHERE record_id = OLD.id AND +room = number)
    WHERE number IN (SELECT room FROM room_carriers WHERE record_id = OLD.id);
    DELETE FROM room_carriers WHERE record_id = OLD.id;
END;

CREATE TABLE room_audit (
    sequence INTEGER PRIMARY KEY,
    entry    TEXT NOT NULL
) STRICT;

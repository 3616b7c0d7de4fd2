-- What transports remember, as keys and values that mean nothing to the store.
CREATE TABLE transport_state (
    note INTEGER PRIMARY KEY,
    space TEXT NOT NULL,
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    -- The id of the record that the note leaves with.
    record BLOB,
    UNIQUE (space, key)
) STRICT;
CREATE INDEX notes_by_record ON transport_state (record) WHERE record IS NOT NULL;

-- These may hold a record's text, so each is padded to have a page to itself, as `bodies` are.
CREATE TABLE attachments (
    note INTEGER PRIMARY KEY,
    attachment BLOB NOT NULL,
    spill INTEGER AS ((length(attachment) + 924) % 1020),
    padding BLOB AS (zeroblob(iif(spill BETWEEN 430 AND 880, 0, (1450 - spill) % 1020))) STORED
) STRICT;

-- The rest converts the tables that came before. agora-matrix/src/rooms/layout.rs gives the form.

INSERT INTO transport_state (space, key, value)
SELECT 'matrix', CAST('summary' AS BLOB), CAST(json_object(
    'user_id', (SELECT user_id FROM matrix_account),
    'sync_token', (SELECT sync_token FROM matrix_account),
    'last_room', ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'rooms'), 0),
    'last_carrier', ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'room_carriers'), 0),
    'last_audit', ifnull((SELECT max(sequence) FROM room_audit), 0),
    'rejected', (SELECT count(*) FROM refused_carriers WHERE decision = 'rejected'),
    'deferred', (SELECT count(*) FROM refused_carriers WHERE decision = 'deferred')
) AS BLOB)
WHERE EXISTS (SELECT 1 FROM matrix_account)
    OR EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'rooms');

INSERT INTO transport_state (space, key, value)
SELECT 'matrix.rooms', unhex(printf('%016x', number)), CAST(json_object(
    'number', number, 'topic', topic, 'domain', domain, 'room_id', room_id,
    'joined', json(iif(joined, 'true', 'false')),
    'listed', json(iif(listed, 'true', 'false')),
    'written', json(iif(written, 'true', 'false')),
    'followed', json(iif(followed, 'true', 'false')),
    'unread', json(iif(unread, 'true', 'false')),
    'read_at', read_at, 'due_at', due_at, 'gap_since', gap_since,
    'revision', revision, 'blocked', blocked, 'trouble', trouble,
    'failures', failures, 'fruitless', fruitless,
    'hold', json(iif(hold IS NULL, NULL, json_object(
        'kind', hold,
        'not_before', strftime('%Y-%m-%dT%H:%M:%fZ', hold_until / 1000.0, 'unixepoch'),
        'delay_ms', hold_delay))),
    'missing', json((
        SELECT json_group_object(event_id, json_object(
            'named_at', named_at, 'accepted', json(iif(accepted, 'true', 'false'))))
        FROM room_events_missing WHERE room = number)),
    'walks', json((
        SELECT json_group_array(json_object(
            'id', id, 'kind', kind, 'from', from_token, 'to', to_token, 'depth', depth,
            'pages', pages, 'landmark', landmark,
            'exhausted', json(iif(exhausted, 'true', 'false'))) ORDER BY id)
        FROM room_walks WHERE room = number)),
    'last_walk', ifnull((SELECT max(id) FROM room_walks WHERE room = number), 0),
    'seen', json_array(0, 0),
    'carriers', pruned + (SELECT count(*) FROM room_carriers WHERE room = number)
) AS BLOB)
FROM rooms;

INSERT INTO transport_state (space, key, value)
SELECT 'matrix.seen', unhex(printf('%016x00', room) || hex(event_id)), x'' FROM room_events_seen;

INSERT INTO transport_state (space, key, value, record)
SELECT 'matrix.carriers', unhex(printf('%016x%016x', room, sequence)), CAST(json_object(
    'sequence', sequence, 'room', room, 'room_id', room_id, 'received_at', received_at,
    'alternate', json(iif(alternate, 'true', 'false')),
    'event', json_object(
        'id', event_id, 'sender', sender, 'version', version, 'relay_id', relay_id, 'hops', hops),
    'refused', json(iif(decision = 'accepted', NULL, json_object(
        'deferred', json(iif(decision = 'deferred', 'true', 'false')),
        'reason', json_object('code', code, 'message', message))))
) AS BLOB), record_id
FROM room_carriers;

INSERT INTO attachments
SELECT note, envelope FROM room_carriers CROSS JOIN transport_state
    ON space = 'matrix.carriers' AND key = unhex(printf('%016x%016x', room, sequence))
WHERE envelope IS NOT NULL;

INSERT INTO transport_state (space, key, value, record)
SELECT 'matrix.events', unhex(printf('%016x', room) || hex(event_id)), CAST(json_object(
    'sequence', sequence,
    'standing', CASE
        WHEN decision <> 'accepted' THEN decision
        WHEN (room, event_id) IN room_events_seen THEN 'traced'
        ELSE 'accepted'
    END
) AS BLOB), record_id
FROM room_carriers;

INSERT INTO transport_state (space, key, value)
SELECT 'matrix.' || decision, unhex(printf('%016x', sequence)),
    CAST(json_object('sequence', sequence, 'room', room, 'event_id', event_id) AS BLOB)
FROM room_carriers WHERE decision <> 'accepted';

INSERT INTO transport_state (space, key, value)
SELECT 'matrix.audit', unhex(printf('%016x', 9223372036854775807 - sequence)), CAST(entry AS BLOB)
FROM room_audit;

DROP TRIGGER sources_removed;
DROP VIEW author_bytes;
DROP VIEW followed_rooms;
DROP VIEW refused_carriers;
DROP TABLE matrix_account;
-- A mirror finds what it lacks by comparing, and needs no cursors.
DROP TABLE mirror_cursors;
DROP TABLE room_audit;
DROP TABLE room_carriers;
DROP TABLE room_events_missing;
DROP TABLE room_events_seen;
DROP TABLE room_walks;
DROP TABLE rooms;

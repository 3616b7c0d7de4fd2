-- Rooms in every state, in the tables of migrations 1 to 3. There is one record, in topic 1.
INSERT INTO mirror_cursors VALUES ('wetter/köln', 'cursor');
INSERT INTO matrix_account VALUES (1, '@relay:stand-in.test', '77');

INSERT INTO rooms (number, topic, domain, room_id, joined, written)
SELECT key + 1, value, 'stand-in.test', '!' || value, 1, 1 FROM json_each(
    '["complete", "seeking", "blocked", "held", "recovering", "stalled", "incomplete", "unread",
      "aside", "dropped"]');
UPDATE rooms SET revision = 7, pruned = 3 WHERE topic = 'complete';
UPDATE rooms SET room_id = NULL, joined = 0, due_at = 1700000000001, failures = 2, trouble = 'no "room"'
WHERE topic = 'seeking';
UPDATE rooms SET joined = 0, blocked = 'matrix-room-encrypted', due_at = 1700000000002
WHERE topic = 'blocked';
UPDATE rooms SET hold = 'over-ceiling', hold_until = 1700000000003, hold_delay = '400000',
    gap_since = 1700000000004, due_at = 1700000000005
WHERE topic = 'held';
UPDATE rooms SET gap_since = 1700000000006, due_at = 1700000000007 WHERE topic = 'recovering';
UPDATE rooms SET gap_since = 1700000000008, fruitless = 24 WHERE topic = 'stalled';
UPDATE rooms SET unread = 1 WHERE topic = 'unread';
UPDATE rooms SET written = 0, followed = 0, joined = 0, read_at = 1700000000009 WHERE topic = 'aside';
DELETE FROM rooms WHERE topic = 'dropped';

INSERT INTO room_events_seen VALUES (1, '$own'), (1, '$member');
INSERT INTO room_events_missing VALUES (6, '$a', 4, 0), (6, '$b', 9, 0), (7, '$c', 2, 1);
INSERT INTO room_walks VALUES
    (11, 5, 'whole', NULL, NULL, NULL, 0, NULL, 0), (12, 5, 'span', 'f', 't', 40, 3, 'l', 0),
    (13, 6, 'search', 'g', NULL, 1, 9, 'm', 1);

INSERT INTO room_carriers
SELECT column1, 1, '!complete', column2, '@other:elsewhere.test', column3, 'elsewhere.test', 1,
    1700000000010, column4, iif(column4 = 'accepted', id, NULL), column5, column6, column7,
    CAST(substr(body, 1, size - 1) || column8 AS BLOB)
FROM records, (VALUES
    (1, '$own', 'v2', 'accepted', 0, NULL, NULL, NULL),
    (2, '$spaced', 'v2', 'accepted', 1, NULL, NULL, '} '),
    (3, '$legacy', 'v1', 'accepted', 0, NULL, NULL, NULL),
    (4, '$cut', 'v2', 'rejected', 0, 'malformed_json', 'cut short', ''),
    (300, '$waiting', 'v2', 'deferred', 0, 'overloaded', 'not now', '}'));

INSERT INTO room_audit
SELECT value, json_object('at', '2023-11-14T22:13:20Z', 'actor', 'actor ' || value, 'action', 'retry',
    'reason', NULL, 'before', json_object('room', 1, 'revision', value, 'topic/key', 'complete',
        'alias', '#a', 'state', 'complete', 'missing_events', 0, 'accepted_missing_events', 0,
        'pending_publications', 0, 'blocked_publications', 0))
FROM json_each('[255, 256]');

-- The core's write plan decides, so no trigger is left. Times are Unix milliseconds.

DROP TRIGGER record_added;
DROP TRIGGER subjects_added;
DROP TRIGGER record_moved;
DROP TRIGGER record_removed;
DROP TRIGGER record_buried;
DROP TRIGGER occupancy_changed;
DROP TRIGGER kind_added;
DROP TRIGGER pinned_changed;
DROP TRIGGER outbox_added;
DROP TRIGGER lane_opened;
DROP TRIGGER outbox_requeued;
DROP TRIGGER outbox_settled;
DROP TRIGGER outbox_removed;
DROP VIEW pinned_kinds;
DROP INDEX records_by_id;
DROP INDEX records_by_topic;
DROP INDEX records_by_kind;
DROP INDEX records_by_author;
DROP INDEX premature_records;
DROP INDEX occupied_topics;
DROP INDEX unforwarded;
DROP TABLE outbox_lanes;
DROP TABLE subjects;
ALTER TABLE records RENAME TO old_records;
ALTER TABLE outbox RENAME TO old_outbox;

-- What never changes of a record. `record` is its key: the position that it first had.
--
-- When SQLite rearranges a page it can leave stray copies of that page's rows behind, which even
-- `secure_delete` does not reach. It never does so to a page with one row. So a row is padded
-- until its part in the table's own page, 103 + `spill` bytes, takes over half of that page's
-- 1024. A common record needs no padding.
CREATE TABLE bodies (
    record INTEGER PRIMARY KEY,
    id BLOB NOT NULL,
    -- A JSON array in hexadecimal: the ids that it points to and that were missing on arrival.
    awaited TEXT,
    -- The canonical form, with the stamps before its last brace.
    body BLOB NOT NULL,
    -- A narrow key keeps the index small, and with it what a checkpoint writes.
    prefix BLOB AS (substr(id, 1, 6)),
    spill INTEGER AS ((length(body) + ifnull(length(awaited), 0) + 958) % 1020),
    padding BLOB AS (zeroblob(iif(spill BETWEEN 430 AND 880, 0, (1450 - spill) % 1020))) STORED
) STRICT;
INSERT INTO bodies SELECT position, id, awaited, body FROM old_records;
CREATE INDEX bodies_by_id ON bodies (prefix);

CREATE TABLE records (
    record INTEGER PRIMARY KEY,
    position INTEGER NOT NULL,
    -- Where a stream goes on for a reader who names this record.
    resume INTEGER NOT NULL,
    topic INTEGER NOT NULL,
    -- 1 premature, 2 hidden, 4 revoked. A record with none is shown.
    flags INTEGER NOT NULL,
    -- Of the canonical form.
    size INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    -- `authored/at`, for as long as it is premature.
    due INTEGER,
    kind TEXT NOT NULL,
    author BLOB NOT NULL,
    delegation BLOB,
    -- These two hold fingerprints, one after another.
    subjects BLOB,
    -- From here on, an upgrade fills the columns from the bodies once the migrations have run.
    tags BLOB,
    authored INTEGER NOT NULL,
    parent BLOB,
    supersedes BLOB,
    -- Ids, one after another.
    withdraws BLOB
) STRICT;
INSERT INTO records
SELECT position, position, position, topic,
    (premature IS NOT NULL)
    + 2 * iif(id IN (SELECT target FROM verdicts), coalesce(
        (SELECT hide FROM verdicts WHERE target = r.id AND moderator = x''),
        (SELECT hide FROM verdicts AS v
         WHERE target = r.id AND moderator IN moderators AND moderator NOT IN revoked
             AND (v.delegation IS NULL OR v.delegation NOT IN revoked)
         ORDER BY decided_at DESC, hide DESC LIMIT 1),
        0), 0)
    + 4 * (author IN revoked OR ifnull(delegation IN revoked, 0)),
    size, received_at, premature, kind, author, delegation, unhex(subjects, '[]",'),
    NULL, received_at, NULL, NULL, NULL
FROM old_records AS r;
CREATE INDEX records_by_topic ON records (topic, flags, position);
CREATE INDEX records_by_kind ON records (topic, kind, flags, position);
CREATE INDEX records_by_author ON records (author, flags, position);
CREATE INDEX records_by_delegation ON records (delegation, position) WHERE delegation IS NOT NULL;
CREATE INDEX records_by_parent ON records (parent, topic, flags, position) WHERE parent IS NOT NULL;
CREATE INDEX superseding_records ON records (supersedes, topic, author) WHERE supersedes IS NOT NULL;
CREATE INDEX withdrawing_records ON records (record) WHERE withdraws IS NOT NULL;
CREATE INDEX moved_records ON records (position) WHERE position <> record;
CREATE INDEX flagged_records ON records (record) WHERE flags > 0;
CREATE INDEX premature_records ON records (due) WHERE due IS NOT NULL;

-- The index of subjects and tags.
CREATE TABLE marks (
    mark BLOB NOT NULL,
    flags INTEGER NOT NULL,
    position INTEGER NOT NULL,
    record INTEGER NOT NULL,
    PRIMARY KEY (mark, flags, position)
) STRICT, WITHOUT ROWID;
INSERT INTO marks
SELECT unhex(named.value), r.flags, r.position, r.record
FROM old_records AS old CROSS JOIN json_each(old.subjects) AS named
CROSS JOIN records AS r ON r.record = old.position ORDER BY 1, 2, 3;
DROP TABLE old_records;

-- Every record, flagged or not, in the order of `authored/at`.
CREATE TABLE timeline (
    topic INTEGER NOT NULL,
    authored INTEGER NOT NULL,
    id BLOB NOT NULL,
    record INTEGER NOT NULL,
    PRIMARY KEY (topic, authored, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX whole_timeline ON timeline (authored, id);

-- Records that are revisions of each other share a `line`. Most records have no row.
CREATE TABLE revisions (
    record INTEGER PRIMARY KEY,
    line INTEGER NOT NULL,
    -- The record that it supersedes, with effect.
    older INTEGER,
    -- 1 if nothing supersedes it.
    is_leaf INTEGER NOT NULL,
    authored INTEGER NOT NULL,
    id BLOB NOT NULL
) STRICT;
CREATE INDEX revisions_by_line ON revisions (line, is_leaf, authored, id);
CREATE INDEX revisions_by_older ON revisions (older);

-- What is taken back when it arrives, if `withdrawer` stands for its topic and its signers.
CREATE TABLE withdrawals (
    target BLOB NOT NULL,
    withdrawer BLOB NOT NULL,
    withdrawal BLOB NOT NULL,
    -- When the withdrawal itself went.
    ended_at INTEGER,
    PRIMARY KEY (target, withdrawer, withdrawal)
) STRICT, WITHOUT ROWID;
CREATE INDEX withdrawals_by_id ON withdrawals (withdrawal);
CREATE INDEX ended_withdrawals ON withdrawals (ended_at) WHERE ended_at IS NOT NULL;

-- Each record's terms in hexadecimal, under its key.
CREATE VIRTUAL TABLE words USING fts5(terms, content = '', columnsize = 0, tokenize = 'ascii');
-- How terms are made, and for which topics `words` has them all. NULL for none.
ALTER TABLE store ADD COLUMN searching TEXT;

-- A tombstone's `erased` is now 2 if the author withdrew the record.
ALTER TABLE tombstones RENAME COLUMN position TO resume;
CREATE INDEX withdrawn_tombstones ON tombstones (removed_at) WHERE erased = 2;
ALTER TABLE tallies DROP COLUMN pinned;

ALTER TABLE topics DROP COLUMN occupied;
ALTER TABLE topics ADD COLUMN shown INTEGER NOT NULL DEFAULT 0;
ALTER TABLE topics ADD COLUMN shown_bytes INTEGER NOT NULL DEFAULT 0;
-- 0 empty, 1 only flagged records, 2 some shown. It is kept apart from the counts, so that its
-- index is not rewritten for every record.
ALTER TABLE topics ADD COLUMN listing INTEGER NOT NULL DEFAULT 0;
-- The head when the row was made: a topic of this name may have been forgotten before.
ALTER TABLE topics ADD COLUMN born INTEGER NOT NULL DEFAULT 0;
ALTER TABLE topics ADD COLUMN emptied_at INTEGER;
-- How many tombstones of erasures and withdrawals name the topic. They keep its row.
ALTER TABLE topics ADD COLUMN erasures INTEGER NOT NULL DEFAULT 0;
UPDATE topics SET (shown, shown_bytes) =
    (SELECT count(*), ifnull(sum(size), 0) FROM records WHERE topic = topics.id AND flags = 0);
UPDATE topics SET listing = (records > 0) + (shown > 0),
    emptied_at = iif(records > 0, NULL, (SELECT ifnull(max(removed_at), 0) FROM tombstones));
UPDATE topics SET erasures = counted
FROM (SELECT topic, count(*) AS counted FROM tombstones WHERE erased GROUP BY topic) WHERE id = topic;
CREATE INDEX pruned_topics ON topics (pruned_through);
CREATE INDEX listed_topics ON topics (listing, key);
CREATE INDEX mislisted_topics ON topics (id) WHERE listing <> (records > 0) + (shown > 0);
CREATE INDEX emptied_topics ON topics (emptied_at) WHERE emptied_at IS NOT NULL AND NOT erasures;

-- Why a topic needs a token whatever the rules: 1 it had a rule, 2 by request, 4 it was pulled.
CREATE TABLE protected (topic TEXT PRIMARY KEY, reasons INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The last position that retention took from the scopes that were since forgotten, by the first
-- two bytes of their fingerprints. The empty one stands for every subject and author.
CREATE TABLE forgotten (bucket BLOB PRIMARY KEY, through INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX forgotten_by_position ON forgotten (through);
INSERT INTO forgotten SELECT x'', forgotten_through FROM store;
ALTER TABLE store DROP COLUMN forgotten_through;
-- 1 from an erasure until the log has been emptied of the record's bytes.
ALTER TABLE store ADD COLUMN unscrubbed INTEGER NOT NULL DEFAULT 0;

-- Each start that gave out positions, from `first` on. Those before are `store.id`'s.
CREATE TABLE runs (first INTEGER PRIMARY KEY, id BLOB NOT NULL) STRICT;
CREATE TABLE restorations (head INTEGER NOT NULL, at INTEGER NOT NULL) STRICT;

-- Authors and delegations whose records and verdicts may not yet follow `moderators` and `revoked`.
CREATE TABLE unsettled (key BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE INDEX verdicts_by_moderator ON verdicts (moderator);
CREATE INDEX verdicts_by_delegation ON verdicts (delegation) WHERE delegation IS NOT NULL;

-- What `store.pinned_records` and `store.pinned_bytes` must come to.
CREATE VIEW pinned AS
SELECT ifnull(sum(records), 0) AS records, ifnull(sum(bytes), 0) AS bytes FROM tallies
WHERE (topic, kind) IN (
    SELECT id, kind FROM pins CROSS JOIN topics ON key >= rtrim(pattern, '*')
        AND key < rtrim(pattern, '*') || iif(pattern GLOB '*[*]', x'ff', x'01'));

CREATE TABLE outbox (
    record INTEGER NOT NULL,
    destination TEXT NOT NULL,
    topic INTEGER NOT NULL,
    state TEXT NOT NULL,
    -- What the transport's settings were, so that every attempt sends the same.
    intent TEXT NOT NULL,
    reason TEXT,
    message TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (record, destination)
) STRICT, WITHOUT ROWID;
INSERT INTO outbox
SELECT record, 'upstream', o.topic, iif(flags > 1 AND state <> 'forwarded', 'withheld', state),
    intent, reason, message, attempts
FROM old_outbox AS o CROSS JOIN records ON record = o.position;
DROP TABLE old_outbox;
CREATE INDEX unforwarded ON outbox (state) WHERE state <> 'forwarded';
CREATE INDEX unforwarded_by_topic ON outbox (destination, state, topic) WHERE state <> 'forwarded';
INSERT INTO outbox_counts VALUES ('withheld', 0);
UPDATE outbox_counts SET records = (SELECT count(*) FROM outbox WHERE state = outbox_counts.state);

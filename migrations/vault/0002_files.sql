-- Every entry that is deleted, also once it is purged, so that a restore does not bring it back.
CREATE TABLE deletions (handle INTEGER PRIMARY KEY) STRICT;
INSERT INTO deletions SELECT handle FROM entries WHERE deleted_at IS NOT NULL;

CREATE TRIGGER deletion_noted AFTER UPDATE OF deleted_at ON entries
WHEN OLD.deleted_at IS NULL AND NEW.deleted_at IS NOT NULL BEGIN
    INSERT OR IGNORE INTO deletions VALUES (OLD.handle);
END;

CREATE TRIGGER entry_undeleted AFTER UPDATE OF deleted_at ON entries
WHEN OLD.deleted_at IS NOT NULL AND NEW.deleted_at IS NULL BEGIN
    DELETE FROM deletions WHERE handle = OLD.handle;
    UPDATE subjects SET entries = entries + 1, bytes = bytes + OLD.size WHERE subject = OLD.subject;
    UPDATE totals SET entries = entries + 1, bytes = bytes + OLD.size;
END;

-- A large file is a bundle: a head, which has the number of its `parts`, and each `part`.
ALTER TABLE entries ADD COLUMN bundle TEXT;
ALTER TABLE entries ADD COLUMN parts INTEGER;
ALTER TABLE entries ADD COLUMN part INTEGER;
CREATE INDEX by_bundle ON entries (subject, bundle, deleted_at, part) WHERE bundle IS NOT NULL;

-- A head sorts before its parts and so is purged first: a head that is still here has them all.
DROP INDEX deleted_by_subject;
DROP INDEX deleted_by_time;
CREATE INDEX deleted_by_subject ON entries (subject, deleted_at, part) WHERE deleted_at IS NOT NULL;
CREATE INDEX deleted_by_time ON entries (deleted_at, part) WHERE deleted_at IS NOT NULL;
CREATE INDEX deleted_by_artifact ON entries (subject, artifact, deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX deleted_by_handle ON entries (subject) WHERE deleted_at IS NOT NULL AND part IS NULL;

-- Bundles that have parts and no head yet.
CREATE TABLE uploads (
    subject TEXT NOT NULL,
    bundle TEXT NOT NULL,
    touched_at INTEGER NOT NULL,
    PRIMARY KEY (subject, bundle)
) STRICT, WITHOUT ROWID;
CREATE INDEX uploads_by_time ON uploads (touched_at);

-- SQLite can leave stray copies of the start of a row when it rearranges a page. The rest lies on
-- overflow pages, which `secure_delete` wipes. So each row starts with a page of zeros.
DROP TRIGGER entry_purged;
ALTER TABLE bodies RENAME TO unpadded;
CREATE TABLE bodies (
    handle INTEGER PRIMARY KEY,
    padding BLOB NOT NULL DEFAULT (zeroblob(2048)),
    -- What a list shows of a file, before the body so that a list need not read that.
    outline TEXT,
    body BLOB NOT NULL
) STRICT;
INSERT INTO bodies (handle, body) SELECT handle, body FROM unpadded;
DROP TABLE unpadded;

-- Only entries that are marked as deleted are ever purged.
CREATE TRIGGER entry_purged AFTER DELETE ON entries BEGIN
    DELETE FROM bodies WHERE handle = OLD.handle;
    UPDATE subjects SET kept_entries = kept_entries - 1, kept_bytes = kept_bytes - OLD.size
    WHERE subject = OLD.subject;
    DELETE FROM subjects WHERE subject = OLD.subject AND kept_entries = 0;
END;

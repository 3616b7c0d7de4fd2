-- Times are Unix milliseconds. Digests are 32 bytes.

CREATE TABLE entries (
    -- Random, since public cursors show it.
    handle INTEGER PRIMARY KEY,
    subject TEXT NOT NULL,
    artifact TEXT NOT NULL,
    kind TEXT NOT NULL,
    entry_id TEXT NOT NULL,
    ciphertext_digest BLOB NOT NULL,
    -- These two are of the body.
    digest BLOB NOT NULL,
    size INTEGER NOT NULL,
    stored_at INTEGER NOT NULL,
    deleted_at INTEGER
) STRICT;
CREATE UNIQUE INDEX live_by_subject ON entries (subject, artifact) WHERE deleted_at IS NULL;
CREATE INDEX live_by_artifact ON entries (artifact) WHERE deleted_at IS NULL;
CREATE INDEX deleted_by_subject ON entries (subject, deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX deleted_by_time ON entries (deleted_at) WHERE deleted_at IS NOT NULL;

-- Canonical forms. They lie apart, so that marking an entry as deleted does not rewrite megabytes.
CREATE TABLE bodies (handle INTEGER PRIMARY KEY, body BLOB NOT NULL) STRICT;

-- `entries` and `bytes` leave deleted entries out; `kept_entries` and `kept_bytes` count them too.
CREATE TABLE subjects (
    subject TEXT PRIMARY KEY,
    entries INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    kept_entries INTEGER NOT NULL DEFAULT 0,
    kept_bytes INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE totals (entries INTEGER NOT NULL, bytes INTEGER NOT NULL) STRICT;
INSERT INTO totals VALUES (0, 0);

CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT OR IGNORE INTO subjects (subject) VALUES (NEW.subject);
    UPDATE subjects SET entries = entries + 1, bytes = bytes + NEW.size,
        kept_entries = kept_entries + 1, kept_bytes = kept_bytes + NEW.size
    WHERE subject = NEW.subject;
    UPDATE totals SET entries = entries + 1, bytes = bytes + NEW.size;
END;

CREATE TRIGGER entry_deleted AFTER UPDATE OF deleted_at ON entries
WHEN OLD.deleted_at IS NULL AND NEW.deleted_at IS NOT NULL BEGIN
    UPDATE subjects SET entries = entries - 1, bytes = bytes - OLD.size WHERE subject = OLD.subject;
    UPDATE totals SET entries = entries - 1, bytes = bytes - OLD.size;
END;

-- Only entries that are marked as deleted are ever purged.
CREATE TRIGGER entry_purged AFTER DELETE ON entries BEGIN
    DELETE FROM bodies WHERE handle = OLD.handle;
    UPDATE subjects SET kept_entries = kept_entries - 1, kept_bytes = kept_bytes - OLD.size
    WHERE subject = OLD.subject;
    DELETE FROM subjects WHERE subject = OLD.subject AND kept_entries = 0;
END;

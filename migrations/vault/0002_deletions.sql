-- Every entry that was deleted, also once it is purged, so that a restore does not bring it back.
CREATE TABLE deletions (handle INTEGER PRIMARY KEY) STRICT;
INSERT INTO deletions SELECT handle FROM entries WHERE deleted_at IS NOT NULL;

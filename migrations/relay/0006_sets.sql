-- Each topic's set, for comparing relays. agora-store/src/sets describes it, and fills it at an upgrade.

-- What commits have changed since the two tables below were last brought up to date: items, each
-- followed by 1 if it came or 0 if it went.
CREATE TABLE set_news (topic INTEGER NOT NULL, changes BLOB NOT NULL) STRICT;

-- An item is `authored/at` in seconds, as 8 bytes, and then the id.
CREATE TABLE set_items (
    topic INTEGER NOT NULL,
    item BLOB NOT NULL,
    PRIMARY KEY (topic, item)
) STRICT, WITHOUT ROWID;

-- The count and the sum of the ids from `lower` up to the next span of the same level.
CREATE TABLE set_spans (
    topic INTEGER NOT NULL,
    level INTEGER NOT NULL,
    lower BLOB NOT NULL,
    sum BLOB NOT NULL,
    PRIMARY KEY (topic, level, lower)
) STRICT, WITHOUT ROWID;

-- The key that signs the cards lives beside them, so that one backup holds both.
CREATE TABLE signer (
    singleton   INTEGER PRIMARY KEY CHECK (singleton = 1),
    private_key TEXT NOT NULL -- PKCS#8 PEM
) STRICT;

-- Rows are never changed or removed.
CREATE TABLE agents (
    agent_id     TEXT NOT NULL UNIQUE,
    name         TEXT NOT NULL UNIQUE,
    key_id       TEXT NOT NULL UNIQUE,
    operation_id TEXT NOT NULL,
    card         TEXT NOT NULL -- the exact text that is served
) STRICT;

-- The nonces of registration signatures that may still be valid.
CREATE TABLE nonces (
    nonce   BLOB PRIMARY KEY,
    expires INTEGER NOT NULL -- the last Unix second of validity
) STRICT, WITHOUT ROWID;

CREATE INDEX nonces_by_expiry ON nonces (expires);

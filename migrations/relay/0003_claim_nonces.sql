-- Nonces of scoped claims. A row commits with its record, and outlives it.
CREATE TABLE claim_nonces (
    -- The fingerprint of the nym and the nonce.
    key BLOB PRIMARY KEY,
    record BLOB NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX expiring_claim_nonces ON claim_nonces (expires_at);

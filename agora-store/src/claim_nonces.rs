//! Taking each scoped claim once, inside the transaction that adds its record.

use std::collections::HashMap;

use agora_core::{Admitted, Fingerprint, RecordId, Refusal};
use jiff::Timestamp;

use crate::columns::{self, hex_list_or_null};
use crate::error::bad_value;
use crate::writer::Session;

/// The nonces that a group of records would spend.
#[derive(Default)]
pub(crate) struct Nonces {
    spenders: HashMap<Fingerprint, RecordId>,
    unsaved: Vec<(Fingerprint, RecordId, Timestamp)>,
}

impl Nonces {
    /// Costs no statement if none of `records` has a claim.
    pub(crate) async fn look_up(session: &mut Session, records: &[Admitted]) -> sqlx::Result<Self> {
        let claims = records.iter().filter_map(|record| record.claim.as_ref());
        let mut nonces = Self::default();
        let Some(keys) = hex_list_or_null(claims.map(|claim| claim.key.0)) else {
            return Ok(nonces);
        };
        let spent: Vec<(Vec<u8>, Vec<u8>)> = sqlx::query_as(
            "SELECT key, record FROM claim_nonces
             WHERE key IN (SELECT unhex(value) FROM json_each(?))",
        )
        .bind(keys)
        .fetch_all(&mut session.connection)
        .await?;
        for (key, record) in spent {
            let key = key.try_into().map_err(|_| bad_value("claim_nonces.key"))?;
            nonces.spenders.insert(Fingerprint(key), columns::record_id(&record)?);
        }
        Ok(nonces)
    }

    /// Whether the claim of a record that is not stored yet lets it in.
    pub(crate) fn check(&self, record: &Admitted) -> Result<(), Refusal> {
        let Some(claim) = &record.claim else { return Ok(()) };
        claim.if_new.clone().map_or(Ok(()), Err)?;
        match self.spenders.get(&claim.key) {
            Some(spender) if *spender != record.entry.id => Err(claim.replayed()),
            _ => Ok(()),
        }
    }

    /// Call it once nothing else can refuse the record.
    pub(crate) fn spend(&mut self, record: &Admitted) {
        if let Some(claim) = &record.claim {
            self.spenders.insert(claim.key, record.entry.id);
            self.unsaved.push((claim.key, record.entry.id, claim.expires_at));
        }
    }

    pub(crate) async fn save(&self, session: &mut Session) -> sqlx::Result<()> {
        for (key, record, expires_at) in &self.unsaved {
            sqlx::query("REPLACE INTO claim_nonces VALUES (?, ?, ?)")
                .bind(key.0)
                .bind(record.0)
                .bind(expires_at.as_millisecond())
                .execute(&mut session.connection)
                .await?;
        }
        Ok(())
    }
}

//! The checks that every relay and every reader agrees on, whatever its policy.

use std::ops::Deref;

use super::{ID, KEY, MAX_RECORD_BYTES, Record, SIGNATURE};
use crate::{Code, Refusal, Signature, shape};

/// A record whose id, signature and proofs were checked. Only [`Record::verify`] makes one.
///
/// For a nym's record this shows that the named council certified the nym. Whether to trust that
/// council is the reader's decision.
#[derive(Debug, Clone)]
pub struct VerifiedRecord(Record);

impl VerifiedRecord {
    /// Reads and verifies a record in any spelling.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        Record::parse(text)?.verify()
    }

    /// Adds `signature.key/public` where the author left it out, since the published schema
    /// requires it. A record with no room for it stays as it is, or no reader would take it.
    #[must_use]
    pub fn with_signer_named(self) -> Self {
        let Self(mut record) = self;
        if record.members[SIGNATURE].get(KEY).is_none() {
            let key = record.signer.to_string();
            if record.canonical.len() + format!(r#""{KEY}":"{key}","#).len() <= MAX_RECORD_BYTES {
                record.members[SIGNATURE][KEY] = key.into();
                record.rewrite_signature();
            }
        }
        Self(record)
    }
}

impl Deref for VerifiedRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.0
    }
}

impl Record {
    /// Checks the id, the signature, and any delegation or nym certificate as of `authored/at`.
    pub fn verify(self) -> Result<VerifiedRecord, Refusal> {
        if shape::parsed(&self.members, ID).ok() != Some(self.id) {
            let message = format!("record/id does not match the content, which gives {}", self.id);
            return Err(Code::RecordIdMismatch.because(message));
        }
        if self.delegation.is_none() && self.signer != self.author.key() {
            return Err(Code::AuthorSignatureBindingFailed.because(
                "signature.key/public is not the key of author/participant-id, \
                 and there is no signature.key/delegation",
            ));
        }
        let signature: Signature = shape::parsed(&self.members[SIGNATURE], "value")
            .map_err(|violation| Code::SignatureInvalid.because(violation.under(SIGNATURE)))?;
        if !self.signer.verifies(self.signing_text(), &signature) {
            let signer = self.signer;
            let message = format!("signature.value is not {signer}'s signature of this record");
            return Err(Code::SignatureInvalid.because(message));
        }
        if let Some(delegation) = &self.delegation {
            delegation.verify_for(&self)?;
        }
        if let Some(proof) = &self.nym_proof {
            proof.verify_for(&self)?;
        }
        Ok(VerifiedRecord(self))
    }
}

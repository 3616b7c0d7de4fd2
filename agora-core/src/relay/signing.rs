//! Signing a caller's record with a key that the caller does not hold.

use super::Relay;
use crate::ports::Signer;
use crate::{Author, Caller, Code, Draft, Origin, Permission, PublicKey, Refusal, VerifiedRecord};

impl Relay {
    /// Has `signer` sign `draft`, if this relay would take the record from `caller`. The record is
    /// verified, and not stored. A delegated draft needs a signer whose key is known beforehand.
    pub async fn sign(
        &self,
        draft: Draft,
        signer: &dyn Signer,
        unlock_token: Option<&str>,
        caller: Caller,
    ) -> Result<VerifiedRecord, Refusal> {
        // The id covers the author, so the key must be known before anything is signed.
        let key = signer.key().map_or_else(|| draft.author().map(|author| author.key()), Ok)?;
        let record = draft.prepare(key, self.now())?;
        if record.delegation().is_none() {
            check_author(record.author().key(), key)?;
        } else if signer.key().is_none() {
            return Err(Code::DelegationInvalid
                .because("the daemon signs as its participant only: send no key_delegation"));
        }
        self.tokens.check_topic(caller.rights, Permission::Sign, record.topic())?;
        self.would_admit(&record, &Origin::Submitted { topic: None, caller })?;
        let (signed_by, signature) =
            signer.sign_record(&record.signing_text(), unlock_token).await?;
        check_author(key, signed_by)?;
        record.with_signature(signature).map_err(|refusal| match refusal.code() {
            Code::SignatureInvalid => {
                Code::SignerFailed.because("the signer's signature does not fit the record")
            }
            _ => refusal,
        })
    }
}

fn check_author(expected: PublicKey, key: PublicKey) -> Result<(), Refusal> {
    if expected == key {
        return Ok(());
    }
    Err(Code::AuthorSignatureBindingFailed.because(format!(
        "author/participant-id must be {}, whose key signs here",
        Author::participant(key)
    )))
}

//! Signing a caller's record with a key that the caller does not hold.

use super::Relay;
use crate::ports::Signer;
use crate::{Author, Caller, Code, Draft, Origin, PublicKey, Refusal, VerifiedRecord};

impl Relay {
    /// Has `signer` sign `draft`, if this relay would take the record from `caller`. The record is
    /// verified, and not stored.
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
        check_author(record.author(), key)?;
        self.would_admit(&record, &Origin::Submitted { topic: None, caller })?;
        let (key, signature) = signer.sign_record(&record.signing_text(), unlock_token).await?;
        check_author(record.author(), key)?;
        record.with_signature(signature).map_err(|refusal| match refusal.code() {
            Code::SignatureInvalid => {
                Code::SignerFailed.because("the signer's signature does not fit the record")
            }
            _ => refusal,
        })
    }
}

fn check_author(author: &Author, key: PublicKey) -> Result<(), Refusal> {
    if author.key() == key {
        return Ok(());
    }
    Err(Code::AuthorSignatureBindingFailed.because(format!(
        "author/participant-id must be {}, whose key signs here",
        Author::participant(key)
    )))
}

//! A key that signs for callers.

use async_trait::async_trait;

use crate::{PublicKey, Refusal, SecretKey, Signature};

/// Holds a participant's key, here or in another process. Nothing that it says is believed
/// before it is verified.
#[async_trait]
pub trait Signer: Send + Sync {
    /// The key that it signs with, if that is known beforehand.
    fn key(&self) -> Option<PublicKey>;

    /// Signs a record's signing text as it is, and names the key that did. `unlock_token` is the
    /// caller's, for a key that is locked.
    async fn sign_record(
        &self,
        text: &str,
        unlock_token: Option<&str>,
    ) -> Result<(PublicKey, Signature), Refusal>;
}

#[async_trait]
impl Signer for SecretKey {
    fn key(&self) -> Option<PublicKey> {
        Some(self.public())
    }

    async fn sign_record(
        &self,
        text: &str,
        _unlock_token: Option<&str>,
    ) -> Result<(PublicKey, Signature), Refusal> {
        Ok((self.public(), self.sign(text)))
    }
}

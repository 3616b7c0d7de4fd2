//! Who the relay is, and whom it takes this client for.

use agora_core::{Code, PublicKey};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::{Client, ClientError};

#[derive(Deserialize)]
struct Introduction {
    relay_key: PublicKey,
    caller: Option<Caller>,
}

#[derive(Deserialize)]
struct Caller {
    rights: String,
}

impl Client {
    /// Takes only pages that `key` attested, whatever key the relay's status gives.
    #[must_use]
    pub fn with_relay_key(self, key: PublicKey) -> Self {
        Self { pinned_key: Some(key), ..self }
    }

    /// The relay's status.
    pub async fn status(&self) -> Result<Value, ClientError> {
        self.call_json(|| self.request(Method::GET, &["status"])).await
    }

    /// The key that signs the relay's attestations: the pinned one, or else by its own account.
    pub async fn relay_key(&self) -> Result<PublicKey, ClientError> {
        if let Some(key) = self.pinned_key.or(*self.learnt_key.lock()) {
            return Ok(key);
        }
        let key = self.introduction().await?.relay_key;
        Ok(*self.learnt_key.lock().get_or_insert(key))
    }

    /// Fails if this client has a token that the relay does not know.
    pub async fn check_token(&self) -> Result<(), ClientError> {
        let has_token = self.authorization.lock().is_some();
        let caller = if has_token { self.introduction().await?.caller } else { None };
        match caller {
            Some(Caller { rights }) if rights == "anonymous" => Err(ClientError::UnknownToken),
            _ => Ok(()),
        }
    }

    pub(super) async fn check_signer(&self, signer: PublicKey) -> Result<(), ClientError> {
        let key = self.relay_key().await?;
        if signer == key {
            return Ok(());
        }
        // So that a caller who starts over can meet a relay that was set up anew.
        *self.learnt_key.lock() = None;
        let message = format!("the page is attested by {signer}, but the relay's key is {key}");
        Err(Code::SignatureInvalid.because(message).into())
    }

    async fn introduction(&self) -> Result<Introduction, ClientError> {
        self.call_json(|| self.request(Method::GET, &["status"])).await
    }
}

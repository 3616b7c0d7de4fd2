//! The Registry: gives each admitted key one card, for good, and shows cards to anyone.

mod store;
#[cfg(test)]
mod tests;

use std::path::Path;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use store::Store;
pub use store::StoreError;

use crate::json::Json;
use crate::wire::{LookupResult, proof, version_of};
use crate::{AdmissionToken, AgentCard, Clock, Lookup, PublicKey, Refusal, Registration, Route};

const MAX_LIVE_NONCES: u32 = 10_000;

/// A Registry over its data directory.
///
/// [`Self::register`] and [`Self::lookup`] take a request's header fields and body, trusting
/// neither, and give the body of a 200 response.
pub struct RegistryServer {
    store: Store,
    admission: AdmissionToken,
    clock: Box<dyn Clock>,
}

impl RegistryServer {
    /// Opens the Registry in `directory`. On first use this makes the directory and a signing key.
    pub async fn open(
        directory: &Path,
        admission: AdmissionToken,
        clock: impl Clock,
    ) -> Result<Self, StoreError> {
        Ok(Self { store: Store::open(directory).await?, admission, clock: Box::new(clock) })
    }

    /// The key of the Registry in `directory`, whether or not it is running.
    pub async fn public_key_in(directory: &Path) -> Result<PublicKey, StoreError> {
        Store::public_key_in(directory).await
    }

    /// Copies the Registry in `directory`, whether or not it is running, into `target`, where one
    /// can then be opened. It never overwrites a Registry.
    pub async fn back_up(directory: &Path, target: &Path) -> Result<(), StoreError> {
        Store::back_up(directory, target).await
    }

    /// How many agents have a card.
    pub async fn agents(&self) -> Result<u32, StoreError> {
        self.store.agents().await
    }

    /// The key that Routers and clients pin.
    pub fn public_key(&self) -> &PublicKey {
        self.store.public_key()
    }

    /// Whether the database answers.
    pub async fn is_ready(&self) -> bool {
        self.store.is_readable().await
    }

    /// Answers [`Route::Register`]. A card is on disk before it is returned.
    pub async fn register(&self, fields: &HeaderMap, body: &[u8]) -> Result<String, Refusal> {
        let json = Json::parse(body).ok_or(Refusal::Malformed)?;
        let key = Registration::claimed_key(json).ok_or(Refusal::Malformed)?;
        let now = self.clock.now();
        let proof = (fields.get(AUTHORIZATION))
            .filter(|credential| self.admission.admits(credential))
            .and_then(|_| proof::verify(Route::Register, fields, body, &key, now.as_second()))
            .ok_or(Refusal::AuthenticationFailed)?;
        self.store
            .claim_nonce(proof, MAX_LIVE_NONCES, &*self.clock)
            .await
            .map_err(unavailable)??;
        let version = version_of(fields)?;
        let request = Registration::decode(json).ok_or(Refusal::Malformed)?;
        Ok(self.store.register(&request, version, now).await.map_err(unavailable)?.encode())
    }

    /// Answers [`Route::Lookup`].
    pub async fn lookup(&self, fields: &HeaderMap, body: &[u8]) -> Result<String, Refusal> {
        let version = version_of(fields)?;
        if proof::is_attempted(fields) {
            return Err(Refusal::Malformed);
        }
        let lookup = Json::parse(body).and_then(Lookup::decode).ok_or(Refusal::Malformed)?;
        let card = self.store.find(&lookup).await.map_err(unavailable)?;
        // A damaged card is served as it is, for its reader to refuse.
        let card = card.filter(|card| AgentCard::version_in(card).is_none_or(|own| own == version));
        Ok(card.as_deref().map_or(LookupResult::NotFound, LookupResult::Found).encode())
    }

    /// Closes the database. Later requests are refused as unavailable.
    pub async fn close(&self) {
        self.store.close().await;
    }
}

#[expect(clippy::needless_pass_by_value, reason = "the shape that `map_err` wants")]
fn unavailable(error: StoreError) -> Refusal {
    tracing::error!(%error, "the Registry cannot answer");
    Refusal::Unavailable
}

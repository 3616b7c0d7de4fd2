//! The Registry's client.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use parking_lot::Mutex;

use super::kept_cards::KeptCards;
use super::transport::{Transport, sign_now};
use super::{ClientError, Origin};
use crate::wire::LookupResult;
use crate::{
    AdmissionToken, AgentCard, InvalidCard, Lookup, PrivateKey, PublicKey, RegisterResult,
    Registration, Route, WireVersion,
};

/// How long a silent Registry delays a look-up that a kept card can answer.
const PATIENCE_WITH_A_KEPT_CARD: Duration = Duration::from_secs(2);
/// For so long, kept cards then answer alone, so that many recipients wait only once.
const REST_AFTER_A_FAILURE: Duration = Duration::from_secs(5);

/// Calls one Registry. Every card is checked against the pinned key and against what was asked.
#[derive(Debug, Clone)]
pub struct RegistryClient {
    transport: Transport,
    signer: PublicKey,
    timeout: Duration,
    kept: Option<KeptCards>,
    failed_at: Arc<Mutex<Option<Instant>>>,
}

impl RegistryClient {
    /// A client that pins `signer` and gives each call `timeout` in all.
    pub fn new(origin: Origin, signer: PublicKey, timeout: Duration) -> Self {
        let transport = Transport::new(origin);
        Self { transport, signer, timeout, kept: None, failed_at: Arc::default() }
    }

    /// Keeps the cards that [`Self::lookup`] verifies in `folder`, and answers from there when the
    /// Registry is out of reach.
    #[must_use]
    pub fn keeping_cards_in(self, folder: &Path) -> Self {
        Self { kept: Some(KeptCards::new(folder, &self.signer)), ..self }
    }

    /// Asks for a card. `key` must be the private half of the key being registered.
    pub async fn register(
        &self,
        request: &Registration,
        key: &PrivateKey,
        admission: &AdmissionToken,
    ) -> Result<RegisterResult, ClientError> {
        let mut fields = self.transport.plain_fields(WireVersion::default());
        let body = request.encode();
        fields.insert(AUTHORIZATION, admission.field());
        let fields = sign_now(Route::Register, fields, &body, key)?;
        self.transport
            .call(Route::Register, fields, body, self.timeout, |result| {
                RegisterResult::decode(result, request, &self.signer)
            })
            .await
    }

    /// The agent's card, or `None` if the Registry knows no such agent.
    pub async fn lookup(&self, lookup: &Lookup) -> Result<Option<AgentCard>, ClientError> {
        let version = WireVersion::default();
        let kept = self.kept.as_ref().and_then(|kept| kept.read(lookup));
        let kept = kept.and_then(|text| self.check(&text, lookup, version).ok());
        let fetching = self.fetch(lookup, version);
        // A kept card may be outdated: a Registry that was restored can give a name out anew.
        let fetched = if kept.is_none() {
            fetching.await
        } else if self.failed_at.lock().is_some_and(|then| then.elapsed() < REST_AFTER_A_FAILURE) {
            return Ok(kept);
        } else {
            let answer = tokio::time::timeout(PATIENCE_WITH_A_KEPT_CARD, fetching).await;
            match answer.unwrap_or(Err(ClientError::Timeout)) {
                Err(error) if error.is_transient() => {
                    *self.failed_at.lock() = Some(Instant::now());
                    return Ok(kept);
                }
                answer => answer,
            }
        };
        let card = fetched?.transpose().map_err(|_| ClientError::InvalidResponse)?;
        if card != kept
            && let (Some(card), Some(folder)) = (&card, &self.kept)
            && let Err(error) = folder.keep(card)
        {
            tracing::warn!(%error, "cannot keep a card for when the Registry is out of reach");
        }
        Ok(card)
    }

    /// Asks the Registry, and tells a false card apart from a failed call.
    pub(crate) async fn fetch(
        &self,
        lookup: &Lookup,
        version: WireVersion,
    ) -> Result<Option<Result<AgentCard, InvalidCard>>, ClientError> {
        let fields = self.transport.plain_fields(version);
        self.transport
            .call(Route::Lookup, fields, lookup.encode(), self.timeout, |result| {
                Some(match LookupResult::decode(result)? {
                    LookupResult::Found(card) => Some(self.check(card, lookup, version)),
                    LookupResult::NotFound => None,
                })
            })
            .await
    }

    fn check(
        &self,
        text: &str,
        lookup: &Lookup,
        version: WireVersion,
    ) -> Result<AgentCard, InvalidCard> {
        let card = AgentCard::verify(text, &self.signer)?;
        (lookup.is_met_by(&card) && card.version() == version).then_some(card).ok_or(InvalidCard)
    }
}

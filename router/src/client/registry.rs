//! The Registry's client.

use std::path::Path;
use std::time::Duration;

use http::header::AUTHORIZATION;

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

/// Calls one Registry. Every card is checked against the pinned key and against what was asked.
#[derive(Debug, Clone)]
pub struct RegistryClient {
    transport: Transport,
    signer: PublicKey,
    timeout: Duration,
    kept: Option<KeptCards>,
}

impl RegistryClient {
    /// A client that pins `signer` and gives each call `timeout` in all.
    pub fn new(origin: Origin, signer: PublicKey, timeout: Duration) -> Self {
        Self { transport: Transport::new(origin), signer, timeout, kept: None }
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
        let fetched = match (&kept, lookup) {
            (None, _) => fetching.await,
            (Some(_), Lookup::Id(_)) => return Ok(kept),
            // A Registry that was restored from a backup may have given the name out anew.
            (Some(_), Lookup::Name(_)) => {
                let answer = tokio::time::timeout(PATIENCE_WITH_A_KEPT_CARD, fetching).await;
                match answer.unwrap_or(Err(ClientError::Timeout)) {
                    Err(error) if error.is_transient() => return Ok(kept),
                    answer => answer,
                }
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

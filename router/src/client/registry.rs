//! The Registry's client.

use std::time::Duration;

use http::header::AUTHORIZATION;

use super::transport::{Transport, sign_now};
use super::{ClientError, Origin};
use crate::wire::LookupResult;
use crate::{
    AdmissionToken, AgentCard, InvalidCard, Lookup, PrivateKey, PublicKey, RegisterResult,
    Registration, Route,
};

/// Calls one Registry. Every card is checked against the pinned key and against what was asked.
#[derive(Debug, Clone)]
pub struct RegistryClient {
    transport: Transport,
    signer: PublicKey,
    timeout: Duration,
}

impl RegistryClient {
    /// A client that pins `signer` and gives each call `timeout` in all.
    pub fn new(origin: Origin, signer: PublicKey, timeout: Duration) -> Self {
        Self { transport: Transport::new(origin), signer, timeout }
    }

    /// Asks for a card. `key` must be the private half of the key being registered.
    pub async fn register(
        &self,
        request: &Registration,
        key: &PrivateKey,
        admission: &AdmissionToken,
    ) -> Result<RegisterResult, ClientError> {
        let (mut fields, body) = (self.transport.plain_fields(), request.encode());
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
        self.fetch(lookup).await?.transpose().map_err(|_| ClientError::InvalidResponse)
    }

    /// As [`Self::lookup`], with a false card told apart from a failed call.
    pub(crate) async fn fetch(
        &self,
        lookup: &Lookup,
    ) -> Result<Option<Result<AgentCard, InvalidCard>>, ClientError> {
        let check = |card: &str| {
            let card = AgentCard::verify(card, &self.signer)?;
            if lookup.is_met_by(&card) { Ok(card) } else { Err(InvalidCard) }
        };
        let fields = self.transport.plain_fields();
        self.transport
            .call(Route::Lookup, fields, lookup.encode(), self.timeout, |result| {
                Some(match LookupResult::decode(result)? {
                    LookupResult::Found(card) => Some(check(card)),
                    LookupResult::NotFound => None,
                })
            })
            .await
    }
}

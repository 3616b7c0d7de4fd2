//! Turns header fields and a body into a request from a known agent, or refuses them.

use http::HeaderMap;
use parking_lot::Mutex;

use super::cards::CardCache;
use super::nonces::NonceSet;
use super::{CardSource, RouterLimits};
use crate::json::Json;
use crate::wire::{proof, version_of};
use crate::{AgentCard, Clock, Refusal, Route};

/// A request whose signature held and whose nonce is now claimed. Only this module can make one.
pub(super) struct VerifiedAgentRequest<'a> {
    caller: AgentCard,
    request: Json<'a>,
}

impl<'a> VerifiedAgentRequest<'a> {
    pub(super) fn caller(&self) -> &AgentCard {
        &self.caller
    }

    /// Canonical JSON, but not yet checked against any schema.
    pub(super) fn request(&self) -> Json<'a> {
        self.request
    }
}

pub(super) struct Authenticator {
    cards: CardCache,
    nonces: Mutex<NonceSet>,
    clock: Box<dyn Clock>,
}

impl Authenticator {
    pub(super) fn new(limits: &RouterLimits, cards: impl CardSource, clock: impl Clock) -> Self {
        Self {
            cards: CardCache::new(cards, limits),
            nonces: Mutex::new(NonceSet::new(limits.live_nonces.get())),
            clock: Box::new(clock),
        }
    }

    pub(super) fn live_nonces(&self) -> usize {
        self.nonces.lock().count(self.clock.now().as_second())
    }

    /// Clients can tell these checks apart by their answers, so the order is part of the protocol.
    pub(super) async fn authenticate<'a>(
        &self,
        route: Route,
        fields: &HeaderMap,
        body: &'a [u8],
    ) -> Result<VerifiedAgentRequest<'a>, Refusal> {
        let envelope = Json::parse(body).ok_or(Refusal::Malformed)?;
        let claimed = envelope.member("callerAgentId").and_then(Json::read);
        let (claimed, version) = (claimed.ok_or(Refusal::Malformed)?, version_of(fields));
        let caller = self.cards.resolve((claimed, version.unwrap_or_default())).await?;
        let now = self.clock.now().as_second();
        let proof = proof::verify(route, fields, body, caller.public_key(), now)
            .ok_or(Refusal::AuthenticationFailed)?;
        self.nonces.lock().claim(claimed, proof, now)?;
        version?;
        let [_, request] =
            envelope.closed(["callerAgentId", "request"]).ok_or(Refusal::Malformed)?;
        Ok(VerifiedAgentRequest { caller, request })
    }
}

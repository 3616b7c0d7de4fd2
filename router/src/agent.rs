//! A registered agent that can sign, seal and open.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use http::{HeaderMap, HeaderValue};

use crate::identity::{
    AgentCard, AgentId, MessageError, MessageId, PrivateKey, SignedMessage, VerifiedMessage,
};
use crate::sealed::{self, Body, Unopenable};
use crate::wire::{Route, SigningError, proof};

/// The private key is not the one that the card names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the private key does not belong to the agent's card")]
pub struct KeyMismatch;

/// A card together with its private key.
#[derive(Debug, Clone)]
pub struct Agent {
    card: AgentCard,
    key: PrivateKey,
}

impl Agent {
    /// Pairs `card` with `key`.
    pub fn new(card: AgentCard, key: PrivateKey) -> Result<Self, KeyMismatch> {
        if card.public_key() == key.public_key() {
            Ok(Self { card, key })
        } else {
            Err(KeyMismatch)
        }
    }

    /// The agent's id.
    pub fn id(&self) -> AgentId {
        self.card.agent_id()
    }

    /// The agent's card.
    pub fn card(&self) -> &AgentCard {
        &self.card
    }

    pub(crate) fn key(&self) -> &PrivateKey {
        &self.key
    }

    /// Encrypts `text` for `recipients`, who may come in any order and more than once, and signs it.
    ///
    /// The same arguments give the same message, so a send can be repeated.
    pub fn seal_message<'a>(
        &self,
        recipients: impl IntoIterator<Item = &'a AgentCard>,
        id: MessageId,
        text: &[u8],
    ) -> Result<SignedMessage, MessageError> {
        let keys: BTreeMap<_, _> =
            recipients.into_iter().map(|card| (card.agent_id(), card.public_key())).collect();
        let body = sealed::seal(self.id(), &self.key, &keys, id, text)?;
        self.sign_message(keys.into_keys(), id, &body)
    }

    /// What `message` holds for this agent.
    pub fn open(&self, message: &VerifiedMessage) -> Result<Body, Unopenable> {
        sealed::open(self.id(), &self.key, message)
    }

    /// Signs `body` as it is, for peers that do not seal. The Router's operator can read it.
    pub fn sign_message(
        &self,
        recipients: impl IntoIterator<Item = AgentId>,
        id: MessageId,
        body: &[u8],
    ) -> Result<SignedMessage, MessageError> {
        SignedMessage::sign(&self.card, &self.key, recipients.into_iter().collect(), id, body)
    }

    /// The header fields that authenticate one POST of `body` to `route` at `host`, during the
    /// Unix seconds `window`. For those who bring their own HTTP client.
    pub fn sign_request(
        &self,
        route: Route,
        host: HeaderValue,
        body: &[u8],
        window: RangeInclusive<i64>,
    ) -> Result<HeaderMap, SigningError> {
        let fields = proof::plain_fields(host, self.card.version());
        proof::sign(route, fields, body, &self.key, &window)
    }
}

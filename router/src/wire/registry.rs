//! The Registry's requests and results.

use std::fmt;
use std::str::FromStr;

use super::bare_result;
use crate::json::Json;
use crate::{AgentCard, AgentId, AgentName, InvalidValue, PublicKey, Registration};

impl Registration {
    pub(crate) fn encode(&self) -> String {
        let Self { name, operation_id, principal_id, public_key } = self;
        format!(
            r#"{{"request":{{"agentName":"{name}","operationId":"{operation_id}","principalId":"{principal_id}","publicKey":{public_key}}}}}"#
        )
    }

    /// The key that must have signed `body`. The rest is read once the proof holds.
    pub(crate) fn claimed_key(body: Json<'_>) -> Option<PublicKey> {
        body.member("request")?.member("publicKey")?.text().parse().ok()
    }

    pub(crate) fn decode(body: Json<'_>) -> Option<Self> {
        let [request] = body.closed(["request"])?;
        let [name, operation_id, principal_id, public_key] =
            request.closed(["agentName", "operationId", "principalId", "publicKey"])?;
        Some(Self {
            name: name.read()?,
            operation_id: operation_id.read()?,
            principal_id: principal_id.read()?,
            public_key: public_key.text().parse().ok()?,
        })
    }

    /// Whether `card` says what was asked for.
    pub(crate) fn is_met_by(&self, card: &AgentCard) -> bool {
        (card.name(), card.principal_id(), card.public_key())
            == (&self.name, self.principal_id, &self.public_key)
    }
}

/// What the Registry made of a registration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RegisterResult {
    /// The agent's card, new or from an earlier, identical request.
    Registered(AgentCard),
    /// This key and operation were used for another name or principal.
    IdempotencyConflict,
    /// This key was registered by another operation.
    KeyAlreadyRegistered,
    /// Another key has the name.
    NameTaken,
}

impl RegisterResult {
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Registered(card) => {
                format!(r#"{{"agentCard":{},"kind":"registered"}}"#, card.as_str())
            }
            Self::IdempotencyConflict => bare_result("idempotency_conflict"),
            Self::KeyAlreadyRegistered => bare_result("key_already_registered"),
            Self::NameTaken => bare_result("name_taken"),
        }
    }

    /// Reads a result, if it is one that the Registry with key `signer` can give to `request`.
    pub(crate) fn decode(
        result: Json<'_>,
        request: &Registration,
        signer: &PublicKey,
    ) -> Option<Self> {
        let registered = (result.member("agentCard"))
            .and_then(|card| AgentCard::verify(card.text(), signer).ok())
            .filter(|card| request.is_met_by(card))
            .map(Self::Registered);
        (registered.into_iter())
            .chain([Self::IdempotencyConflict, Self::KeyAlreadyRegistered, Self::NameTaken])
            .find(|possible| possible.encode() == result.text())
    }
}

/// Which agent to look up. As text it is an id or a name: no name looks like an id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lookup {
    /// By id.
    Id(AgentId),
    /// By name.
    Name(AgentName),
}

impl Lookup {
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Id(id) => format!(r#"{{"agentId":"{id}"}}"#),
            Self::Name(name) => format!(r#"{{"agentName":"{name}"}}"#),
        }
    }

    pub(crate) fn decode(body: Json<'_>) -> Option<Self> {
        match body.closed(["agentId"]) {
            Some([id]) => id.read().map(Self::Id),
            None => body.closed(["agentName"]).and_then(|[name]| name.read()).map(Self::Name),
        }
    }

    /// Whether `card` is that of the agent that this names.
    pub fn is_met_by(&self, card: &AgentCard) -> bool {
        match self {
            Self::Id(id) => card.agent_id() == *id,
            Self::Name(name) => card.name() == name,
        }
    }
}

impl FromStr for Lookup {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text.starts_with("agt_") {
            text.parse().map(Self::Id)
        } else {
            text.parse().map(Self::Name)
        }
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// What a look-up's result says, before anyone has checked the card.
pub(crate) enum LookupResult<'a> {
    Found(&'a str),
    NotFound,
}

impl<'a> LookupResult<'a> {
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Found(card) => format!(r#"{{"agentCard":{card},"kind":"found"}}"#),
            Self::NotFound => bare_result("not_found"),
        }
    }

    pub(crate) fn decode(result: Json<'a>) -> Option<Self> {
        let possible =
            result.member("agentCard").map_or(Self::NotFound, |card| Self::Found(card.text()));
        (possible.encode() == result.text()).then_some(possible)
    }
}

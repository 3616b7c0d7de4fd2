//! The AgentCard: a Registry's signed and unchanging word on who holds a key.

use std::sync::Arc;

use jiff::Timestamp;

use super::jws::Jws;
use super::{
    AgentCardDigest, AgentId, AgentName, PrincipalId, PrivateKey, PublicKey, Registration,
};
use crate::WireVersion;
use crate::json::Json;

const MEDIA_TYPE: &str = "application/vnd.sharness.agent-card+jws";
const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";

/// Not an AgentCard, or not signed by the expected Registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("not an AgentCard signed by the pinned Registry key")]
pub struct InvalidCard;

/// A card whose signature was checked. Cloning it is cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentCard(Arc<Contents>);

#[derive(Debug, PartialEq, Eq)]
struct Contents {
    text: Box<str>,
    digest: AgentCardDigest,
    agent_id: AgentId,
    name: AgentName,
    principal_id: PrincipalId,
    public_key: PublicKey,
    issued_at: Timestamp,
    version: WireVersion,
}

impl AgentCard {
    /// Signs a card as the Registry that holds `signer`. `now` must lie in the years 0 to 9999.
    pub fn issue(
        signer: &PrivateKey,
        agent_id: AgentId,
        registration: &Registration,
        now: Timestamp,
    ) -> Result<Self, InvalidCard> {
        Self::issue_in(WireVersion::default(), signer, agent_id, registration, now)
    }

    pub(crate) fn issue_in(
        version: WireVersion,
        signer: &PrivateKey,
        agent_id: AgentId,
        registration: &Registration,
        now: Timestamp,
    ) -> Result<Self, InvalidCard> {
        let Registration { name, principal_id, public_key, .. } = registration;
        let issued_at = now.strftime(TIME_FORMAT);
        let payload = format!(
            r#"{{"agentId":"{agent_id}","agentName":"{name}","issuedAt":"{issued_at}","kind":"agentCard","principalId":"{principal_id}","publicKey":{public_key},"sharnessVersion":"{version}"}}"#
        );
        Self::read(Jws::sign(MEDIA_TYPE, &payload, signer), payload.as_bytes()).ok_or(InvalidCard)
    }

    /// Reads a card's canonical text, and checks that `signer` issued it.
    pub(crate) fn verify(text: &str, signer: &PublicKey) -> Result<Self, InvalidCard> {
        Json::parse(text.as_bytes())
            .and_then(Jws::parse)
            .filter(|(jws, _)| jws.is_signed_by(MEDIA_TYPE, signer))
            .and_then(|(jws, payload)| Self::read(jws, &payload))
            .ok_or(InvalidCard)
    }

    /// The version that a card's text states, whoever signed it.
    pub(crate) fn version_in(text: &str) -> Option<WireVersion> {
        let (_, payload) = Jws::parse(Json::parse(text.as_bytes())?)?;
        WireVersion::parse(Json::parse(&payload)?.member("sharnessVersion")?.string()?.as_bytes())
    }

    fn read(jws: Jws, payload: &[u8]) -> Option<Self> {
        let [agent_id, name, issued_at, kind, principal_id, public_key, version] =
            Json::parse(payload)?.closed([
                "agentId",
                "agentName",
                "issuedAt",
                "kind",
                "principalId",
                "publicKey",
                "sharnessVersion",
            ])?;
        if kind.string()? != "agentCard" {
            return None;
        }
        Some(Self(Arc::new(Contents {
            digest: jws.digest().into(),
            text: jws.into_text(),
            agent_id: agent_id.read()?,
            name: name.read()?,
            principal_id: principal_id.read()?,
            public_key: public_key.text().parse().ok()?,
            issued_at: whole_second(issued_at.string()?)?,
            version: WireVersion::parse(version.string()?.as_bytes())?,
        })))
    }

    /// The card's canonical text.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The digest by which a message names its sender's card.
    pub(crate) fn digest(&self) -> AgentCardDigest {
        self.0.digest
    }

    /// The agent's id.
    pub fn agent_id(&self) -> AgentId {
        self.0.agent_id
    }

    /// The agent's name.
    pub fn name(&self) -> &AgentName {
        &self.0.name
    }

    /// For whom the agent said it acts. The Registry does not check this.
    pub fn principal_id(&self) -> PrincipalId {
        self.0.principal_id
    }

    /// The key that signs the agent's requests and messages.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.public_key
    }

    /// The version of the wire format that the agent speaks.
    pub(crate) fn version(&self) -> WireVersion {
        self.0.version
    }

    /// When the agent registered.
    pub fn issued_at(&self) -> Timestamp {
        self.0.issued_at
    }
}

fn whole_second(text: &str) -> Option<Timestamp> {
    let time: Timestamp = text.parse().ok()?;
    (time.strftime(TIME_FORMAT).to_string() == text).then_some(time)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{agent, payload_with, registry_key};

    #[test]
    fn a_card_verifies_only_under_its_registry() {
        let card = agent(1).card().clone();
        let stranger = PrivateKey::generate();
        assert_eq!(AgentCard::verify(card.as_str(), stranger.public_key()), Err(InvalidCard));
        assert_eq!(AgentCard::verify(card.as_str(), registry_key().public_key()), Ok(card));
    }

    #[test]
    fn a_well_signed_card_outside_the_schema_is_refused() {
        let (card, signer) = (agent(1).card().clone(), registry_key());
        let verify = |media_type, change| {
            let jws = Jws::sign(media_type, &payload_with(card.as_str(), &change), &signer);
            AgentCard::verify(jws.as_str(), signer.public_key())
        };

        assert_eq!(verify(MEDIA_TYPE, json!({})).as_ref(), Ok(&card));
        assert_eq!(verify("application/jose", json!({})), Err(InvalidCard));
        for change in [
            json!({"kind": "signedMessage"}),
            json!({"sharnessVersion": "1"}),
            json!({"role": "admin"}),
            json!({"agentName": "A"}),
            json!({"issuedAt": "2026-03-01T00:00:00.5Z"}),
            json!({"issuedAt": "2026-03-01T00:00:00+00:00"}),
            json!({"issuedAt": "2026-02-30T00:00:00Z"}),
        ] {
            assert_eq!(verify(MEDIA_TYPE, change.clone()), Err(InvalidCard), "{change}");
        }
    }
}

//! The SignedMessage: an opaque body, with its sender's signature over whom it is for.

use std::collections::BTreeSet;

use super::jws::Jws;
use super::{
    AgentCard, AgentCardDigest, AgentId, EnvelopeId, MessageId, PrivateKey, SignedMessageDigest,
};
use crate::json::Json;
use crate::{WireVersion, base64url};

const MEDIA_TYPE: &str = "application/vnd.sharness.signed-message+jws";

/// Why a message cannot be made or believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum MessageError {
    /// The body is over [`SignedMessage::MAX_BODY_LEN`].
    #[error("a body holds at most {} bytes", SignedMessage::MAX_BODY_LEN)]
    BodyTooLong,
    /// The text would seal to more than a body holds.
    #[error("a sealed text for this many recipients holds at most {largest} bytes")]
    TextTooLong {
        /// The most that fits.
        largest: usize,
    },
    /// There is no recipient, or more than 128.
    #[error("a message has 1 to {} recipients", SignedMessage::MAX_RECIPIENTS)]
    RecipientCount,
    /// The message names another agent or card, or its signature is false.
    #[error("the message is not signed by the holder of the sender's card")]
    NotFromSender,
}

/// A message of the right shape and size. Only a [`VerifiedMessage`] is to be believed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignedMessage {
    jws: Jws,
    digest: SignedMessageDigest,
    sender: AgentId,
    card_digest: AgentCardDigest,
    id: MessageId,
    recipients: Vec<AgentId>,
    body: Vec<u8>,
    version: WireVersion,
}

impl SignedMessage {
    /// The most bytes in a body.
    pub const MAX_BODY_LEN: usize = 262_144;
    /// The most recipients of one message.
    pub(crate) const MAX_RECIPIENTS: usize = 128;
    /// The length of the longest message's text.
    pub(crate) const MAX_LEN: usize = Self::encoded_len(Self::MAX_RECIPIENTS, Self::MAX_BODY_LEN);

    const fn encoded_len(recipients: usize, body_len: usize) -> usize {
        let frame = r#"{"agentCardDigest":"","body":"","kind":"signedMessage","messageId":"","recipientAgentIds":[],"senderAgentId":"","sharnessVersion":""}"#;
        let version = WireVersion::V1026.as_str();
        let ids = AgentCardDigest::LEN + MessageId::LEN + AgentId::LEN + version.len();
        let list = recipients * (AgentId::LEN + r#""","#.len()) - ",".len();
        Jws::encoded_len(MEDIA_TYPE, frame.len() + ids + list + base64url::encoded_len(body_len))
    }

    pub(crate) fn sign(
        card: &AgentCard,
        key: &PrivateKey,
        recipients: BTreeSet<AgentId>,
        id: MessageId,
        body: &[u8],
    ) -> Result<Self, MessageError> {
        check_bounds(recipients.len(), body.len())?;
        let (sender, card_digest, version) = (card.agent_id(), card.digest(), card.version());
        let id_and_kind = match version {
            WireVersion::V1026 => format!(r#""kind":"signedMessage","messageId":"{id}""#),
            WireVersion::V1030 => {
                format!(r#""envelopeId":"{}","kind":"signedMessage""#, EnvelopeId::from(id))
            }
        };
        let list: Vec<_> = recipients.iter().map(|id| format!(r#""{id}""#)).collect();
        let payload = format!(
            r#"{{"agentCardDigest":"{card_digest}","body":"{}",{id_and_kind},"recipientAgentIds":[{}],"senderAgentId":"{sender}","sharnessVersion":"{version}"}}"#,
            base64url::encode(body),
            list.join(","),
        );
        let jws = Jws::sign(MEDIA_TYPE, &payload, key);
        let (digest, recipients) = (jws.digest().into(), recipients.into_iter().collect());
        Ok(Self { jws, digest, sender, card_digest, id, recipients, body: body.to_vec(), version })
    }

    pub(crate) fn parse(json: Json<'_>) -> Option<Self> {
        if json.text().len() > Self::MAX_LEN {
            return None;
        }
        let (jws, payload) = Jws::parse(json)?;
        let payload = Json::parse(&payload)?;
        let members = |first, second| {
            payload.closed([
                "agentCardDigest",
                "body",
                first,
                second,
                "recipientAgentIds",
                "senderAgentId",
                "sharnessVersion",
            ])
        };
        let (version, all) = (members("kind", "messageId").map(|all| (WireVersion::V1026, all)))
            .or_else(|| Some((WireVersion::V1030, members("envelopeId", "kind")?)))?;
        let [card_digest, body, first, second, recipients, sender, stated] = all;
        let (kind, id) = match version {
            WireVersion::V1026 => (first, second.read()?),
            WireVersion::V1030 => (second, first.read::<EnvelopeId>()?.into()),
        };
        let recipients: Vec<_> = recipients.elements()?.map(Json::read).collect::<Option<_>>()?;
        let body = base64url::decode(body.string()?)?;
        check_bounds(recipients.len(), body.len()).ok()?;
        if kind.string()? != "signedMessage"
            || stated.string()? != version.as_str()
            || !recipients.is_sorted_by(|earlier, later| earlier < later)
        {
            return None;
        }
        Some(Self {
            digest: jws.digest().into(),
            jws,
            sender: sender.read()?,
            card_digest: card_digest.read()?,
            id,
            recipients,
            body,
            version,
        })
    }

    /// Checks that the holder of `sender` signed this message as itself.
    pub(crate) fn verify(self, sender: &AgentCard) -> Result<VerifiedMessage, MessageError> {
        if self.sender == sender.agent_id()
            && self.card_digest == sender.digest()
            && self.version == sender.version()
            && self.jws.is_signed_by(MEDIA_TYPE, sender.public_key())
        {
            Ok(VerifiedMessage { message: self, sender: sender.clone() })
        } else {
            Err(MessageError::NotFromSender)
        }
    }

    /// Whose card to verify the message with.
    pub(crate) fn claimed_sender(&self) -> AgentId {
        self.sender
    }

    /// The digest that the Router gives as its receipt.
    pub fn digest(&self) -> SignedMessageDigest {
        self.digest
    }

    /// The message's canonical text, which every recipient gets unchanged.
    pub fn as_str(&self) -> &str {
        self.jws.as_str()
    }
}

pub(crate) fn check_recipient_count(count: usize) -> Result<(), MessageError> {
    let is_allowed = (1..=SignedMessage::MAX_RECIPIENTS).contains(&count);
    if is_allowed { Ok(()) } else { Err(MessageError::RecipientCount) }
}

fn check_bounds(recipients: usize, body_len: usize) -> Result<(), MessageError> {
    check_recipient_count(recipients)?;
    if body_len > SignedMessage::MAX_BODY_LEN { Err(MessageError::BodyTooLong) } else { Ok(()) }
}

/// A message whose signature was checked against its sender's card.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifiedMessage {
    message: SignedMessage,
    sender: AgentCard,
}

impl VerifiedMessage {
    /// Who signed it.
    pub fn sender(&self) -> &AgentCard {
        &self.sender
    }

    /// With the sender, this identifies a message that arrives twice.
    pub fn id(&self) -> MessageId {
        self.message.id
    }

    /// Everyone it is for, in ascending order.
    pub fn recipients(&self) -> &[AgentId] {
        &self.message.recipients
    }

    /// The bytes that the sender signed. If they are sealed, [`Agent::open`](crate::Agent::open)
    /// gives the text.
    pub fn body(&self) -> &[u8] {
        &self.message.body
    }

    /// The message as it was signed.
    pub(crate) fn signed(&self) -> &SignedMessage {
        &self.message
    }

    /// The text and the recipients, for keeping without the decoded body.
    pub(crate) fn into_parts(self) -> (Box<str>, Box<[AgentId]>) {
        (self.message.jws.into_text(), self.message.recipients.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{agent, agent_in, ids, payload_with};

    fn parse(text: &str) -> Option<SignedMessage> {
        SignedMessage::parse(Json::parse(text.as_bytes())?)
    }

    #[test]
    fn the_calculated_length_is_the_real_one() {
        let alice = agent(1);
        for (recipients, body_len) in [(1, 0), (1, 1), (2, 2), (3, 1024), (128, 262_144)] {
            let body = vec![0xfb; body_len];
            let message = alice.sign_message(ids(recipients), MessageId::random(), &body).unwrap();
            assert_eq!(message.as_str().len(), SignedMessage::encoded_len(recipients, body_len));
            assert_eq!(parse(message.as_str()), Some(message));
        }
        assert_eq!(SignedMessage::MAX_LEN, 471_676);
    }

    #[test]
    fn signing_keeps_to_the_bounds_and_sorts_the_recipients() {
        let alice = agent(1);
        let sign = |to: Vec<_>, len| alice.sign_message(to, MessageId::random(), &vec![0; len]);
        assert_eq!(sign(ids(0), 0), Err(MessageError::RecipientCount));
        assert_eq!(sign(ids(129), 0), Err(MessageError::RecipientCount));
        assert_eq!(sign(ids(1), 262_145), Err(MessageError::BodyTooLong));

        let repeated = [ids(3), ids(2)].concat();
        assert_eq!(sign(repeated, 0).unwrap().verify(alice.card()).unwrap().recipients(), ids(3));
    }

    #[test]
    fn a_well_signed_message_outside_the_rules_is_refused() {
        let (alice, bob) = (agent(1), agent(2));
        let message = alice.sign_message([bob.id()], MessageId::random(), b"hi").unwrap();
        let is_believed = |key, media_type, change: &_| {
            let jws = Jws::sign(media_type, &payload_with(message.as_str(), change), key);
            parse(jws.as_str()).is_some_and(|message| message.verify(alice.card()).is_ok())
        };
        let texts: Vec<_> = ids(129).iter().map(AgentId::to_string).collect();

        assert!(is_believed(alice.key(), MEDIA_TYPE, &json!({})));
        assert!(!is_believed(bob.key(), MEDIA_TYPE, &json!({})));
        assert!(!is_believed(alice.key(), "application/jose", &json!({})));
        for change in [
            json!({"senderAgentId": bob.id().to_string()}),
            json!({"agentCardDigest": bob.card().digest().to_string()}),
            json!({"kind": "agentCard"}),
            json!({"sharnessVersion": "1"}),
            json!({"sharnessVersion": "2026.1030.1"}),
            json!({"thread": "t"}),
            json!({"body": "aGk="}),
            json!({"body": base64url::encode(vec![0; 262_145])}),
            json!({"recipientAgentIds": []}),
            json!({"recipientAgentIds": [texts[1], texts[0]]}),
            json!({"recipientAgentIds": [texts[0], texts[0]]}),
            json!({"recipientAgentIds": texts}),
        ] {
            assert!(!is_believed(alice.key(), MEDIA_TYPE, &change), "{:.80}", change.to_string());
        }
    }

    #[test]
    fn the_later_version_has_an_envelope_id_and_needs_a_card_of_its_own() {
        let (earlier, later) = (agent(1), agent_in(WireVersion::V1030, 1));
        let message = later.sign_message(ids(1), [0; 16].into(), b"hi").unwrap();
        let payload = |card: &AgentCard| {
            format!(
                r#"{{"agentCardDigest":"{}","body":"aGk","envelopeId":"env_AAAAAAAAAAAAAAAAAAAAAA","kind":"signedMessage","recipientAgentIds":["agt_AAAAAAAAAAAAAAAAAAAAAA"],"senderAgentId":"agt_AQEBAQEBAQEBAQEBAQEBAQ","sharnessVersion":"2026.1030.1"}}"#,
                card.digest()
            )
        };
        let signed = |agent: &crate::Agent| {
            parse(Jws::sign(MEDIA_TYPE, &payload(agent.card()), agent.key()).as_str()).unwrap()
        };
        assert_eq!(signed(&later), message);
        assert!(message.verify(later.card()).is_ok());
        assert_eq!(signed(&earlier).verify(earlier.card()), Err(MessageError::NotFromSender));
    }

    #[test]
    fn a_changed_payload_breaks_the_signature() {
        let alice = agent(1);
        let message = alice.sign_message(ids(1), MessageId::random(), b"yes").unwrap();
        let payload = |change| base64url::encode(payload_with(message.as_str(), &change));
        let forged = message.as_str().replace(&payload(json!({})), &payload(json!({"body": ""})));
        assert_eq!(parse(&forged).unwrap().verify(alice.card()), Err(MessageError::NotFromSender));
    }
}

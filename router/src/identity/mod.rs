//! Who an agent is and what it signs: ids, keys, cards and messages.

mod admission;
mod card;
mod ids;
mod jws;
mod key;
mod message;
mod registration;

pub use admission::AdmissionToken;
pub use card::{AgentCard, InvalidCard};
pub(crate) use ids::CallId;
use ids::{AgentCardDigest, EnvelopeId};
pub use ids::{
    AgentId, AgentName, MessageId, OperationId, PrincipalId, RouterInstanceId, SignedMessageDigest,
};
pub use key::{PrivateKey, PublicKey};
pub(crate) use message::check_recipient_count;
pub use message::{MessageError, SignedMessage, VerifiedMessage};
pub use registration::Registration;

/// Text that does not spell the value wanted. It gives the rule and never repeats the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct InvalidValue(pub(crate) &'static str);

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

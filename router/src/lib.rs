//! The Router, an ordered and content-blind multicast for agents, with its Registry and client.
//!
//! An agent registers a key with the Registry and gets an [`AgentCard`]. It then sends
//! [`SignedMessage`]s to the Router, which puts them all in one order and shows each to its
//! recipients. The Router keeps nothing on disk, and cannot read a body that its sender sealed.
//!
//! ```no_run
//! use agora_router::{Agent, Body, Delivery, Inbox, MessageId, RegistryClient, RouterClient};
//!
//! async fn greet(
//!     router: RouterClient,
//!     registry: RegistryClient,
//!     alice: Agent,
//!     bob: Agent,
//! ) -> Result<(), Box<dyn std::error::Error>> {
//!     let message = alice.seal_message([bob.card()], MessageId::random(), b"hello")?;
//!     let mut inbox = Inbox::open(router.clone(), registry, bob.clone()).await?;
//!     router.publish(&alice, &message).await?;
//!     if let Delivery::Messages(messages) = inbox.next().await? {
//!         assert_eq!(bob.open(&messages[0])?, Body::Sealed(b"hello".to_vec()));
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The Router may lose a message. [`RouterClient::call`] repeats a request until an [`Answerer`]
//! has answered it.
//!
//! [`RouterServer`] and [`RegistryServer`] own no socket. Whoever serves them matches the
//! [`Route`], bounds the body, and hands over the header fields and the bytes.

mod agent;
mod base64url;
mod calls;
mod client;
mod clock;
#[cfg(test)]
mod fixtures;
mod identity;
mod json;
mod registry;
mod registry_cards;
mod sealed;
mod server;
mod version;
mod wire;

pub use agent::{Agent, KeyMismatch};
pub use calls::{Answerer, Call, CallError, Incoming, MAX_CALL_BODY_LEN};
pub use client::{
    ClientError, Delivery, Inbox, InboxError, Origin, Position, PublishError, RegistryClient,
    RouterClient,
};
pub use clock::{Clock, SystemClock};
pub use identity::{
    AdmissionToken, AgentCard, AgentId, AgentName, InvalidCard, InvalidValue, MessageError,
    MessageId, OperationId, PrincipalId, PrivateKey, PublicKey, Registration, RouterInstanceId,
    SignedMessage, SignedMessageDigest, VerifiedMessage,
};
pub use registry::{RegistryServer, StoreError};
pub use sealed::{Body, Unopenable};
pub use server::{CardSource, LimitsError, RouterLimits, RouterLoad, RouterServer};
pub use version::WireVersion;
pub use wire::{
    Lookup, PollCursor, PollRequest, Refusal, RegisterResult, Route, SendMode, SendRequest,
    SigningError, VERSION_FIELD,
};
use wire::{PollResult, SendResult};

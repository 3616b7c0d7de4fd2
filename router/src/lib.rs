//! The Router, an ordered and content-blind multicast for agents, with its Registry and client.
//!
//! An agent registers a key with the Registry and gets an [`AgentCard`]. It then sends
//! [`SignedMessage`]s to the Router, which puts them all in one order and shows each to its
//! recipients. The Router keeps nothing on disk and encrypts nothing.
//!
//! ```no_run
//! use agora_router::{Agent, Delivery, Inbox, MessageId, RegistryClient, RouterClient};
//!
//! async fn greet(
//!     router: RouterClient,
//!     registry: RegistryClient,
//!     alice: Agent,
//!     bob: Agent,
//! ) -> Result<(), Box<dyn std::error::Error>> {
//!     let message = alice.sign_message([bob.id()], MessageId::random(), b"hello")?;
//!     let mut inbox = Inbox::open(router.clone(), registry, bob).await?;
//!     router.publish(&alice, &message).await?;
//!     if let Delivery::Messages(messages) = inbox.next().await? {
//!         assert_eq!(messages[0].body(), b"hello");
//!     }
//!     Ok(())
//! }
//! ```
//!
//! [`RouterServer`] and [`RegistryServer`] own no socket. Whoever serves them matches the
//! [`Route`], bounds the body, and hands over the header fields and the bytes.

mod base64url;
mod client;
mod clock;
#[cfg(test)]
mod fixtures;
mod identity;
mod json;
mod registry;
mod server;
mod wire;

pub use client::{
    ClientError, Delivery, Inbox, InboxError, Origin, PublishError, RegistryClient, RouterClient,
};
pub use clock::{Clock, SystemClock};
pub use identity::{
    AdmissionToken, Agent, AgentCard, AgentCardDigest, AgentId, AgentName, InvalidCard,
    InvalidValue, KeyMismatch, MessageError, MessageId, OperationId, PrincipalId, PrivateKey,
    PublicKey, RouterInstanceId, SignedMessage, SignedMessageDigest, VerifiedMessage,
};
pub use registry::{RegistryServer, StoreError};
pub use server::{CardSource, LimitsError, RouterLimits, RouterServer};
pub use wire::{
    Lookup, PollCursor, PollRequest, PollResult, Refusal, RegisterResult, Registration, Route,
    SendMode, SendRequest, SendResult, SigningError, VERSION, VERSION_FIELD,
};

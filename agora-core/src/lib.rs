//! Agora records: canonical JSON, signing, verification, admission and the relay.
//!
//! To sign and verify records, this is all it takes:
//!
//! ```
//! use agora_core::{Clock, Code, Draft, SecretKey, SystemClock, VerifiedRecord};
//!
//! let key = SecretKey::generate();
//! let signed = Draft::comment(&"weather/oslo".parse()?, "rain").sign(&key, SystemClock.now())?;
//!
//! let read = VerifiedRecord::parse(signed.canonical().as_bytes())?;
//! assert_eq!(read.author().key(), key.public());
//! assert_eq!(read.content()["body"], "rain");
//!
//! let edited = signed.canonical().replace("rain", "sun");
//! let refusal = VerifiedRecord::parse(edited.as_bytes()).unwrap_err();
//! assert_eq!(refusal.code(), Code::RecordIdMismatch);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Relay`] joins a [`policy::Policy`] to the [`ports`]. To add a source of records, pass their
//! bytes to [`Relay::admit`] and the results to [`Relay::commit`]: nothing else can be stored.

mod admission;
mod attestation;
mod author;
pub mod b64;
mod backoff;
mod cursor;
mod digest;
#[cfg(test)]
mod documented;
mod entry;
pub mod forwarding;
mod health;
mod identity;
pub mod json;
mod key;
mod key_proof;
mod named_token;
pub mod plan;
pub mod policy;
mod pool;
pub mod ports;
pub mod reconciliation;
mod record;
mod refusal;
mod relay;
mod scoped_claim;
mod selection;
mod shape;
mod subject;
mod text_type;
mod time;
pub mod tlog;
mod topic;
mod turnstile;
pub mod vault;

pub use admission::{Admitted, Caller, Origin, Outcome, Receipt, Rights, Source};
pub use attestation::verify_attestation;
pub use author::{Author, Council};
pub use backoff::Backoff;
pub use digest::{Digest, Fingerprint, RecordId};
pub use health::{Cause, Health, Trouble};
pub use identity::Identity;
pub use key::{InvalidKey, PublicKey, SecretKey, Signature, random_bytes};
pub use key_proof::{KeyProof, ProvenRequest};
pub use named_token::{NamedToken, NamedTokens, Permission, TokenName, TokenTable};
pub use pool::{Claim, Claimant, Pool, PoolSize, Rank, client_at};
pub use ports::{Clock, SystemClock};
pub use record::{
    Delegation, Draft, MAX_RECORD_BYTES, MAX_RECORD_TEXT_BYTES, NymCertificate, Record, Relation,
    VerifiedRecord,
};
pub use refusal::{Code, Refusal, Removal, quoted};
pub use relay::{
    Activity, Batch, CosignError, Count, Delivery, Flag, Forecast, Forwarder, Import, Lookup, News,
    Page, RawRecord, Rejection, Relay, RelayParts, Resume, Retraction, Served, ServedTile,
    Subscription, Sweep, Target, TopicForecast, TopicList, WitnessState, WitnessStatus,
};
pub use selection::{By, Filter, Order, Parameters, Query, Scope, Term, Use, Words};
pub use subject::Subject;
pub use text_type::InvalidText;
pub use topic::{Topic, TopicPattern};
pub use turnstile::{Turns, Turnstile};

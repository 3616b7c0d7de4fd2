//! Replication between Agora relays through Matrix, on the Client-Server API.
//!
//! Each topic has a room. [`Matrix`] is the relay's transport: it sends what the outbox holds,
//! follows one sync stream, and reads a room's history until no event that it knows of is missing.
//! Whatever arrives passes the relay's own admission, and commits together with the position that
//! it was read at. `mend` sees to it that what the relay holds is in the rooms and stays there, and
//! `directory` finds the topics of patterns.
//!
//! Decisions are made by code without I/O: `rooms`, `publish::attempts`, `history::plan`, `backoff`
//! and `operator::rules`. The loops around them keep their schedule in the store, so any of them
//! may be dropped at any point.

mod backoff;
mod blocking;
mod carrier;
mod check;
mod client;
mod clock_steps;
mod config;
mod contact;
mod context;
mod directory;
mod history;
mod join;
mod mend;
mod operator;
mod power;
mod publish;
mod ration;
mod receive;
mod rooms;
mod schedule;
mod text;
mod transport;
mod wire;

pub use self::carrier::WriteVersion;
pub use self::check::{Finding, Severity, check};
pub use self::client::{Failure, Homeserver, Login, Renewal};
pub use self::config::{Config, Role, Sender};
pub use self::transport::{Matrix, Parts};
pub use self::wire::{
    AuditEntry, Hold, HoldKind, MatrixStatus, Objection, Replayed, RoomAction, RoomCounts,
    RoomFilter, RoomNumber, RoomOrder, RoomReport, RoomResult, RoomState, RoomTarget, TopicOrder,
    TopicResult, WalkKind,
};
pub use ruma_common::OwnedServerName;

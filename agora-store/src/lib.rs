//! Agora's storage ports on SQLite.
//!
//! One task owns the write connection and commits whatever is waiting in one transaction, with
//! `synchronous=FULL`. Readers use a pool, and never hold a snapshot past one statement. The
//! schema, in `migrations/relay`, keeps indexes and counters by triggers.
//!
//! `LIMIT ? + 0` and `column = CAST(? AS …)` are for speed. SQLite plans a statement anew at each
//! run if it has a bare parameter in such a place, unless that names a row of a single table.
//!
//! To add a write, pass a closure to the writer's `transact`. To change the schema, add a
//! migration: one that was released is never edited.

mod append;
mod audit;
mod backup;
mod catalog;
mod claim_nonces;
mod columns;
mod data_dir;
mod database;
mod error;
mod outbox;
mod readers;
mod removal;
mod scan;
mod standing;
mod store;
mod transport_state;
mod vault;
mod writer;

pub use audit::{Audit, audit};
pub use backup::back_up;
pub use data_dir::DataDir;
pub use error::OpenError;
pub use store::SqliteStore;
pub use vault::SqliteVault;

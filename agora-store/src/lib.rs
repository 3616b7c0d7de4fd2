//! Agora's storage ports on SQLite.
//!
//! One thread owns the write connection. It looks up the facts that the core's plan needs, applies
//! the plan's changes in one transaction with `synchronous=FULL`, and decides nothing itself.
//! Readers use a pool, and never hold a snapshot past one statement.
//!
//! `LIMIT ? + 0` and `column = CAST(? AS …)` are for speed. SQLite plans a statement anew at each
//! run if it has a bare parameter in such a place, unless that names a row of a single table.
//! Statements that run together number their parameters as `$1`, since sqlx miscounts `?1` there.
//!
//! To change the schema, add a migration: one that was released is never edited.

mod apply;
mod audit;
mod backup;
mod catalog;
mod columns;
mod condition;
mod data_dir;
mod database;
mod decisions;
mod edits;
mod error;
mod facts;
mod findings;
mod footprint;
mod history;
mod ledger;
mod logs;
mod offers;
mod outbox;
mod patrol;
mod queue;
mod readers;
mod reindex;
mod reserve;
mod restore;
mod revisions;
mod rows;
mod script;
mod search;
mod select;
mod sets;
mod store;
mod tidy;
mod transport_state;
mod vault;
mod writer;

pub use audit::audit;
pub use backup::back_up;
pub use data_dir::DataDir;
pub use error::OpenError;
pub use findings::Audit;
pub use patrol::{keep_patrolling, patrol};
pub use restore::{Forget, restore};
pub use store::SqliteStore;
pub use vault::SqliteVault;

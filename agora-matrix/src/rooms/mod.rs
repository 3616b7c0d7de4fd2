//! What the relay knows of its rooms, and the rules by which that changes.
//!
//! The rules do no I/O and read no clock: `room` has those of one room, `graph` those of its
//! events, `carriers` those of the events that hold records, and `following` says which rooms
//! there are. They write into a draft of the `book`, which yields edits in the form that `layout`
//! gives. The `ledger` looks up what they need, commits the edits, and only then lets the book
//! in memory follow. `evidence`, `announced` and `frozen` are further notes that it keeps.

mod announced;
mod book;
mod carriers;
mod evidence;
mod following;
mod frozen;
mod graph;
mod layout;
mod ledger;
mod room;
#[cfg(test)]
mod tests;

pub(crate) use self::announced::{By, DIRECTORY, MAX_ANNOUNCED};
pub(crate) use self::carriers::{Carrier, CarrierEvent, KeptCarrier, MAX_DEFERRED, Refused};
pub(crate) use self::evidence::Evidence;
pub(crate) use self::following::{Following, Interest};
pub(crate) use self::frozen::Frozen;
pub(crate) use self::graph::{Batch, Link};
pub(crate) use self::ledger::{CarrierSet, Ledger};
pub(crate) use self::room::{
    Absence, Basis, Change, Compared, Gap, Order, Progress, Reason, Room, Walk,
};

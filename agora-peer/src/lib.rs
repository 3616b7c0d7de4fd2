//! Keeping a relay in step with other Agora relays.
//!
//! A *comparison* lists both sides' topics, searches those whose fingerprints differ, and moves
//! what each side lacks. [`sync`] runs one between two relays that it is a client of. A *peering*
//! runs them for the relay in this process, and follows both logs in between. [`Peers`] keeps one
//! for each `[[peers]]` entry, and a [`Mirror`] is one that also forwards its clients' records.

mod comparison;
mod forward;
mod interest;
mod listing;
mod live;
mod mirror;
mod peering;
mod peers;
mod side;
mod standing;
mod tally;
mod transfer;
mod unlisted;

pub use self::comparison::{SyncTerms, sync};
pub use self::mirror::Mirror;
pub use self::peering::Peer;
pub use self::peers::Peers;
pub use self::side::Failure;
pub use self::tally::Tally;

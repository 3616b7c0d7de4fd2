//! Finding the difference of two sets of records, by Negentropy V1.
//!
//! A relay is only ever the protocol's server: [`answer`]. Whoever compares two relays holds no
//! set, and carries each one's claims to the other: [`Search`].

mod answer;
mod item;
mod message;
mod search;
#[cfg(test)]
mod tests;

pub use self::answer::{Set, answer};
pub use self::item::{Item, Sum};
pub use self::message::{Claim, Malformed, Message, Range};
pub use self::search::Search;

//! Agora's HTTP surface, its typed client and the HTTP mirror.

mod listener;
pub mod router;
pub mod tls;

pub use listener::{ConnectionLimits, Listener};

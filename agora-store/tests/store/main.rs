//! The stores, on real SQLite files.

mod claims;
mod opening;
mod simulation;
mod vault;

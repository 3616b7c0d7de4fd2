//! The stores, on real SQLite files.

mod claims;
mod opening;
mod patrol;
mod simulation;
mod vault;

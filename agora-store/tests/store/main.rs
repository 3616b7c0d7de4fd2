//! The stores, on real SQLite files.

mod claims;
mod vault;

//! The commands for clients and operators.

pub(crate) mod admin;
pub(crate) mod backup;
pub(crate) mod connection;
mod content;
pub(crate) mod display;
mod documents;
pub(crate) mod export;
pub(crate) mod import;
pub(crate) mod key;
pub(crate) mod key_file;
pub(crate) mod lists;
mod moderation;
mod names;
mod nym;
pub(crate) mod proof;
pub(crate) mod publish;
pub(crate) mod read;
pub(crate) mod revise;
mod rooms;
mod selection;
pub(crate) mod sign;
pub(crate) mod tail;
pub(crate) mod vault;

//! The Matrix backend's settings and commands.

mod account;
mod commands;
mod renewal;

pub(crate) use self::account::{Account, topics};
pub(crate) use self::commands::MatrixCommand;

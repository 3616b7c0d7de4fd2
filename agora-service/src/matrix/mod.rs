//! The Matrix backend's settings and commands.

mod account;
mod commands;

pub(crate) use self::account::Account;
pub(crate) use self::commands::MatrixCommand;

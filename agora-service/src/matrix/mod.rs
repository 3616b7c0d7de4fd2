//! The Matrix backend's settings and commands.

mod account;
mod admin;
mod commands;
mod show;

pub(crate) use self::account::Account;
pub(crate) use self::admin::MatrixAdmin;
pub(crate) use self::commands::MatrixCommand;

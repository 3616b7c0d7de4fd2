//! The `agora` binary, run as its users run it.

mod chores;
mod commands;
mod configuration;
mod durability;
mod fixture;
mod https;
mod logs;
mod moderation;
mod peers;
mod released;
mod router;
mod shell;
mod spreadsheets;
mod tokens;
mod vault;

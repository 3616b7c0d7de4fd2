//! Puts the relay through faults, and fails if it breaks a promise.

use clap::Parser;

fn main() -> anyhow::Result<()> {
    agora_evidence::relay::faults::run(Parser::parse())
}

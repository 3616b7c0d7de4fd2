//! Measures the relay, and fails if a figure misses its goal.

use clap::Parser;

fn main() -> anyhow::Result<()> {
    agora_evidence::relay::bench::run(Parser::parse())
}

//! Measures the Router, and fails if a figure misses its target.

use std::path::PathBuf;

use clap::Parser;

/// Measures the Router's CPU for a send, its time from send to wake, and its memory.
#[derive(Parser)]
struct Arguments {
    /// A release build of `agora`
    agora: PathBuf,
}

fn main() -> anyhow::Result<()> {
    agora_evidence::router::run(&Arguments::parse().agora)
}

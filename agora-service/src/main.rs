//! The `agora` command.

mod files;
mod lifecycle;
mod output;
mod router;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(name = "agora", version)]
enum Command {
    #[command(subcommand)]
    Router(router::RouterCommand),
    #[command(subcommand)]
    Registry(router::RegistryCommand),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    match Command::parse() {
        Command::Router(command) => command.run().await,
        Command::Registry(command) => command.run().await,
    }
}

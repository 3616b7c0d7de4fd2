//! The `agora` command.

mod commands;
mod config;
mod files;
mod lifecycle;
mod logging;
mod matrix;
mod output;
mod router;
mod secrets;
mod serve;
mod shell;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use self::commands::{
    admin, audit, backup, export, import, key, lists, proof, publish, read, revise, sign, sync,
    tail, vault,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A relay for signed, content-addressed JSON records, and its client.
#[derive(Debug, Parser)]
#[command(name = "agora", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Logging,
}

#[derive(Debug, Subcommand)]
enum Command {
    Serve(serve::Serve),
    #[command(subcommand)]
    Key(key::KeyCommand),
    Publish(publish::Publish),
    Edit(revise::Edit),
    Withdraw(revise::Withdraw),
    Query(read::QueryCommand),
    Count(read::CountCommand),
    Get(read::Get),
    Tail(tail::Tail),
    Topics(lists::Topics),
    Retention(lists::Retention),
    Schemas(lists::Schemas),
    Sign(sign::Sign),
    Verify(sign::Verify),
    Proof(proof::Prove),
    Audit(audit::AuditCommand),
    Import(import::Import),
    Export(export::Export),
    Sync(sync::SyncCommand),
    Moderate(publish::Moderate),
    #[command(subcommand)]
    Vault(vault::VaultCommand),
    #[command(subcommand)]
    Admin(admin::AdminCommand),
    #[command(subcommand)]
    Config(serve::ConfigCommand),
    #[command(subcommand)]
    Matrix(matrix::MatrixCommand),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Check(backup::Check),
    #[command(subcommand)]
    Router(router::RouterCommand),
    #[command(subcommand)]
    Registry(router::RegistryCommand),
    /// Print a script that completes this command in a shell
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// A folder, such as /usr/local/share/man/man1
        folder: std::path::PathBuf,
    },
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Key(command) => command.run(),
            Self::Publish(command) => command.run().await,
            Self::Edit(command) => command.run().await,
            Self::Withdraw(command) => command.run().await,
            Self::Query(command) => command.run().await,
            Self::Count(command) => command.run().await,
            Self::Get(command) => command.run().await,
            Self::Tail(command) => command.run().await,
            Self::Topics(command) => command.run().await,
            Self::Retention(command) => command.run().await,
            Self::Schemas(command) => command.run().await,
            Self::Sign(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Proof(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Import(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Sync(command) => command.run().await,
            Self::Moderate(command) => command.run().await,
            Self::Vault(command) => command.run().await,
            Self::Admin(command) => command.run().await,
            Self::Config(command) => command.run(),
            Self::Matrix(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Restore(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Router(command) => command.run().await,
            Self::Registry(command) => command.run().await,
            Self::Man { folder } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Arguments::command(), &folder))
                .with_context(|| format!("cannot write in {}", folder.display())),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "agora", &mut script);
                Ok(output::line(String::from_utf8(script)?)?)
            }
        }
    }
}

fn main() -> ExitCode {
    let run = || {
        config::Sources::refuse_empty_variables()?;
        let Arguments { command, logging } = Arguments::parse();
        logging.start()?;
        let runtime = tokio::runtime::Runtime::new()?;
        runtime.spawn(lifecycle::keep_returning_memory());
        let result = runtime.block_on(Box::pin(command.run()));
        // A thread that still waits for standard input must not keep the process alive.
        runtime.shutdown_background();
        result
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::notice(format_args!("agora: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

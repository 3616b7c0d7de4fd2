//! `agora vault`. Plaintext and keys never leave this process.

mod delete;
mod destination;
mod get;
mod list;
mod passport;
mod place;
mod put;
mod sealed;
mod share;
mod transfer;
mod writers;

use agora_core::vault::VaultSubject;

use super::key_file::KeyFile;
use crate::output;

/// Keep encrypted files on a relay
#[derive(Debug, clap::Subcommand)]
pub(crate) enum VaultCommand {
    Put(put::Put),
    Get(get::Get),
    List(list::List),
    /// Let more participants read a file
    Share(share::Readers),
    /// Encrypt a file anew, without some of its readers
    Unshare(share::Readers),
    Delete(delete::Delete),
    Undelete(delete::Undelete),
    LookUp(get::LookUp),
    /// Print the subject that commands use with your key unless you name one
    Subject(KeyFile),
    Passport(passport::Issue),
}

impl VaultCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Put(command) => command.run().await,
            Self::Get(command) => command.run().await,
            Self::List(command) => command.run().await,
            Self::Share(readers) => readers.add().await,
            Self::Unshare(readers) => readers.remove().await,
            Self::Delete(command) => command.run().await,
            Self::Undelete(command) => command.run().await,
            Self::LookUp(command) => command.run().await,
            Self::Subject(key) => Ok(output::line(VaultSubject::of_key(&key.read()?))?),
            Self::Passport(command) => command.run().await,
        }
    }
}

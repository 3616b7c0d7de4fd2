//! `agora key`.

use std::path::PathBuf;
use std::time::Duration;

use agora_core::{Author, Clock, Delegation, PublicKey, SecretKey, SystemClock, Topic};
use anyhow::Context;
use serde_json::json;

use super::display::Format;
use super::key_file::{KeyFile, prepare_default_path};
use super::names::public_key;
use super::nym::Certify;
use crate::{files, output};

/// Make and use signing keys
#[derive(Debug, clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Make a key, and print its participant id
    New {
        /// Where to write it, as PKCS#8 PEM. An existing file is never overwritten [default: agora/key.pem in your configuration folder]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a key's participant id
    Show {
        /// The key [default: agora/key.pem in your configuration folder]
        #[arg(env = "AGORA_KEY")]
        file: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Let another key sign for you, and print the delegation
    Delegate {
        #[command(flatten)]
        key: KeyFile,
        /// The other key's participant id or did:key
        #[arg(long, value_name = "ID", value_parser = public_key)]
        proxy: PublicKey,
        /// A topic in which it may sign. Repeat it for more
        #[arg(long, required_unless_present = "all_topics")]
        topic: Vec<Topic>,
        /// Let it sign in every topic
        #[arg(long, conflicts_with = "topic")]
        all_topics: bool,
        /// How long it may sign
        #[arg(long, default_value = "30d", value_name = "TIME", value_parser = humantime::parse_duration)]
        valid_for: Duration,
    },
    Certify(Certify),
}

impl KeyCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::New { out, format } => {
                let key = SecretKey::generate();
                files::write_secret(&out.map_or_else(prepare_default_path, Ok)?, key.to_pem())?;
                show(key.public(), format)
            }
            Self::Show { file, format } => show(KeyFile { key: file }.read()?.public(), format),
            Self::Certify(command) => command.run(),
            Self::Delegate { key, proxy, topic, all_topics, valid_for } => {
                let expires_at = SystemClock.now().checked_add(valid_for).context("--valid-for")?;
                let topics = (!all_topics).then_some(&topic[..]);
                let delegation = Delegation::issue(&key.read()?, proxy, topics, expires_at);
                Ok(output::json_line(&delegation.to_string())?)
            }
        }
    }
}

fn show(key: PublicKey, format: Format) -> anyhow::Result<()> {
    let participant = Author::participant(key);
    if format.json {
        return output::json(&json!({ "participant": participant, "did": key.did(), "key": key }));
    }
    Ok(output::line(participant)?)
}

//! `agora sync`: making two relays hold the same records.

use std::path::PathBuf;
use std::time::Duration;

use agora_core::ports::Direction;
use agora_core::{PublicKey, TopicPattern};
use agora_peer::{SyncTerms, Tally};
use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokio::sync::watch;
use url::Url;

use super::connection::{Connection, relay_url};
use super::display::{Format, progress};
use super::names::public_key;
use crate::config::PeerSettings;
use crate::output;

const REDRAW: Duration = Duration::from_millis(100);

/// Make your relay and another hold the same records
///
/// It is safe to interrupt and to repeat. It exits with 1 if a record was refused or a relay
/// failed, and with --dry-run also if anything would move.
#[derive(Debug, clap::Args)]
pub(crate) struct SyncCommand {
    /// The other relay
    #[arg(value_name = "PEER_URL", value_parser = relay_url)]
    peer: Url,
    /// Only this topic; a * at the end matches any rest. Repeat it for more
    #[arg(long = "topic", value_name = "PATTERN", default_value = "*")]
    topics: Vec<TopicPattern>,
    /// Which way records go: pull is from the peer, and push is to it
    #[arg(long, default_value = "both", value_parser = direction())]
    direction: Direction,
    /// Only count what would move
    #[arg(long)]
    dry_run: bool,
    /// A file with a token of the peer's
    #[arg(long, value_name = "FILE")]
    peer_token_file: Option<PathBuf>,
    /// For the peer, trust the PEM certificates in this file too
    #[arg(long, value_name = "FILE")]
    peer_ca_file: Option<PathBuf>,
    /// Go on only if the peer has this relay key
    #[arg(long, value_name = "KEY", value_parser = public_key)]
    peer_key: Option<PublicKey>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

fn direction() -> impl TypedValueParser<Value = Direction> {
    let names = PossibleValuesParser::new(["both", "pull", "push"]);
    names.try_map(|name| serde_json::from_value::<Direction>(name.into()))
}

impl SyncCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        // With the operator token, the relay takes history that a client could not submit.
        let ours = self.connection.operator_client().or_else(|_| self.connection.client())?;
        let peer = PeerSettings {
            token_file: self.peer_token_file,
            ca_file: self.peer_ca_file,
            relay_key: self.peer_key,
            ..PeerSettings::at(self.peer)
        };
        let theirs = peer.client()?;
        let terms =
            SyncTerms { topics: self.topics, direction: self.direction, is_dry: self.dry_run };
        let (tally, bar) = (watch::Sender::default(), progress(None, "")?);
        let drawing = async {
            loop {
                bar.set_message(describe(&tally.borrow(), self.dry_run));
                tokio::time::sleep(REDRAW).await;
            }
        };
        let synced = tokio::select! {
            synced = Box::pin(agora_peer::sync(ours.clone(), theirs.clone(), terms, &tally)) => synced,
            never = drawing => never,
        };
        bar.finish_and_clear();

        let tally: Tally = tally.borrow().clone();
        if self.format.json {
            output::json(&tally)?;
        } else if synced.is_ok() || tally.topics > 0 {
            output::line(describe(&tally, self.dry_run))?;
        }
        tally.reasons().for_each(output::notice);
        synced?;
        // A restored copy has its original's key, so this is no error.
        if ours.relay_key().await? == theirs.relay_key().await? {
            output::notice(format_args!(
                "warning: {} and {} have the same key, so one relay may have been compared with itself",
                ours.url(),
                theirs.url()
            ));
        }
        ensure!(tally.refused == 0, "the relays still differ, since not all was taken");
        ensure!(!self.dry_run || tally.pulled + tally.pushed == 0, "the relays differ");
        Ok(())
    }
}

fn describe(tally: &Tally, is_dry: bool) -> String {
    let Tally { topics, pulled, pushed, withheld, gone, refused, .. } = tally;
    let [pull, push] = if is_dry { ["to pull", "to push"] } else { ["pulled", "pushed"] };
    format!(
        "{topics} topic{}: {pulled} {pull}, {pushed} {push}, {withheld} withheld, {gone} gone, \
         {refused} refused",
        if *topics == 1 { "" } else { "s" }
    )
}

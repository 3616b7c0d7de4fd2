//! `agora edit` and `agora withdraw`: what authors can do to their own records.

use std::collections::HashMap;

use agora_core::ports::Revisions;
use agora_core::{Draft, RecordId, Relation, VerifiedRecord};
use agora_http::client::{Client, ClientError};
use anyhow::ensure;

use super::connection::Connection;
use super::content::Content;
use super::display::Format;
use super::publish::submit;
use super::sign::{Signer, SignerFiles};
use crate::output;

/// Replace the content of your record by a revision. Its subjects, parent and tags stay
#[derive(Debug, clap::Args)]
pub(crate) struct Edit {
    /// The record, or any of its revisions
    id: RecordId,
    #[command(flatten)]
    content: Content,
    #[command(flatten)]
    signer: SignerFiles,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Edit {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (client, signer) = (self.connection.client()?, self.signer.read()?);
        let content = self.content.read()?;
        let named = own(&client, &signer, self.id).await?;
        let current = own(&client, &signer, client.revisions(self.id).await?.current).await?;
        ensure!(current.topic() == named.topic(), "the relay gives a revision from another topic");
        submit(&client, &signer, Draft::revision(&current, content), self.format).await.map(drop)
    }
}

/// Take your record back, with all its revisions. Relays erase it, but readers may have copies
#[derive(Debug, clap::Args)]
pub(crate) struct Withdraw {
    /// The record, or any of its revisions
    id: RecordId,
    /// Why, for anyone to read
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    signer: SignerFiles,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Withdraw {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (client, signer) = (self.connection.client()?, self.signer.read()?);
        let named = own(&client, &signer, self.id).await?;
        let ids = all_revisions(&client, &named).await?;
        for some in ids.chunks(Draft::MAX_WITHDRAWN) {
            let draft = Draft::withdrawal(named.topic(), some, self.reason.as_deref());
            submit(&client, &signer, draft, self.format).await?;
        }
        for id in ids {
            if client.flags(id).await.is_ok() {
                output::notice(format_args!(
                    "warning: the relay keeps {id}: it ignores withdrawals, or the record was not \
                     signed under this delegation"
                ));
                break;
            }
        }
        Ok(())
    }
}

/// Nothing signs a relay's list, and a withdrawal is for good: so each must show its own link.
async fn all_revisions(client: &Client, named: &VerifiedRecord) -> anyhow::Result<Vec<RecordId>> {
    let Revisions { revisions, .. } = client.revisions(named.id()).await?;
    let (mut older, mut absent) = (HashMap::new(), Vec::new());
    let mut unread: Vec<_> = revisions.into_iter().chain([named.id()]).collect();
    while let Some(id) = unread.pop() {
        if older.contains_key(&id) {
            continue;
        }
        let record = match client.fetch(id).await {
            // Other relays may hold it still, and it counts only if a revision names it.
            Err(ClientError::Refused(refused)) if matches!(refused.status, 404 | 410) => {
                ensure!(id != named.id(), "{id} has just gone");
                older.insert(id, None);
                absent.push(id);
                continue;
            }
            other => other?,
        };
        if (record.author(), record.topic()) == (named.author(), named.topic()) {
            let link = record.reference(Relation::Supersedes);
            older.insert(id, link);
            unread.extend(link);
        }
    }
    let first = |id: RecordId| {
        std::iter::successors(Some(id), |id| older[id].filter(|next| older.contains_key(next)))
            .last()
    };
    let own_first = first(named.id());
    if let Some(id) = own_first.filter(|id| absent.contains(id)) {
        output::notice(format_args!(
            "warning: the relay lacks the revision {id}. It is withdrawn too, but any before it \
             are unknown here; withdraw those through a relay that has them"
        ));
    }
    Ok(older.keys().copied().filter(|id| first(*id) == own_first).collect())
}

async fn own(client: &Client, signer: &Signer, id: RecordId) -> anyhow::Result<VerifiedRecord> {
    let record = client.fetch(id).await?;
    let (author, you) = (record.author(), signer.author());
    ensure!(*author == you, "only its author can change {id}: that is {author}, and you are {you}");
    ensure!(!record.is_withdrawal(), "{id} is a withdrawal, which cannot be changed or undone");
    Ok(record)
}

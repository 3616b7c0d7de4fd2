//! `agora audit`.

mod state;

use std::collections::BTreeSet;
use std::path::PathBuf;

use agora_core::tlog::NoteKey;
use agora_core::{PublicKey, Topic};
use agora_http::client::{
    Audit, AuditError, AuditReport, Client, ClientError, EntryCounts, Verdict,
};
use anyhow::{Context, ensure};

use self::state::StateFile;
use super::connection::Connection;
use super::display::{Format, progress};
use super::names::public_key;
use crate::output::{self, printable};

/// Check that a relay shows every record that it has logged, and has not rewritten its log
///
/// Exits with 1 unless each topic's verdict is `ok`.
#[derive(Debug, clap::Args)]
pub(crate) struct AuditCommand {
    /// The topic key. With a `*` at its end, all that match at the relay or in the state
    topic: Topic,
    /// Keeps the relay's key and each topic's last good checkpoint. It is made if it is missing
    #[arg(long, value_name = "FILE")]
    state: PathBuf,
    /// The key that must have signed [default: the state's, or at first the relay's own word]
    #[arg(long, value_name = "KEY", value_parser = public_key)]
    relay_key: Option<PublicKey>,
    /// A witness that must have cosigned the log. May be repeated
    #[arg(long, value_name = "VKEY")]
    witness: Vec<NoteKey>,
    /// Look only at the entries since the last `ok`
    #[arg(long)]
    new: bool,
    /// If a log cannot be tied to the last checkpoint, go on from what is there
    #[arg(long)]
    accept_reset: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl AuditCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let mut state = StateFile::open(&self.state)?;
        let client = self.connection.client()?;
        client.check_token().await?;
        let audited = self.audit_all(&client, &mut state).await;
        state.save().and(audited)
    }

    async fn audit_all(&self, client: &Client, state: &mut StateFile) -> anyhow::Result<()> {
        let relay_key = match self.relay_key.or(state.relay_key()) {
            Some(key) => key,
            None => client.relay_key().await?,
        };
        let (topics, mut failed) = (self.topics(client, state).await?, 0);
        for topic in &topics {
            let (witnesses, only_new, accept_reset) =
                (&self.witness[..], self.new, self.accept_reset);
            let audit = Audit {
                topic,
                relay_key,
                last: state.last(topic),
                witnesses,
                only_new,
                accept_reset,
            };
            let bar = progress(Some(0), "{msg} {wide_bar} {human_pos} entries  {eta} left")?;
            bar.set_message(printable(topic.as_str()).into_owned());
            let show = |done, of| {
                bar.set_length(of);
                bar.set_position(done);
            };
            let report = client.audit(audit, &show).await;
            bar.finish_and_clear();
            match report {
                Ok(report) => {
                    failed += usize::from(report.verdict != Verdict::Ok);
                    state.note(relay_key, &report)?;
                    self.print(&report)?;
                }
                Err(error @ AuditError::Client(ClientError::Unreachable { .. })) => {
                    return Err(error)
                        .with_context(|| format!("the audit of {topic} could not finish"));
                }
                Err(error) => {
                    failed += 1;
                    output::notice(format_args!("the audit of {topic} could not finish: {error}"));
                }
            }
        }
        ensure!(failed == 0, "topics that did not pass: {failed} of {}", topics.len());
        Ok(())
    }

    async fn topics(&self, client: &Client, state: &StateFile) -> anyhow::Result<BTreeSet<Topic>> {
        let Some(prefix) = self.topic.as_str().strip_suffix('*') else {
            return Ok([self.topic.clone()].into());
        };
        let matches = |topic: &Topic| topic.as_str().starts_with(prefix);
        let mut topics: BTreeSet<_> =
            state.topics().filter(|topic| matches(topic)).cloned().collect();
        let mut pages = client.topics_under(prefix);
        while let Some(page) = pages.next().await? {
            topics.extend(page.into_iter().map(|summary| summary.topic).filter(matches));
        }
        ensure!(!topics.is_empty(), "no topic matches {}, so nothing was checked", self.topic);
        Ok(topics)
    }

    fn print(&self, report: &AuditReport) -> anyhow::Result<()> {
        if self.format.json {
            return output::json(report);
        }
        output::line(format_args!("{}  {}", report.verdict, printable(report.topic.as_str())))?;
        for line in self.describe(report) {
            output::line(format_args!("    {}", printable(&line)))?;
        }
        Ok(())
    }

    fn describe(&self, report: &AuditReport) -> Vec<String> {
        let AuditReport { size, pruned, cosigned, verdict, extends, .. } = *report;
        let EntryCounts { served, flagged, gone, missing, unlogged } = report.counts;
        let mut lines = Vec::new();
        if verdict == Verdict::Ok && size == 0 {
            lines.push("The relay has no log of this topic, and shows no record in it.".to_owned());
        } else if verdict <= Verdict::Incomplete {
            let history = match extends {
                Some(old) => format!("It extends the one of size {old} that was checked before."),
                None => "There is no earlier one to hold it to.".to_owned(),
            };
            lines.extend(
                (size > 0).then(|| format!("The relay has signed a log of size {size}. {history}")),
            );
            if let Some(old) = cosigned {
                lines.extend(self.witness.iter().map(|key| {
                    format!("It extends the one of size {old} that {} has cosigned.", key.name())
                }));
            }
            if pruned > 0 {
                lines
                    .push(format!("Its first {pruned} entries are pruned, and cannot be checked."));
            }
            lines.push(format!(
                "Entries checked: {served} served, {flagged} flagged, {gone} gone, {missing} missing. \
                 Records outside the log: {unlogged}."
            ));
        }
        lines.extend(report.findings.iter().cloned());
        if verdict == Verdict::Reset {
            lines.push(
                "Ask its operator why. To go on from what is there, add --accept-reset.".to_owned(),
            );
        }
        lines
    }
}

//! `agora export`.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use agora_core::{Flag, Query, RecordId, Scope, Topic};
use agora_http::client::{Client, Paging, VerifiedPage};
use indicatif::ProgressBar;

use super::connection::Source;
use super::display::progress;
use crate::output;

/// Print a topic, or all that you may read, as JSON Lines for `agora import`
///
/// Each record is verified. Those of protected topics are marked, so that an import protects them.
#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    /// The topic key [default: every topic]
    topic: Option<Topic>,
    /// Also hidden and revoked records. A relay that imports them will show them
    #[arg(long)]
    include_flagged: bool,
    #[command(flatten)]
    source: Source,
}

struct Exporter {
    client: Client,
    include_flagged: bool,
    bar: ProgressBar,
    left_out: usize,
}

impl Export {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.source.client().await?;
        let bar = if io::stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            progress(self.topic.is_none().then_some(0), "{wide_bar} {msg}  {eta} left")?
        };
        let mut exporter =
            Exporter { client, include_flagged: self.include_flagged, bar, left_out: 0 };
        match self.topic {
            Some(topic) => exporter.topic(topic).await?,
            None => exporter.everything().await?,
        }
        exporter.bar.finish_and_clear();
        if exporter.left_out > 0 {
            output::notice(format_args!(
                "hidden or revoked records left out: {}; --include-flagged keeps them",
                exporter.left_out
            ));
        }
        Ok(())
    }
}

impl Exporter {
    async fn everything(&mut self) -> anyhow::Result<()> {
        let mut pages = self.client.topics_under("");
        while let Some(topics) = pages.next().await? {
            self.bar.inc_length(topics.iter().map(|one| one.count).fold(0, u64::saturating_add));
            for summary in topics {
                self.topic(summary.topic).await?;
            }
        }
        // Had the token been replaced meanwhile, the list would have lost its protected topics.
        Ok(self.client.check_token().await?)
    }

    async fn topic(&mut self, topic: Topic) -> anyhow::Result<()> {
        let mut query = Query {
            limit: Query::MAX_LIMIT,
            include_flagged: true,
            ..Query::new(Scope::Topic(topic))
        };
        let mut paging = Paging::default();
        while paging.has_more() {
            query.since = paging.since().map(str::to_owned);
            let page = self.client.page(&query).await?;
            let withheld = self.withheld(&query, &page).await?;
            paging.advance(page.records.len(), page.next_cursor)?;
            for record in page.records.iter().filter(|record| !withheld.contains(&record.id())) {
                let line =
                    if page.protected { record.to_protected_line() } else { record.to_line() };
                output::json_line(&line)?;
            }
            self.left_out += withheld.len();
            self.bar.inc(page.records.len() as u64);
            self.bar.set_message(format!("{} records", self.bar.position()));
        }
        Ok(())
    }

    /// The records of `page` to leave out.
    async fn withheld(
        &self,
        query: &Query,
        page: &VerifiedPage,
    ) -> anyhow::Result<HashSet<RecordId>> {
        let is_withheld = |id: &RecordId| {
            let mut flags = page.flags.get(id).into_iter().flatten();
            !self.include_flagged && flags.any(|flag| matches!(flag, Flag::Hidden | Flag::Revoked))
        };
        let mut withheld: HashSet<_> =
            page.records.iter().map(|record| record.id()).filter(is_withheld).collect();
        if !withheld.is_empty() {
            // Nothing signs flags. The same page without flagged records is attested.
            let shown =
                self.client.page(&Query { include_flagged: false, ..query.clone() }).await?;
            for record in &shown.records {
                withheld.remove(&record.id());
            }
        }
        Ok(withheld)
    }
}

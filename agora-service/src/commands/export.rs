//! `agora export`.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use agora_core::{Flag, Order, Query, RecordId, Scope, Topic, quoted};
use agora_http::client::{Client, Paging, VerifiedPage};
use anyhow::ensure;
use indicatif::ProgressBar;

use super::connection::Source;
use super::display::progress;
use super::spreadsheet::Sheet;
use crate::output;

/// Print topics as JSON Lines for `agora import`, or as a table
///
/// Each record is verified. Those of protected topics are marked, so that an import protects them.
#[derive(Debug, clap::Args)]
pub(crate) struct Export {
    /// The topic key. A `*` at the end matches any rest [default: all that you may read]
    topic: Option<Topic>,
    /// What to print
    #[arg(long, value_enum, default_value_t = Layout::Jsonl)]
    format: Layout,
    /// Also hidden and revoked records. A relay that imports them will show them
    #[arg(long)]
    include_flagged: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Layout {
    /// Whole records, one on each line
    Jsonl,
    /// A row for each record and a column for each member of their contents, without signatures
    Csv,
}

struct Exporter {
    client: Client,
    include_flagged: bool,
    /// Without one, records are printed as they come.
    sheet: Option<Sheet>,
    bar: ProgressBar,
    left_out: usize,
}

impl Export {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.source.client().await?;
        let wanted = self.topic.as_ref().map_or("*", Topic::as_str);
        let prefix = wanted.strip_suffix('*');
        let bar = if io::stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            progress(prefix.map(|_| 0), "{wide_bar} {msg}  {eta} left")?
        };
        let sheet = (self.format == Layout::Csv).then(Sheet::new).transpose()?;
        let mut exporter =
            Exporter { client, include_flagged: self.include_flagged, sheet, bar, left_out: 0 };
        match prefix {
            Some(prefix) => exporter.topics(prefix).await?,
            None => exporter.topic(wanted.parse()?).await?,
        }
        let Exporter { sheet, bar, left_out, .. } = exporter;
        let has_found_any = bar.position() > 0;
        bar.finish_and_clear();
        ensure!(
            has_found_any || self.topic.is_none(),
            "the relay has no records in {} that you may read; `agora topics` lists what it has",
            quoted(wanted)
        );
        sheet.map_or(Ok(()), Sheet::print)?;
        if left_out > 0 {
            output::notice(format_args!(
                "hidden or revoked records left out: {left_out}; --include-flagged keeps them"
            ));
        }
        Ok(())
    }
}

impl Exporter {
    /// Nothing signs the list of topics, so they are told from attested pages of their last records.
    async fn topics(&mut self, prefix: &str) -> anyhow::Result<()> {
        let mut listed = self.client.topics_under(prefix);
        while !self.bar.is_hidden()
            && let Some(topics) = listed.next().await?
        {
            self.bar.inc_length(topics.iter().map(|one| one.count).fold(0, u64::saturating_add));
        }
        let mut query =
            Query { order: Order::LatestPerTopic, ..everything(Scope::Prefix(prefix.to_owned())) };
        let mut paging = Paging::default();
        while paging.has_more() {
            query.since = paging.since().map(str::to_owned);
            let page = self.client.page(&query).await?;
            paging.advance(page.records.len(), page.next_cursor)?;
            for last in page.records {
                self.topic(last.topic().clone()).await?;
            }
        }
        // Had the token been replaced meanwhile, the list would have lost its protected topics.
        Ok(self.client.check_token().await?)
    }

    async fn topic(&mut self, topic: Topic) -> anyhow::Result<()> {
        let mut query = everything(Scope::Topic(topic));
        let mut paging = Paging::default();
        while paging.has_more() {
            query.since = paging.since().map(str::to_owned);
            let page = self.client.page(&query).await?;
            let withheld = self.withheld(&query, &page).await?;
            paging.advance(page.records.len(), page.next_cursor)?;
            for record in page.records.iter().filter(|record| !withheld.contains(&record.id())) {
                match &mut self.sheet {
                    Some(sheet) => sheet.add(record)?,
                    None if page.protected => output::json_line(&record.to_protected_line())?,
                    None => output::json_line(&record.to_line())?,
                }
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

fn everything(scope: Scope) -> Query {
    Query { limit: Query::MAX_LIMIT, include_flagged: true, ..Query::new(scope) }
}

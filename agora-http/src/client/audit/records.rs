//! Reading a topic's pages beside its log, and asking about the entries that they lack.

use agora_core::tlog::WIDTH;
use agora_core::{Code, Flag, Lookup, Query, RawRecord, RecordId, Topic, VerifiedRecord};

use super::matching::{Fate, Matching};
use super::tree::Tree;
use super::{AuditError, Audited, Client, Stop, garbled};
use crate::client::Paging;

/// How many records and entries may be out of step. Each takes about a hundred bytes.
const MAX_UNMATCHED: usize = 1_000_000;

pub(super) struct Comparison<'a> {
    client: &'a Client,
    topic: &'a Topic,
    query: Query,
    progress: &'a (dyn Fn(u64, u64) + Sync),
    paging: Paging,
    /// Where the last page ended.
    resume: Option<String>,
    pub(super) matching: Matching,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(
        client: &'a Client,
        topic: &'a Topic,
        query: Query,
        progress: &'a (dyn Fn(u64, u64) + Sync),
    ) -> Self {
        let (paging, matching) = (Paging::default(), Matching::default());
        Self { client, topic, query, progress, paging, resume: None, matching }
    }

    /// Gives each entry its fate, or each one `since` an earlier audit.
    pub(super) async fn run(
        &mut self,
        mut tree: Option<&mut Tree<'_>>,
        since: Option<&Audited>,
    ) -> Result<(), Stop> {
        let mut indexes = tree.as_ref().map_or(0..0, |tree| tree.indexes());
        if let Some(since) = since
            && self.start_after(&since.cursor).await?
        {
            indexes.start = since.checkpoint.head().size;
        }
        let (mut next, mut lead) = (indexes.start, Query::MAX_LIMIT);
        while self.paging.has_more() || next < indexes.end {
            let is_behind = !self.paging.has_more() || self.matching.strays() >= lead;
            let Some(tree) = tree.as_mut().filter(|_| next < indexes.end && is_behind) else {
                self.read_page(|_, _| true).await?;
                continue;
            };
            let entries = tree.entries(next / WIDTH).await?;
            self.matching.handle_entries(&entries[(next % WIDTH) as usize..]);
            next = indexes.end.min((next / WIDTH + 1) * WIDTH);
            (self.progress)(next - indexes.start, indexes.end - indexes.start);
            while let Some(ids) = self.matching.poll_unasked(Lookup::MAX_IDS) {
                self.look_up(&ids).await?;
                // These are yet to come on pages, which must get further ahead.
                lead += ids.iter().filter(|id| self.matching.awaits(**id)).count();
            }
            self.check_size()?;
        }
        self.look_up_waiting().await?;
        // An id can have two entries, and a record can be unhidden after the pages have passed it.
        for from_the_start in [true, false] {
            self.paging = Paging::after(self.resume.clone().filter(|_| !from_the_start));
            while self.paging.has_more() && self.matching.waiting().len() > 0 {
                self.read_page(Matching::awaits).await?;
            }
            self.look_up_waiting().await?;
        }
        Ok(())
    }

    /// Looks for the entries of records that were admitted meanwhile, or before `since`.
    pub(super) async fn find_strays(&mut self, tree: &mut Tree<'_>) -> Result<(), Stop> {
        let indexes = tree.indexes();
        for number in (indexes.start / WIDTH..indexes.end.div_ceil(WIDTH)).rev() {
            if self.matching.strays() == 0 {
                break;
            }
            self.matching.handle_other_entries(&tree.entries(number).await?);
        }
        Ok(())
    }

    /// False if the relay no longer takes `cursor`.
    async fn start_after(&mut self, cursor: &str) -> Result<bool, Stop> {
        let since = Some(cursor.to_owned());
        match self
            .client
            .raw_page(&Query { since: since.clone(), limit: 1, ..self.query.clone() })
            .await
        {
            Err(error) if error.has_code(Code::InvalidCursor) => {
                return Ok(false);
            }
            other => other?,
        };
        self.paging = Paging::after(since);
        Ok(true)
    }

    async fn read_page(&mut self, is_wanted: fn(&Matching, RecordId) -> bool) -> Result<(), Stop> {
        self.query.since = self.paging.since().map(str::to_owned);
        let page = self.client.raw_page(&self.query).await?;
        self.paging.advance(page.records.len(), page.rest.next_cursor)?;
        self.resume = Some(page.rest.resume_cursor);
        for text in page.records {
            let RawRecord { id, text, .. } = RawRecord::read(text).map_err(garbled)?;
            if is_wanted(&self.matching, id) {
                let fate = if self.verifies(id, &text) { Fate::Served } else { Fate::Altered };
                self.matching.handle_record(id, fate);
            }
        }
        self.check_size()
    }

    async fn look_up_waiting(&mut self) -> Result<(), Stop> {
        let waiting: Vec<_> = self.matching.waiting().collect();
        for ids in waiting.chunks(Lookup::MAX_IDS) {
            self.look_up(ids).await?;
        }
        Ok(())
    }

    /// Those that default pages must show go on waiting.
    async fn look_up(&mut self, ids: &[RecordId]) -> Result<(), Stop> {
        let mut ids = ids.to_vec();
        while !ids.is_empty() {
            let found = self.client.lookup(&ids).await?;
            for RawRecord { id, text, .. } in &found.records {
                if !self.verifies(*id, text) {
                    self.matching.handle_fate(*id, Fate::Altered);
                } else if found
                    .flags
                    .get(id)
                    .into_iter()
                    .flatten()
                    .any(|flag| *flag != Flag::Dangling)
                {
                    self.matching.handle_fate(*id, Fate::Flagged);
                }
            }
            let gone = found.gone.into_keys().map(|id| (id, Fate::Gone));
            for (id, fate) in gone.chain(found.unknown.into_iter().map(|id| (id, Fate::Unknown))) {
                self.matching.handle_fate(id, fate);
            }
            ids = found.deferred;
        }
        Ok(())
    }

    fn verifies(&self, id: RecordId, text: &[u8]) -> bool {
        VerifiedRecord::parse(text)
            .is_ok_and(|record| record.id() == id && record.topic() == self.topic)
    }

    fn check_size(&self) -> Result<(), Stop> {
        if self.matching.strays() + self.matching.waiting().len() > MAX_UNMATCHED {
            return Err(Stop::Failed(AuditError::TooDifferent));
        }
        Ok(())
    }
}

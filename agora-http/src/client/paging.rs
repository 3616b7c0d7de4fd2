//! Walking a list to its end, or finding that it has none.

use std::collections::HashSet;

use agora_core::ports::TopicSummary;
use agora_core::{Digest, Query, Topic, TopicList};

use super::{Client, ClientError, garbled};

/// A relay ends a page early after thousands of rows that the reader may not see. So many such
/// pages in a row stand for some 80 million.
const MAX_EMPTY_PAGES: usize = 10_000;

/// A reader's place in any list that has a `next_cursor`.
#[derive(Debug, Default)]
pub struct Paging {
    since: Option<String>,
    is_done: bool,
    seen: HashSet<Digest>,
    empty_pages: usize,
}

impl Paging {
    /// Starts after `since`.
    pub fn after(since: Option<String>) -> Self {
        Self { seen: since.iter().map(Digest::of).collect(), since, ..Self::default() }
    }

    /// Whether there is a page to ask for.
    pub fn has_more(&self) -> bool {
        !self.is_done
    }

    /// The `since` of that page.
    pub fn since(&self) -> Option<&str> {
        self.since.as_deref()
    }

    /// Moves past a page of so many `items`. It fails if the list goes round, or leads nowhere.
    pub fn advance(
        &mut self,
        items: usize,
        next_cursor: Option<String>,
    ) -> Result<(), ClientError> {
        self.empty_pages = if items == 0 { self.empty_pages + 1 } else { 0 };
        let repeats = next_cursor.as_ref().is_some_and(|next| !self.seen.insert(Digest::of(next)));
        if repeats || self.empty_pages > MAX_EMPTY_PAGES {
            return Err(stuck());
        }
        (self.is_done, self.since) = (next_cursor.is_none(), next_cursor);
        Ok(())
    }
}

pub(super) fn stuck() -> ClientError {
    garbled("its pages do not move on, as behind a cache that ignores the query string")
}

/// The list of topics, page by page.
#[derive(Debug)]
pub struct TopicPages {
    client: Client,
    prefix: String,
    paging: Paging,
    last: Option<Topic>,
}

impl Client {
    /// Every topic whose key begins with `prefix`, and that this client may read. Nothing signs
    /// this list.
    pub fn topics_under(&self, prefix: &str) -> TopicPages {
        TopicPages {
            client: self.clone(),
            prefix: prefix.to_owned(),
            paging: Paging::default(),
            last: None,
        }
    }
}

impl TopicPages {
    /// The next page's topics, or `None` after the last page.
    pub async fn next(&mut self) -> Result<Option<Vec<TopicSummary>>, ClientError> {
        if !self.paging.has_more() {
            return Ok(None);
        }
        let TopicList { topics, next_cursor } =
            self.client.topics(&self.prefix, self.paging.since(), Query::MAX_LIMIT).await?;
        self.paging.advance(topics.len(), next_cursor)?;
        // This list's cursors are encrypted anew each time, so only the keys show a repeat.
        for summary in &topics {
            if self.last.replace(summary.topic.clone()).is_some_and(|last| last >= summary.topic) {
                return Err(stuck());
            }
        }
        Ok(Some(topics))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_goes_round_or_stays_empty_is_given_up() {
        let mut paging = Paging::after(Some("a".into()));
        let results = ["b", "c", "a"].map(|next| paging.advance(1, Some(next.into())).is_ok());
        assert_eq!(results, [true, true, false]);

        let mut paging = Paging::default();
        let given_up = (0..2 * MAX_EMPTY_PAGES)
            .position(|page| paging.advance(0, Some(page.to_string())).is_err());
        assert_eq!(given_up, Some(MAX_EMPTY_PAGES));
    }
}

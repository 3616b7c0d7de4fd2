//! Reading one set, within a transaction: its tree and its news together.

use std::collections::BTreeMap;

use agora_core::reconciliation::{Item, Set, Sum};
use async_trait::async_trait;
use sqlx::SqliteConnection;

use super::news;
use super::tree::{self, ROOT};

/// The rows that one answer may read, where each statement counts as so many more.
const MOST_ROWS: usize = 250_000;
const ROWS_FOR_A_STATEMENT: usize = 200;
/// A range that holds so many spans of the upper level is cut at those.
const ENOUGH_LANDMARKS: u64 = 8;

pub(super) struct View<'a> {
    pub(super) db: &'a mut SqliteConnection,
    topic: i64,
    news: BTreeMap<Item, Sum>,
    all_news: Run,
    /// For each level, the children of the span above that was last read, by its lower bound.
    /// Bounds are asked for in order, so one each is enough.
    path: [Option<(Item, Run)>; ROOT as usize],
    rows_read: usize,
}

/// Rows in order, with the sum of those before each, and lastly of all.
struct Run {
    starts: Vec<Item>,
    before: Vec<Sum>,
}

impl Run {
    fn of(rows: impl IntoIterator<Item = (Item, Sum)>) -> Self {
        let (mut starts, mut before) = (Vec::new(), vec![Sum::default()]);
        for (start, sum) in rows {
            before.push(before[starts.len()] + sum);
            starts.push(start);
        }
        Self { starts, before }
    }

    fn below(&self, bound: Item) -> Sum {
        self.before[self.starts.partition_point(|start| *start < bound)]
    }
}

impl<'a> View<'a> {
    pub(super) async fn open(db: &'a mut SqliteConnection, topic: i64) -> sqlx::Result<Self> {
        let select = sqlx::query_scalar(
            "SELECT CAST(ifnull(group_concat(changes, ''), '') AS BLOB) FROM set_news WHERE topic = ?",
        );
        let packed: Vec<u8> = select.bind(topic).fetch_one(&mut *db).await?;
        let news = news::net(&packed);
        let all_news = Run::of(news.clone());
        Ok(Self { db, topic, news, all_news, path: Default::default(), rows_read: 0 })
    }

    /// What the news add to the tree's sum.
    pub(super) fn unfiled(&self) -> Sum {
        self.all_news.below(Item::END)
    }

    async fn rows(
        &mut self,
        level: u8,
        range: (Item, Item),
        most: usize,
    ) -> sqlx::Result<Vec<(Item, Sum)>> {
        let rows = tree::rows(self.db, self.topic, level, range, most).await?;
        self.rows_read += rows.len() + ROWS_FOR_A_STATEMENT;
        Ok(rows)
    }

    async fn children(&mut self, level: u8, parent: (Item, Item)) -> sqlx::Result<&Run> {
        let run = match self.path[usize::from(level)].take() {
            Some((lower, run)) if lower == parent.0 => run,
            _ => Run::of(self.rows(level, parent, usize::MAX).await?),
        };
        Ok(&self.path[usize::from(level)].insert((parent.0, run)).1)
    }
}

#[async_trait]
impl Set for View<'_> {
    type Error = sqlx::Error;

    async fn below(&mut self, bound: Item) -> sqlx::Result<Sum> {
        // A bound that is in memory already is work too.
        self.rows_read += 1;
        let (mut sum, mut span) = (self.all_news.below(bound), (Item::START, Item::END));
        for level in (1..ROOT).rev() {
            let run = self.children(level, span).await?;
            let next = run.starts.partition_point(|start| *start <= bound);
            let Some(own) = next.checked_sub(1) else { return Ok(sum) };
            sum += run.before[own];
            span = (run.starts[own], run.starts.get(next).copied().unwrap_or(span.1));
            if span.0 == bound {
                return Ok(sum);
            }
        }
        Ok(sum + self.children(0, span).await?.below(bound))
    }

    async fn items(&mut self, lower: Item, upper: Item, most: usize) -> sqlx::Result<Vec<Item>> {
        let news = self.news.range(lower..upper);
        let (come, gone): (Vec<_>, Vec<_>) = news.partition(|(_, change)| change.count == 1);
        let (mut items, gone): (Vec<_>, _) =
            (come.into_iter().map(|(item, _)| *item).collect(), gone.len());
        let filed = self.rows(0, (lower, upper), most + gone).await?;
        items.extend(filed.iter().map(|row| row.0).filter(|item| !self.news.contains_key(item)));
        items.sort();
        items.truncate(most);
        Ok(items)
    }

    async fn landmarks(&mut self, lower: Item, upper: Item, count: u64) -> sqlx::Result<Vec<Item>> {
        let level = if count > ENOUGH_LANDMARKS * tree::capacity(2) { 2 } else { 1 };
        let spans = self.rows(level, (lower, upper), usize::MAX).await?;
        let mut starts: Vec<_> = spans.into_iter().map(|(start, _)| start).collect();
        // After a large commit, most of the range may not be filed yet.
        let to_a_span = usize::try_from(tree::capacity(level) / 2).unwrap_or(usize::MAX);
        starts.extend(self.news.range(lower..upper).step_by(to_a_span).map(|(item, _)| *item));
        starts.sort_unstable();
        starts.dedup();
        starts.retain(|start| *start > lower);
        Ok(starts)
    }

    fn is_spent(&self) -> bool {
        self.rows_read > MOST_ROWS
    }
}

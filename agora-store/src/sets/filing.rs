//! Moving the news into the trees.

use std::collections::BTreeMap;

use agora_core::plan::Changes;
use agora_core::reconciliation::{Item, Sum};
use sqlx::{Executor, SqliteConnection};

use super::news::{self, CHANGE_BYTES};
use super::tree::{self, ROOT};
use crate::columns::{self, Hex, integer, list};
use crate::error::bad_value;
use crate::ledger::Ledger;
use crate::script::Script;
use crate::writer::Session;

/// So many changes are filed at once. It bounds what readers add in, and the writer's pause.
const DUE: u64 = 2048;

/// By topic, and by an item or by a span's lower bound.
type Sums = BTreeMap<(i64, Item), Sum>;

/// How many changes are not filed.
pub(crate) struct Unfiled(u64);

impl Unfiled {
    pub(crate) async fn load(db: &mut SqliteConnection) -> sqlx::Result<Self> {
        let select = sqlx::query_scalar("SELECT ifnull(sum(length(changes)), 0) / ? FROM set_news");
        select.bind(integer(CHANGE_BYTES)).fetch_one(db).await.map(Self)
    }
}

/// To be called after `changes` are committed. If it fails, the news stay, and readers lose nothing.
pub(crate) async fn file_when_due(session: &mut Session<Ledger>, changes: &Changes) {
    session.state.unfiled.0 += news::of(changes).count() as u64;
    if session.state.unfiled.0 >= DUE {
        session.state.unfiled.0 = 0;
        if let Err(error) = session.insist(file_news).await {
            tracing::warn!(%error, "the index for comparing is brought up to date later");
        }
    }
}

pub(super) async fn file_news(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let select = sqlx::query_as(
        "SELECT topic, CAST(group_concat(changes, '') AS BLOB) FROM set_news GROUP BY topic",
    );
    let rows: Vec<(i64, Vec<u8>)> = select.fetch_all(&mut *db).await?;
    let mut changes = Sums::new();
    for (topic, packed) in rows {
        changes.extend(news::net(&packed).into_iter().map(|(item, sum)| ((topic, item), sum)));
    }
    db.execute("DELETE FROM set_news").await?;
    file(db, changes).await
}

/// Makes every set anew from the records, whose `authored` must be filled.
pub(crate) async fn fill(db: &mut SqliteConnection) -> sqlx::Result<()> {
    db.execute("DELETE FROM set_news; DELETE FROM set_items; DELETE FROM set_spans").await?;
    let mut after = 0;
    loop {
        let select = sqlx::query_as(
            "SELECT record, topic, authored, bodies.id FROM records CROSS JOIN bodies USING (record)
             WHERE record > ? ORDER BY record LIMIT 32768",
        );
        let rows: Vec<(i64, i64, i64, Vec<u8>)> = select.bind(after).fetch_all(&mut *db).await?;
        let Some((last, ..)) = rows.last() else { return Ok(()) };
        after = *last;
        let mut changes = Sums::new();
        for (_, topic, authored, id) in rows {
            let id = columns::record_id(&id)?;
            changes.insert((topic, Item::new(authored, id)), Sum::of(id));
        }
        file(db, changes).await?;
    }
}

async fn file(db: &mut SqliteConnection, mut changes: Sums) -> sqlx::Result<()> {
    let mut script = Script::default();
    let items = |comes: bool| {
        let chosen = changes.iter().filter(move |(_, change)| (change.count == 1) == comes);
        chosen.map(|((topic, item), _)| (*topic, Hex(item.to_bytes())))
    };
    let rows = "SELECT value ->> 0, unhex(value ->> 1) FROM jsonb_each($1)";
    script.for_each(items(true), &format!("INSERT OR IGNORE INTO set_items {rows}"));
    script
        .for_each(items(false), &format!("DELETE FROM set_items WHERE (topic, item) IN ({rows})"));

    let mut spans = Vec::new();
    for level in 1..=ROOT {
        let (held, mut above) = (spans_over(db, level, &changes).await?, Sums::new());
        for ((topic, item), change) in changes {
            let first = (topic, Item::START);
            let span = held.range(first..=(topic, item)).next_back().map_or(first, |(at, _)| *at);
            *above.entry(span).or_default() += change;
        }
        spans.extend(above.iter().map(|(&(topic, lower), &change)| {
            let sum = held.get(&(topic, lower)).copied().unwrap_or_default() + change;
            Span { topic, level, lower, sum }
        }));
        changes = above;
    }
    put(&mut script, &spans);
    // An empty span gives its range to the one before it, unless it is its parent's first.
    let emptied = spans.iter().filter(|span| span.sum.count == 0);
    script.for_each(
        emptied.map(|span| (span.topic, span.level, Hex(span.lower.to_bytes()))),
        "DELETE FROM set_spans WHERE (topic, level, lower) IN (
             SELECT span.value ->> 0, under.value, unhex(span.value ->> 2)
             FROM jsonb_each($1) AS span CROSS JOIN json_each('[1, 2, 3]') AS under
             WHERE under.value <= span.value ->> 1 AND NOT EXISTS (
                 SELECT 1 FROM set_spans WHERE topic = span.value ->> 0
                     AND level = (span.value ->> 1) + 1 AND lower = unhex(span.value ->> 2)))",
    );
    if !script.is_empty() {
        script.run(db).await?;
    }
    for span in spans {
        if span.sum.count > tree::capacity(span.level) {
            cut(db, span).await?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Span {
    topic: i64,
    level: u8,
    lower: Item,
    sum: Sum,
}

fn put(script: &mut Script, spans: &[Span]) {
    script.for_each(
        spans.iter().map(|s| (s.topic, s.level, Hex(s.lower.to_bytes()), Hex(s.sum.to_bytes()))),
        "REPLACE INTO set_spans
         SELECT value ->> 0, value ->> 1, unhex(value ->> 2), unhex(value ->> 3) FROM jsonb_each($1)",
    );
}

/// The spans of `level` that `changes` fall into.
async fn spans_over(db: &mut SqliteConnection, level: u8, changes: &Sums) -> sqlx::Result<Sums> {
    let select = sqlx::query_as(
        "SELECT DISTINCT value ->> 0, (
             SELECT CAST(lower || sum AS BLOB) FROM set_spans
             WHERE topic = value ->> 0 AND level = ?2 AND lower <= unhex(value ->> 1)
             ORDER BY lower DESC LIMIT 1)
         FROM jsonb_each(?1)",
    );
    let places = list(changes.keys().map(|(topic, item)| (topic, Hex(item.to_bytes()))));
    let rows: Vec<(i64, Option<Vec<u8>>)> = select.bind(places).bind(level).fetch_all(db).await?;
    let span = |(topic, packed): (i64, Vec<u8>)| match packed.as_chunks().0 {
        [lower, sum] => Ok(((topic, Item::from_bytes(lower)), Sum::from_bytes(sum))),
        _ => Err(bad_value("set_spans.sum")),
    };
    rows.into_iter().filter_map(|(topic, packed)| Some((topic, packed?))).map(span).collect()
}

async fn cut(db: &mut SqliteConnection, whole: Span) -> sqlx::Result<()> {
    let Span { topic, level, lower, .. } = whole;
    let with_next = tree::rows(db, topic, level, (lower, Item::END), 2).await?;
    let upper = with_next.get(1).map_or(Item::END, |(next, _)| *next);
    let children = tree::rows(db, topic, level - 1, (lower, upper), usize::MAX).await?;
    let (mut parts, mut part) = (Vec::new(), Span { sum: Sum::default(), ..whole });
    let mut previous = lower;
    for (start, sum) in children {
        if part.sum.count >= tree::capacity(level) / 2 {
            parts.push(part);
            part.lower = if level == 1 { previous.bound_before(start) } else { start };
            part.sum = Sum::default();
        }
        part.sum += sum;
        previous = start;
    }
    parts.push(part);
    let mut script = Script::default();
    put(&mut script, &parts);
    script.run(db).await.map(drop)
}

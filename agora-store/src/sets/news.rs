//! The changes to sets that are not filed yet.

use std::collections::{BTreeMap, HashMap};

use agora_core::Topic;
use agora_core::plan::{Change, Changes};
use agora_core::reconciliation::{Item, Sum};
use sqlx::SqliteConnection;

use super::tree::ROOT;
use crate::columns::{Hex, list};
use crate::error::bad_value;
use crate::script::Script;

pub(super) const CHANGE_BYTES: usize = Item::BYTES + 1;

/// Each record that comes or goes, and whether it comes. Another copy of a record is the same item.
pub(super) fn of(changes: &Changes) -> impl Iterator<Item = (&Topic, Item, bool)> {
    changes.records.iter().filter_map(|Change { before, after, .. }| {
        let entry = &before.as_ref().xor(after.as_ref())?.entry;
        Some((&entry.topic, Item::new(entry.authored, entry.id), after.is_some()))
    })
}

/// Adds the news of a commit to its script, after whatever makes the rows of its topics.
pub(crate) fn note(script: &mut Script, changes: &Changes) {
    let mut by_topic = HashMap::<_, Vec<u8>>::new();
    for (topic, item, comes) in of(changes) {
        by_topic
            .entry(topic)
            .or_default()
            .extend(item.to_bytes().into_iter().chain([comes.into()]));
    }
    script.for_each(
        by_topic.into_iter().map(|(topic, changes)| (topic, Hex(changes))),
        "INSERT INTO set_news
         SELECT (SELECT id FROM topics WHERE key = value ->> 0), unhex(value ->> 1) FROM jsonb_each($1)",
    );
}

/// What packed changes come to: each item that has come, or has gone, with what it adds to a sum.
pub(super) fn net(packed: &[u8]) -> BTreeMap<Item, Sum> {
    let mut news = BTreeMap::<_, Sum>::new();
    for (item, change) in read(packed) {
        *news.entry(item).or_default() += change;
    }
    news.retain(|_, change| change.count != 0);
    news
}

fn read(packed: &[u8]) -> impl Iterator<Item = (Item, Sum)> {
    packed.as_chunks::<CHANGE_BYTES>().0.iter().map(|[item @ .., comes]| {
        let item = Item::from_bytes(item);
        (item, if *comes == 1 { Sum::of(item.id) } else { -Sum::of(item.id) })
    })
}

/// One statement, so that no filing comes between the roots and the news.
pub(super) async fn sums(db: &mut SqliteConnection, topics: &[Topic]) -> sqlx::Result<Vec<Sum>> {
    let select = sqlx::query_as(
        "WITH wanted AS MATERIALIZED (
             SELECT asked.key AS number, t.id AS topic
             FROM json_each(?1) AS asked CROSS JOIN topics AS t ON t.key = asked.value)
         SELECT number, 1, sum FROM wanted CROSS JOIN set_spans USING (topic) WHERE level = ?2
         UNION ALL
         SELECT number, 0, CAST(group_concat(changes, '') AS BLOB)
         FROM set_news JOIN wanted USING (topic) GROUP BY number",
    );
    let rows: Vec<(u32, bool, Vec<u8>)> =
        select.bind(list(topics)).bind(ROOT).fetch_all(db).await?;
    let mut sums = vec![Sum::default(); topics.len()];
    for (number, is_root, packed) in rows {
        sums[number as usize] += if is_root {
            Sum::from_bytes(packed.first_chunk().ok_or_else(|| bad_value("set_spans.sum"))?)
        } else {
            read(&packed).fold(Sum::default(), |sum, (_, change)| sum + change)
        };
    }
    Ok(sums)
}

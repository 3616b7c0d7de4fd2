//! Choosing a plan's source, by counting the first entries of each.

use agora_core::ports::Key;
use sqlx::{Row, SqliteConnection};

use super::plan::{Demand, Effort, Plan, Source};
use crate::columns::{self, list};

/// A source in the plan's order. If it is a set that has to be sorted, its size comes with it.
pub(super) async fn for_scan(
    db: &mut SqliteConnection,
    plan: &mut Plan,
    effort: Effort,
) -> sqlx::Result<(Source, Option<usize>)> {
    let is_ordered = |source: &Source| source.by == Some(plan.by);
    match plan.narrower.as_slice() {
        [] => return Ok((plan.widest(), None)),
        [only] if is_ordered(only) && (effort.is_glance || plan.keeps_to_topics(only)) => {
            return Ok((only.clone(), None));
        }
        _ => {}
    }
    let most = effort.members;
    let (widest, entries) = probe(db, plan, most).await?;
    let sized = plan.narrower.iter().zip(entries).filter(|(source, keys)| {
        keys.len() < widest || (widest == most && source.by == Some(plan.by))
    });
    Ok(match sized.min_by_key(|(_, keys)| keys.len()) {
        None => (plan.widest(), None),
        Some((source, _)) if source.by == Some(plan.by) => (source.clone(), None),
        Some((source, keys)) => {
            let members =
                format!("SELECT value AS record FROM json_each({})", plan.values.text(list(&keys)));
            (plan.sorted(&members, &source.meets), Some(keys.len()))
        }
    })
}

/// A source for a count, which takes any order.
pub(super) async fn for_count(
    db: &mut SqliteConnection,
    plan: &mut Plan,
    most: usize,
) -> sqlx::Result<Source> {
    let chosen = match plan.narrower.as_slice() {
        [] => None,
        // A thread is dear to check record by record.
        [first, ..] if first.meets.contains(&Demand::Thread) => Some(first),
        [only] if plan.keeps_to_topics(only) => Some(only),
        _ => {
            let most = most / 10;
            let (widest, entries) = probe(db, plan, most).await?;
            let sized = plan.narrower.iter().zip(entries);
            let sized = sized.filter(|(_, keys)| keys.len() < widest || widest == most);
            sized.min_by_key(|(_, keys)| keys.len()).map(|(source, _)| source)
        }
    };
    Ok(match chosen {
        None => plan.widest(),
        Some(source) if source.by == Some(plan.by) => source.clone(),
        Some(source) => plan.sorted(&source.select, &source.meets),
    })
}

/// The size of the widest source, up to `most`, and no more than so many keys of each other.
async fn probe(
    db: &mut SqliteConnection,
    plan: &mut Plan,
    most: usize,
) -> sqlx::Result<(usize, Vec<Vec<Key>>)> {
    let limit = plan.values.integer(most);
    let keys = |source: &Source| {
        format!(
            "(SELECT json_group_array(record) FROM ({} LIMIT (SELECT size FROM widest)))",
            source.select
        )
    };
    let statement = format!(
        "WITH widest (size) AS MATERIALIZED (SELECT count(*) FROM ({} LIMIT {limit}))
         SELECT size, {} FROM widest",
        plan.widest().select,
        plan.narrower.iter().map(keys).collect::<Vec<_>>().join(", ")
    );
    let row = plan.values.query(statement).fetch_one(db).await?;
    let entries = (1..row.len()).map(|column| columns::unlist(row.try_get(column)?));
    Ok((row.try_get::<u32, _>(0)? as usize, entries.collect::<Result<_, _>>()?))
}

//! Counting matches, and replies.

use std::collections::BTreeMap;

use agora_core::ports::{Census, Place, Position, Selection, Which};
use agora_core::{Filter, Order, RecordId, Scope, Topic};
use sqlx::{AssertSqlSafe, Row};

use super::choice;
use super::plan::{Effort, Plan, is_current};
use super::values::Values;
use crate::columns::{self, Hex, integer, list};
use crate::readers::Reader;

pub(crate) async fn count(
    mut reader: Reader,
    selection: Selection<'_>,
    after: Position,
    most: usize,
) -> sqlx::Result<Census> {
    let (values, statement) = if let Some(tallied) = tallied(selection, after, most) {
        tallied
    } else {
        let (past, effort) =
            (Some(Place::at(after)), Effort { window: most, is_glance: false, members: most + 1 });
        let mut plan = Plan::of(&mut reader, selection, Order::default(), past, effort).await?;
        let source = choice::for_count(&mut reader, &mut plan, most).await?;
        let unmet = plan.unmet(&source);
        let statement = format!(
            "WITH looked AS MATERIALIZED ({} LIMIT {})
             SELECT json_group_array(json_array((SELECT key FROM topics WHERE id = topic), matches)),
                    (SELECT count(*) FROM looked)
             FROM (SELECT r.topic, count(*) AS matches FROM {} GROUP BY r.topic)",
            source.select,
            plan.values.integer(most + 1),
            super::matches(&unmet)
        );
        (plan.values, statement)
    };
    let row = values.query(statement).fetch_one(&mut *reader).await?;
    let looked_at = row.try_get::<u32, _>(1)? as usize;
    Ok(Census {
        by_topic: columns::unlist(row.try_get(0)?)?,
        looked_at,
        is_exact: looked_at <= most,
    })
}

/// The statement that reads the answer from the topics' counters, if they have it.
fn tallied(
    Selection { scope, filter, which, .. }: Selection<'_>,
    after: Position,
    most: usize,
) -> Option<(Values, String)> {
    let mut values = Values::default();
    let keys = match scope {
        _ if after > 0 || *filter != Filter::default() => return None,
        Scope::Subject(_) | Scope::Author(_) => return None,
        Scope::Prefix(prefix) => values.key_begins(prefix),
        named => format!("key {}", values.any_text(named.topics().iter().map(Topic::as_str))),
    };
    let counter = match which {
        Which::Shown => "shown",
        Which::Flagged => "records - shown",
        Which::All => "records",
    };
    let statement = format!(
        "SELECT json_group_array(json_array(key, matches)) FILTER (WHERE matches), count(*)
         FROM (SELECT key, {counter} AS matches FROM topics WHERE {keys} LIMIT {})",
        values.integer(most + 1)
    );
    Some((values, statement))
}

pub(crate) async fn replies(
    mut reader: Reader,
    ids: &[RecordId],
    most: usize,
) -> sqlx::Result<BTreeMap<RecordId, u64>> {
    let select = sqlx::query_scalar(AssertSqlSafe(format!(
        "SELECT json_group_array(json_array(wanted.key, (
             SELECT count(*) FROM (
                 SELECT record FROM records INDEXED BY records_by_parent
                 WHERE parent = b.id AND topic = own.topic AND flags = 0 LIMIT ?2 + 0) AS r
             WHERE {})))
         FROM json_each(?1) AS wanted
         CROSS JOIN bodies AS b ON prefix = substr(unhex(value), 1, 6) AND b.id = unhex(value)
         CROSS JOIN records AS own USING (record)",
        is_current()
    )));
    let select = select.bind(list(ids.iter().map(|id| Hex(id.0)))).bind(integer(most));
    let counts: String = select.fetch_one(&mut *reader).await?;
    let counts = columns::unlist::<Vec<(usize, u64)>>(&counts)?.into_iter();
    Ok(counts.filter(|(_, count)| *count > 0).map(|(index, count)| (ids[index], count)).collect())
}

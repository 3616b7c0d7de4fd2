//! The next matches of a selection.

use agora_core::ports::{Place, Scan, Slice};
use agora_core::{By, Digest, Order, Scope};
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::plan::{Effort, Plan, Source};
use super::{choice, pruned};
use crate::readers::Reader;
use crate::revisions::CURRENT;
use crate::{columns, rows};

/// A set is sorted, in place of a walk, if it has no more than this many windows of entries.
const WINDOWS_SORTED: usize = 8;
const MOST_SORTED: usize = 10_000;

pub(crate) async fn scan(mut reader: Reader, scan: Scan<'_>) -> sqlx::Result<Slice> {
    let Scan { selection, order, past, limit, window, max_bytes } = scan;
    let members = MOST_SORTED.min(WINDOWS_SORTED * window);
    let effort = Effort { window, is_glance: window <= limit, members };
    let mut plan = Plan::of(&mut reader, selection, order, past, effort).await?;
    let (source, sorted) = match order {
        Order::LatestPerTopic => (plan.last_of_each(), Some(selection.scope.topics().len())),
        _ => choice::for_scan(&mut reader, &mut plan, effort).await?,
    };
    let statement = statement(&mut plan, &source, &scan, sorted.map_or(window, |size| size + 1));
    let packed = plan.values.query(statement).fetch_one(&mut *reader).await?;

    let Extras { authored, mut slice } = Extras::of(&packed)?;
    let only_topic = if let Scope::Topic(topic) = selection.scope { Some(topic) } else { None };
    let place = |index: usize, row: &agora_core::ports::Row| match authored.get(index) {
        Some(number) => Place { number: *number, id: row.id },
        None => Place::at(row.position),
    };
    let found = rows::unpack(packed, only_topic)?.into_iter().enumerate();
    let mut found: Vec<_> =
        found.map(|(index, (row, length))| (place(index, &row), row, length)).collect();
    found.sort_by(
        |(one, ..), (other, ..)| if order.descends() { other.cmp(one) } else { one.cmp(other) },
    );
    slice.looked_at = found.len().max(sorted.map_or(slice.looked_at, |size| size / WINDOWS_SORTED));

    let mut room = max_bytes.unwrap_or(usize::MAX);
    let fills_up = |(.., length): &(_, _, usize)| {
        room = room.saturating_sub(*length);
        room == 0
    };
    if let Some(last) =
        found.iter().position(fills_up).or((found.len() == limit).then_some(limit - 1))
    {
        found.truncate(last + 1);
        slice.reached = Some(found[last].0);
    }
    slice.rows = found.into_iter().map(|(place, row, _)| (place, row)).collect();
    if max_bytes.is_some() {
        slice.rows = rows::fill(&mut reader, slice.rows).await?;
    }
    Ok(slice)
}

fn statement(plan: &mut Plan, source: &Source, scan: &Scan<'_>, window: usize) -> String {
    let Scan { selection, order, past, limit, .. } = *scan;
    let (limit, window) = (plan.values.integer(limit), plan.values.integer(window));
    let (forwards, backwards) =
        (sorting(order.by(), order.descends()), sorting(order.by(), !order.descends()));
    let (select, unmet) = (&source.select, plan.unmet(source));
    // Where an index has exactly the matches, nothing else is read.
    let (looked, chosen, progress) = if unmet.is_empty() {
        let chosen = format!(
            "SELECT number AS position, record, flags FROM ({select} {forwards} LIMIT {limit})"
        );
        (String::new(), chosen, "0, NULL".to_owned())
    } else {
        let is_short = format!("count(chosen.record) < {limit}");
        let is_passed = if order.descends() {
            "number >= min(chosen.number)"
        } else {
            "number <= max(chosen.number)"
        };
        (
            format!("WITH looked AS MATERIALIZED ({select} {forwards} LIMIT {window})"),
            format!(
                "SELECT r.position, r.record, r.flags, number FROM {} {forwards} LIMIT {limit}",
                super::matches(&unmet)
            ),
            format!(
                "(SELECT count(*) FROM looked WHERE {is_short} OR {is_passed}),
                 iif({is_short} AND (SELECT count(*) FROM looked) = {window},
                     (SELECT json_array(number, hex(tie)) FROM looked {backwards} LIMIT 1), NULL)"
            ),
        )
    };
    let authored =
        if order.by() == By::Authored { "json_group_array(chosen.number)" } else { "'[]'" };
    let pruned = match past.filter(|_| order == Order::default()) {
        Some(past) => pruned::through(selection.scope, past.position(), &mut plan.values),
        None => "0".to_owned(),
    };
    let extras = format!(
        "{progress}, {authored}, {pruned},
         CAST(group_concat(iif(EXISTS (SELECT 1 FROM revisions), b.id || (
             SELECT nullif({CURRENT}, v.id) FROM revisions AS v WHERE v.record = b.record), NULL), '') AS BLOB)"
    );
    let with_topics = !matches!(selection.scope, Scope::Topic(_));
    format!("{looked} {}", rows::packing(&chosen, with_topics, &extras))
}

fn sorting(by: By, descends: bool) -> &'static str {
    match (by, descends) {
        (By::Received, false) => "ORDER BY number",
        (By::Received, true) => "ORDER BY number DESC",
        (By::Authored, false) => "ORDER BY number, tie",
        (By::Authored, true) => "ORDER BY number DESC, tie DESC",
    }
}

/// What [`statement`] gives besides the records.
struct Extras {
    /// Each record's, if the order goes by it.
    authored: Vec<i64>,
    /// Without rows, and as if they neither reach the limit nor fill the room.
    slice: Slice,
}

impl Extras {
    fn of(packed: &SqliteRow) -> sqlx::Result<Self> {
        let window_end =
            packed.try_get::<Option<&str>, _>(5)?.map(columns::unlist::<(i64, String)>);
        let place = |(number, tie): (i64, String)| Place {
            number,
            id: Digest(hex::FromHex::from_hex(tie).unwrap_or_default()),
        };
        let (ids, _) = packed.try_get::<Option<&[u8]>, _>(8)?.unwrap_or_default().as_chunks::<32>();
        let slice = Slice {
            rows: Vec::new(),
            reached: window_end.transpose()?.map(place),
            looked_at: packed.try_get::<u32, _>(4)? as usize,
            replaced: ids
                .as_chunks()
                .0
                .iter()
                .map(|[id, current]| (Digest(*id), Digest(*current)))
                .collect(),
            pruned_through: packed.try_get(7)?,
        };
        Ok(Self { authored: columns::unlist(packed.try_get(6)?)?, slice })
    }
}

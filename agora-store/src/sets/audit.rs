//! Checking the sets against the records.

use agora_core::reconciliation::{Item, Set, Sum};
use sqlx::{Connection, SqliteConnection};

use super::tree::{self, ROOT};
use super::view::View;
use crate::columns::{Hex, list};
use crate::findings::Audit;

/// Few enough for nearly every span to be read.
const STEP: usize = 128;

pub(crate) async fn check(db: &mut SqliteConnection, audit: &mut Audit) -> sqlx::Result<()> {
    let select = sqlx::query_scalar(
        "SELECT id FROM topics UNION SELECT topic FROM set_news
         UNION SELECT topic FROM set_spans UNION SELECT DISTINCT topic FROM set_items",
    );
    let topics: Vec<i64> = select.fetch_all(&mut *db).await?;
    for topic in topics {
        let mut snapshot = db.begin().await?;
        if !is_sound(&mut snapshot, topic).await? {
            audit.report(format!("the set of topic number {topic} disagrees with the records"));
        }
        snapshot.commit().await?;
    }
    Ok(())
}

async fn is_sound(db: &mut SqliteConnection, topic: i64) -> sqlx::Result<bool> {
    let select = sqlx::query_scalar("SELECT ifnull(max(records), 0) FROM topics WHERE id = ?");
    let records: u64 = select.bind(topic).fetch_one(&mut *db).await?;
    let root = tree::rows(db, topic, ROOT, (Item::START, Item::END), 1).await?.pop();
    let mut view = View::open(db, topic).await?;
    let (mut lower, mut sum) = (Item::START, Sum::default());
    while lower < Item::END {
        let mut items = view.items(lower, Item::END, STEP + 1).await?;
        lower = items.get(STEP).copied().unwrap_or(Item::END);
        items.truncate(STEP);
        sum += items.iter().collect();
        if view.below(lower).await? != sum || !are_held(view.db, topic, &items).await? {
            return Ok(false);
        }
    }
    let filed = root.map(|(_, sum)| sum).unwrap_or_default();
    Ok(sum.count == records && sum == filed + view.unfiled())
}

async fn are_held(db: &mut SqliteConnection, topic: i64, items: &[Item]) -> sqlx::Result<bool> {
    let select = sqlx::query_scalar(
        "SELECT count(*) FROM jsonb_each(?)
         CROSS JOIN bodies ON prefix = substr(unhex(value ->> 1), 1, 6) AND bodies.id = unhex(value ->> 1)
         CROSS JOIN records USING (record) WHERE topic = ? AND max(authored / 1000, 0) = value ->> 0",
    );
    let wanted = list(items.iter().map(|item| (item.second, Hex(item.id.0))));
    let held: u64 = select.bind(wanted).bind(topic).fetch_one(db).await?;
    Ok(held == items.len() as u64)
}

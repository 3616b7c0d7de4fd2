use std::collections::BTreeSet;

use agora_core::Digest;
use agora_core::reconciliation::{Item, Set, Sum};
use sqlx::{Connection, Executor, SqliteConnection};

use super::filing::file_news;
use super::view::View;

const TOPIC: i64 = 1;

/// A third of them share one second.
fn item(number: u64) -> Item {
    let second = if number.is_multiple_of(3) { 500 } else { number / 50 };
    Item { second, id: Digest::of(number.to_be_bytes()) }
}

async fn change(db: &mut SqliteConnection, model: &mut BTreeSet<Item>, items: &[Item]) {
    let mut packed = Vec::new();
    for item in items {
        let comes = !model.remove(item) && model.insert(*item);
        packed.extend(item.to_bytes().into_iter().chain([comes.into()]));
    }
    let insert = sqlx::query("INSERT INTO set_news VALUES (?, ?)");
    insert.bind(TOPIC).bind(packed).execute(db).await.unwrap();
}

async fn assert_reads_as(db: &mut SqliteConnection, model: &BTreeSet<Item>) {
    let (mut view, all) = (View::open(db, TOPIC).await.unwrap(), Vec::from_iter(model.clone()));
    let mut sum = Sum::default();
    for part in all.chunks(997) {
        assert_eq!(view.below(part[0]).await.unwrap(), sum);
        assert_eq!(view.items(part[0], Item::END, part.len()).await.unwrap(), part);
        sum += part.iter().collect();
    }
    assert_eq!(view.below(Item::END).await.unwrap(), sum);
    let landmarks = view.landmarks(Item::START, Item::END, sum.count).await.unwrap();
    assert!(landmarks.is_sorted() && landmarks.len() >= all.len() / 512, "{}", landmarks.len());
}

async fn spans(db: &mut SqliteConnection, level: u8) -> u32 {
    let count = sqlx::query_scalar("SELECT count(*) FROM set_spans WHERE level = ?");
    count.bind(level).fetch_one(db).await.unwrap()
}

#[tokio::test]
async fn a_set_reads_the_same_before_and_after_each_filing_and_leaves_no_rows() {
    let db = &mut SqliteConnection::connect("sqlite::memory:").await.unwrap();
    db.execute("CREATE TABLE transport_state (space)").await.unwrap();
    db.execute(include_str!("../../../migrations/relay/0006_sets.sql")).await.unwrap();
    let (mut model, all) = (BTreeSet::new(), (0..40_000).map(item).collect::<Vec<_>>());
    // Those that are named a second time go.
    let steps = [&all[..300], &all[200..36_000], &all[35_000..], &all[..30_000], &all[200..300]];
    for items in steps {
        change(db, &mut model, items).await;
        assert_reads_as(db, &model).await;
        file_news(db).await.unwrap();
        assert_reads_as(db, &model).await;
    }
    assert!(spans(db, 2).await > 1);

    let rest = Vec::from_iter(model.clone());
    for items in rest.chunks(rest.len() / 2) {
        change(db, &mut model, items).await;
        file_news(db).await.unwrap();
        assert_reads_as(db, &model).await;
    }
    assert_eq!([spans(db, 1).await, spans(db, 2).await, spans(db, 3).await], [0; 3]);
}

//! The part of an upgrade that SQL cannot do: filling the indexes that follow from records' bodies.

use agora_core::Record;
use agora_core::plan::{Facts, Link, Needs};
use agora_core::policy::Protections;
use agora_core::ports::{IndexEntry, Key};
use sqlx::{Executor, SqliteConnection};

use crate::apply::pointers;
use crate::columns::{self, Hex, integer};
use crate::script::Script;
use crate::{facts, revisions, rows};

/// Does nothing unless the migrations have just brought older records along.
pub(crate) async fn run(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let is_due = "SELECT EXISTS (SELECT 1 FROM records) AND NOT EXISTS (SELECT 1 FROM timeline)";
    if !sqlx::query_scalar::<_, bool>(is_due).fetch_one(&mut *db).await? {
        return Ok(());
    }
    db.execute("BEGIN IMMEDIATE").await?;
    fill_columns(db).await?;
    link_revisions(db).await?;
    crate::sets::fill(db).await?;
    db.execute("COMMIT").await.map(drop)
}

async fn fill_columns(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut after = 0;
    while let Some((last, stored)) = rows::in_bulk(db, after).await? {
        // A damaged record is left for `agora check` to name.
        let read = |(key, row): &(Key, agora_core::ports::Row)| {
            Some((*key, IndexEntry::of(&Record::parse(&row.body).ok()?)))
        };
        let entries: Vec<_> = stored.iter().filter_map(read).collect();
        let mut script = Script::default();
        script.for_each(
            entries.iter().map(|(key, entry)| (key, entry.authored)),
            "UPDATE records SET authored = value ->> 1 FROM jsonb_each($1) WHERE record = value ->> 0",
        );
        script.for_each(
            entries.iter().filter_map(|(key, entry)| Some((key, pointers(entry)?))),
            "UPDATE records SET tags = unhex(value -> 1 ->> 0), parent = unhex(value -> 1 ->> 1),
                 supersedes = unhex(value -> 1 ->> 2), withdraws = unhex(value -> 1 ->> 3)
             FROM jsonb_each($1) WHERE record = value ->> 0",
        );
        script.for_each(
            entries
                .iter()
                .flat_map(|(key, entry)| entry.tags.iter().map(move |tag| (key, Hex(tag.0)))),
            "INSERT INTO marks SELECT unhex(value ->> 1), flags, position, record
             FROM jsonb_each($1) CROSS JOIN records ON record = value ->> 0",
        );
        script.for_each(
            stored.iter().map(|(key, row)| (key, Hex(row.id.0))),
            "INSERT INTO timeline SELECT topic, authored, unhex(value ->> 1), record
             FROM jsonb_each($1) CROSS JOIN records ON record = value ->> 0",
        );
        script.run(db).await?;
        after = last;
    }
    Ok(())
}

async fn link_revisions(db: &mut SqliteConnection) -> sqlx::Result<()> {
    let (mut after, none) = (0, Protections::default());
    loop {
        let select = sqlx::query_as(
            "SELECT record, id, supersedes FROM records NOT INDEXED CROSS JOIN bodies USING (record)
             WHERE record > ? AND supersedes IS NOT NULL ORDER BY record LIMIT 256",
        );
        let found: Vec<(Key, Vec<u8>, Vec<u8>)> =
            select.bind(integer(after)).fetch_all(&mut *db).await?;
        let Some((last, ..)) = found.last() else { return Ok(()) };
        let ids = found.iter().flat_map(|(_, newer, older)| [newer, older]);
        let ids = ids.map(|id| columns::record_id(id)).collect::<sqlx::Result<Vec<_>>>()?;
        let mut facts = Facts::new(0, &[], &none);
        facts::look_up(db, &Needs::of(ids), &mut facts).await?;
        let links = Link::among(&facts.held).into_iter();
        let links: Vec<_> =
            links.filter(|link| (after + 1..=*last).contains(&link.newer)).collect();
        revisions::relink(db, &[], &links).await?;
        after = *last;
    }
}

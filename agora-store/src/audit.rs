//! Re-verifying a store: its pages, every record, and everything that is derived from them.

use std::path::Path;

use agora_core::VerifiedRecord;
use agora_core::plan::{Facts, Needs, Standing};
use agora_core::policy::Protections;
use agora_core::ports::IndexEntry;
use sqlx::{Executor, SqliteConnection};

use crate::database::{Format, RECORDS, VAULT};
use crate::error::{OpenError, failure};
use crate::findings::Audit;
use crate::search::Search;
use crate::{columns, facts, vault};

/// Each statement counts the rows that break the rule beside it.
const RULES: [(&str, &str); 12] = [
    (
        "a record lacks its body, or a body its record",
        "SELECT (SELECT count(*) FROM records WHERE record NOT IN (SELECT record FROM bodies))
              + abs((SELECT count(*) FROM records) - (SELECT count(*) FROM bodies))",
    ),
    (
        "the index of subjects and tags disagrees with the records",
        "SELECT (SELECT count(*) FROM marks AS m WHERE NOT EXISTS (
                     SELECT 1 FROM records WHERE record = m.record AND position = m.position
                         AND flags = m.flags AND (instr(subjects, mark) OR instr(tags, mark))))
              + abs((SELECT CAST(total(length(subjects)) + total(length(tags)) AS INTEGER) / 16 FROM records)
                    - (SELECT count(*) FROM marks))",
    ),
    (
        "the index of times disagrees with the records",
        "SELECT count(*) FILTER (WHERE NOT EXISTS (
                    SELECT 1 FROM timeline WHERE (topic, authored, id, record) = (r.topic, r.authored, b.id, r.record)))
              + abs(count(*) - (SELECT count(*) FROM timeline))
         FROM records AS r CROSS JOIN bodies AS b USING (record)",
    ),
    (
        "the index of revisions disagrees with the records",
        "WITH links AS (
             SELECT n.record, o.record FROM records AS n
             CROSS JOIN bodies AS b ON prefix = substr(n.supersedes, 1, 6) AND b.id = n.supersedes
             CROSS JOIN records AS o ON (o.record, o.topic, o.author) = (b.record, n.topic, n.author)
             WHERE n.supersedes IS NOT NULL AND n.flags & 5 = 0),
         kept AS (SELECT record, older FROM revisions WHERE older IS NOT NULL)
         SELECT (SELECT count(*) FROM (SELECT * FROM links EXCEPT SELECT * FROM kept))
              + (SELECT count(*) FROM (SELECT * FROM kept EXCEPT SELECT * FROM links))
              + abs(count(DISTINCT line) - count(*) FILTER (WHERE older IS NULL))
              + count(*) FILTER (WHERE is_leaf = EXISTS (SELECT 1 FROM revisions WHERE older = v.record)
                    OR iif(older IS NULL, is_leaf, line IS NOT (SELECT line FROM revisions WHERE record = v.older)))
         FROM revisions AS v",
    ),
    (
        "the counts of kinds disagree with the records",
        "WITH counted AS (SELECT topic, kind, count(*), sum(size) FROM records GROUP BY topic, kind)
         SELECT (SELECT count(*) FROM (SELECT * FROM counted EXCEPT SELECT * FROM tallies))
              + (SELECT count(*) FROM (SELECT * FROM tallies EXCEPT SELECT * FROM counted))",
    ),
    (
        "the counts of topics disagree with the records",
        "SELECT count(*) FROM topics WHERE listing <> (records > 0) + (shown > 0)
             OR (records, bytes, shown, shown_bytes) <>
                (SELECT count(*), total(size), total(flags = 0), total(size * (flags = 0))
                 FROM records WHERE topic = topics.id)",
    ),
    (
        "the counts of erasures disagree with the tombstones",
        "SELECT count(*) FROM topics
         FULL JOIN (SELECT topic, count(*) AS counted FROM tombstones WHERE erased GROUP BY topic) ON topic = id
         WHERE erasures IS NOT ifnull(counted, 0)",
    ),
    (
        "the store's totals disagree with the records",
        "SELECT count(*) FROM store
         WHERE (records, bytes, topics) <>
                   (SELECT total(records), total(bytes), count(DISTINCT topic) FROM tallies)
             OR (pinned_records, pinned_bytes) <> (SELECT * FROM pinned)",
    ),
    (
        "a position lies past the head, or is used twice",
        "SELECT count(*) - count(DISTINCT position)
              + count(*) FILTER (WHERE position > head OR record > position OR resume > position)
         FROM records, store",
    ),
    (
        "a record has a tombstone",
        "SELECT count(*) FROM tombstones AS s
         CROSS JOIN bodies AS b ON prefix = substr(s.id, 1, 6) AND b.id = s.id",
    ),
    (
        "the outbox disagrees with the records or with its counts",
        "SELECT (SELECT count(*) FROM outbox AS o LEFT JOIN records AS r USING (record)
                 WHERE o.topic IS NOT r.topic
                     OR (state <> 'forwarded' AND (state = 'withheld') <> (flags > 1)))
              + (SELECT count(*) FROM outbox_counts WHERE records <>
                     (SELECT count(*) FROM outbox WHERE state = outbox_counts.state))",
    ),
    (
        "a transport's notes have outlived their records",
        "SELECT (SELECT count(*) FROM transport_state AS n WHERE n.record IS NOT NULL AND NOT EXISTS
                     (SELECT 1 FROM bodies WHERE prefix = substr(n.record, 1, 6) AND id = n.record))
              + (SELECT count(*) FROM attachments WHERE note NOT IN (SELECT note FROM transport_state))",
    ),
];

/// Checks the databases in `directory` without changing them. A relay may be running on it.
pub async fn audit(directory: &Path) -> Result<Audit, OpenError> {
    let mut audit = Audit::default();
    check(&RECORDS, directory, &mut audit, async |db, audit| {
        check_records(db, audit).await?;
        crate::sets::check(db, audit).await?;
        if let topics @ 1.. = Search::load(db).await?.miscounted(db).await? {
            audit.report(format!(
                "the index of words disagrees with the records (topics: {topics})"
            ));
        }
        audit.check_rules(db, &RULES).await?;
        crate::logs::check(db, audit).await
    })
    .await?;
    check(&VAULT, directory, &mut audit, vault::audit::check).await?;
    Ok(audit)
}

/// SQLite's own check, which also compares each index with its table, and then `contents`. A file
/// of an earlier format shows its contents as an upgrade would leave them.
async fn check(
    format: &Format,
    directory: &Path,
    audit: &mut Audit,
    contents: impl AsyncFnOnce(&mut SqliteConnection, &mut Audit) -> sqlx::Result<()>,
) -> Result<(), OpenError> {
    let stopped =
        |error| format!("the check of {} could not finish: {}", format.file_name, failure(error));
    let mut found = format.inspect(directory).await?;
    let findings =
        sqlx::query_scalar("PRAGMA integrity_check").fetch_all(&mut found.connection).await;
    let findings: Vec<String> = findings.unwrap_or_else(|error| vec![stopped(error)]);
    findings
        .into_iter()
        .filter(|finding| finding != "ok")
        .for_each(|finding| audit.report(finding));
    let mut found = format.up_to_date(found).await?;
    if let Err(error) = contents(&mut found.connection, audit).await {
        audit.report(stopped(error));
    }
    found.close().await
}

async fn check_records(db: &mut SqliteConnection, audit: &mut Audit) -> sqlx::Result<()> {
    // Bounded, or a busy relay could add records faster than they are checked.
    let head: i64 = sqlx::query_scalar("SELECT head FROM store").fetch_one(&mut *db).await?;
    let mut rest = Some(0);
    while let Some(after) = rest {
        rest = check_records_after(db, audit, after, head).await?;
    }
    Ok(())
}

/// Checks the next few records up to `head`, and gives the last one's key, if there were any.
pub(crate) async fn check_records_after(
    db: &mut SqliteConnection,
    audit: &mut Audit,
    after: i64,
    head: i64,
) -> sqlx::Result<Option<i64>> {
    let none = Protections::default();
    db.execute("BEGIN").await?;
    let select = sqlx::query_as(
        "SELECT record, id FROM bodies WHERE record > ? AND record <= ? ORDER BY record LIMIT 256",
    );
    let rows: Vec<(i64, Vec<u8>)> = select.bind(after).bind(head).fetch_all(&mut *db).await?;
    let offered = rows.iter().map(|(_, id)| columns::record_id(id)).collect::<Result<_, _>>()?;
    let (needs, mut facts) = (Needs { offered, ..Needs::default() }, Facts::new(0, &[], &none));
    facts::look_up(db, &needs, &mut facts).await?;
    // Flags cannot be judged while a new policy is being applied to them.
    let is_settled =
        sqlx::query("SELECT 1 FROM unsettled").fetch_optional(&mut *db).await?.is_none();
    let standing = Some(facts::standing(db).await?).filter(|_| is_settled);
    db.execute("COMMIT").await?;

    for ((key, _), id) in rows.iter().zip(&needs.offered) {
        audit.records += 1;
        if let Err(problem) = check_record(*key, *id, &facts, standing.as_ref()) {
            audit.report(format!("the record {id} at {key}: {problem}"));
        }
    }
    Ok(rows.last().map(|(last, _)| *last))
}

fn check_record(
    key: i64,
    id: agora_core::RecordId,
    facts: &Facts<'_>,
    standing: Option<&Standing>,
) -> Result<(), String> {
    let found = facts.held.get(&id).zip(facts.bodies.get(&id));
    let (held, body) = found.ok_or("it cannot be found by its id")?;
    let record = VerifiedRecord::parse(body).map_err(|refusal| refusal.to_string())?;
    let verdicts = facts.verdicts.get(&id).map_or(&[][..], Vec::as_slice);
    let flags = standing.map(|one| one.flags(held.entry.signers(), held.due.is_some(), verdicts));
    let checks = [
        ("it is stored twice", columns::integer(held.key) == key),
        ("its body is not in canonical form", body == record.to_line().as_bytes()),
        ("its row does not follow from its body", held.entry == IndexEntry::of(&record)),
        (
            "its flags do not follow from the verdicts and revocations",
            flags.is_none_or(|flags| flags == held.flags),
        ),
    ];
    checks
        .into_iter()
        .find(|(_, holds)| !holds)
        .map_or(Ok(()), |(problem, _)| Err(problem.to_owned()))
}

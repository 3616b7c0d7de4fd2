//! Looking up what a write plan needs, in one call.

use agora_core::plan::{Facts, Flags, Held, Needs, Standing, Tombstone};
use agora_core::policy::{Cohort, Protection, Tally};
use agora_core::ports::{IndexEntry, Verdict};
use agora_core::{Fingerprint, Topic};
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};

use crate::columns::{self, Hex, REMOVALS, integer};
use crate::error::bad_value;
use crate::script::Script;

const HELD: &str = "SELECT 'held' AS fact, b.id, t.key AS topic_key, r.*";

const BY_ID: &str = ", iif(wanted.key < $2, b.body, NULL) AS body
    FROM json_each($1) AS wanted
    CROSS JOIN bodies AS b ON prefix = substr(unhex(value), 1, 6) AND b.id = unhex(value)
    CROSS JOIN records AS r USING (record) CROSS JOIN topics AS t ON t.id = r.topic;

    SELECT 'gone' AS fact, s.id, t.key AS topic, resume, erased, removed_at FROM json_each($1)
    CROSS JOIN tombstones AS s ON s.id = unhex(value) CROSS JOIN topics AS t ON t.id = s.topic;

    SELECT 'awaited' AS fact, unhex(value) AS id FROM json_each($1)
    WHERE (SELECT 1 FROM records WHERE supersedes = unhex(value))
        OR (SELECT 1 FROM withdrawals WHERE target = unhex(value))";

const SUPERSEDING: &str = ", NULL AS body
    FROM jsonb_each($1) CROSS JOIN topics AS t ON t.key = value ->> 1
    CROSS JOIN records AS r INDEXED BY superseding_records
        ON supersedes = unhex(value ->> 0) AND r.topic = t.id AND author = unhex(value ->> 2)
    CROSS JOIN bodies AS b USING (record)";

const WITHDRAWN: &str = "
    SELECT 'withdrawn' AS fact, key AS number FROM jsonb_each($1) WHERE (
        SELECT 1 FROM withdrawals WHERE target = unhex(value ->> 0) AND withdrawer = unhex(value ->> 1))";

/// Anyone can pile markers on a record, so only those that count are read, and only if there are any.
const VERDICTS: &str = "
    SELECT 'verdict' AS fact, v.* FROM json_each($1) AS wanted
    CROSS JOIN (SELECT x'' AS key UNION ALL SELECT key FROM moderators) AS trusted
    CROSS JOIN verdicts AS v ON target = unhex(wanted.value) AND moderator = trusted.key
    WHERE (SELECT 1 FROM verdicts WHERE target = unhex(wanted.value))";

const NONCES: &str = "
    SELECT 'nonce' AS fact, n.key, record FROM json_each($1)
    CROSS JOIN claim_nonces AS n ON n.key = unhex(value)";

const PINNED: &str = "
    SELECT 'pinned' AS fact, cohort.key AS number,
           iif(cohort.value ->> 0 IS NULL, pinned_records, ifnull(sum(tallies.records), 0)) AS records,
           iif(cohort.value ->> 0 IS NULL, pinned_bytes, ifnull(sum(tallies.bytes), 0)) AS bytes
    FROM json_each($1) AS cohort CROSS JOIN store
    LEFT JOIN tallies ON topic = (SELECT id FROM topics WHERE key = cohort.value ->> 0)
        AND kind IN (SELECT value FROM json_each(cohort.value -> 1))
    GROUP BY cohort.key";

pub(crate) async fn look_up(
    db: &mut SqliteConnection,
    needs: &Needs,
    facts: &mut Facts<'_>,
) -> sqlx::Result<()> {
    let ids = || needs.offered.iter().chain(&needs.ids).map(|id| Hex(id.0));
    let cohorts = needs.pinned.iter().map(|(kinds, cohort)| match cohort {
        Cohort::Store => (None, kinds),
        Cohort::Topic(topic, _) => (Some(topic), kinds),
    });
    let mut script = Script::default();
    if let Some(script) = script.for_each(ids(), &[HELD, BY_ID, ";", VERDICTS].concat()) {
        script.bind(integer(needs.offered.len()));
    }
    script.for_each(
        needs.superseding.iter().map(|(id, topic, author)| (Hex(id.0), topic, Hex(author.0))),
        &[HELD, SUPERSEDING].concat(),
    );
    script.for_each(needs.withdrawn.iter().map(|one| (Hex(one.id.0), Hex(one.by.0))), WITHDRAWN);
    script.for_each(needs.nonces.iter().map(|key| Hex(key.0)), NONCES);
    script.for_each(cohorts, PINNED);
    if script.is_empty() {
        return Ok(());
    }
    for row in script.run(db).await? {
        match row.try_get("fact")? {
            "held" => {
                let (held, body) = (held(&row)?, row.try_get::<Option<Vec<u8>>, _>("body")?);
                facts.bodies.extend(body.map(|body| (held.entry.id, body.into())));
                facts.held.insert(held.entry.id, held);
            }
            "gone" => {
                let tombstone = tombstone(&row)?;
                facts.gone.insert(tombstone.id, tombstone);
            }
            "awaited" => {
                facts.awaited.insert(columns::record_id(row.try_get("id")?)?);
            }
            "withdrawn" => {
                facts.withdrawn.insert(needs.withdrawn[row.try_get::<u32, _>("number")? as usize]);
            }
            "verdict" => {
                let verdict = verdict(&row)?;
                facts.verdicts.entry(verdict.target).or_default().push(verdict);
            }
            "nonce" => {
                let spender = columns::record_id(row.try_get("record")?)?;
                facts.nonces.insert(columns::fingerprint(row.try_get("key")?)?, spender);
            }
            _ => {
                let (_, cohort) = &needs.pinned[row.try_get::<u32, _>("number")? as usize];
                let tally =
                    Tally { records: row.try_get("records")?, bytes: row.try_get("bytes")? };
                facts.pinned.insert(cohort.clone(), tally);
            }
        }
    }
    Ok(())
}

/// The standing that the store last adopted.
pub(crate) async fn standing(db: &mut SqliteConnection) -> sqlx::Result<Standing> {
    let mut standing = Standing::default();
    let listed = sqlx::query("SELECT key, 1 FROM moderators UNION ALL SELECT key, 0 FROM revoked");
    for row in listed.fetch_all(db).await? {
        let set = if row.try_get(1)? { &mut standing.moderators } else { &mut standing.revoked };
        set.insert(columns::fingerprint(row.try_get(0)?)?);
    }
    Ok(standing)
}

/// The topics that are protected whatever the rules.
pub(crate) async fn protected(db: &mut SqliteConnection) -> sqlx::Result<Vec<(Topic, Protection)>> {
    let rows: Vec<(String, u8)> = sqlx::query_as("SELECT * FROM protected").fetch_all(db).await?;
    rows.into_iter().map(|(key, why)| Ok((columns::topic(&key)?, Protection(why)))).collect()
}

fn held(row: &SqliteRow) -> sqlx::Result<Held> {
    let bytes = |column| row.try_get::<Option<&[u8]>, _>(column).map(Option::unwrap_or_default);
    let marks =
        |column| bytes(column)?.chunks(16).map(columns::fingerprint).collect::<Result<_, _>>();
    let ids =
        |column| bytes(column)?.chunks(32).map(columns::record_id).collect::<Result<Vec<_>, _>>();
    Ok(Held {
        entry: IndexEntry {
            id: columns::record_id(row.try_get("id")?)?,
            topic: columns::topic(row.try_get("topic_key")?)?,
            kind: row.try_get("kind")?,
            author: columns::fingerprint(row.try_get("author")?)?,
            delegation: signer(row, "delegation")?,
            subjects: marks("subjects")?,
            tags: marks("tags")?,
            authored: row.try_get("authored")?,
            parent: ids("parent")?.pop(),
            supersedes: ids("supersedes")?.pop(),
            withdraws: ids("withdraws")?,
            size: row.try_get("size")?,
        },
        key: row.try_get("record")?,
        position: row.try_get("position")?,
        resume: row.try_get("resume")?,
        flags: Flags(row.try_get("flags")?),
        due: row.try_get::<Option<_>, _>("due")?.map(columns::time).transpose()?,
        received_at: columns::time(row.try_get("received_at")?)?,
    })
}

pub(crate) fn tombstone(row: &SqliteRow) -> sqlx::Result<Tombstone> {
    let reason = REMOVALS.get(usize::from(row.try_get::<u8, _>("erased")?));
    Ok(Tombstone {
        id: columns::record_id(row.try_get("id")?)?,
        topic: columns::topic(row.try_get("topic")?)?,
        resume: row.try_get("resume")?,
        reason: *reason.ok_or_else(|| bad_value("tombstones.erased"))?,
        removed_at: columns::time(row.try_get("removed_at")?)?,
    })
}

/// The operator's has an empty moderator and marker.
fn verdict(row: &SqliteRow) -> sqlx::Result<Verdict> {
    let moderator = signer(row, "moderator")?;
    Ok(Verdict {
        target: columns::record_id(row.try_get("target")?)?,
        hide: row.try_get("hide")?,
        moderator,
        marker: moderator.map(|_| columns::record_id(row.try_get("marker")?)).transpose()?,
        delegation: signer(row, "delegation")?,
        at: columns::time(row.try_get("decided_at")?)?,
    })
}

fn signer(row: &SqliteRow, column: &str) -> sqlx::Result<Option<Fingerprint>> {
    let bytes: Option<&[u8]> = row.try_get(column)?;
    bytes.filter(|bytes| !bytes.is_empty()).map(columns::fingerprint).transpose()
}

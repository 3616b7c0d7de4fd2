//! Looking up what a write plan needs, in one call.

use agora_core::Fingerprint;
use agora_core::plan::{Facts, Flags, Held, Needs, Standing, Tombstone};
use agora_core::policy::{Cohort, Tally};
use agora_core::ports::{IndexEntry, Verdict};
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};

use crate::columns::{self, Hex, integer, list};
use crate::script::Script;

const BY_ID: &str = "
    SELECT 'held' AS fact, b.id, t.key AS topic, r.record, r.position, r.resume, r.flags, r.size,
           r.received_at, r.due, r.kind, r.author, r.delegation, r.subjects,
           iif(wanted.key < $2, b.body, NULL) AS body
    FROM json_each($1) AS wanted
    CROSS JOIN bodies AS b ON prefix = substr(unhex(value), 1, 6) AND b.id = unhex(value)
    CROSS JOIN records AS r USING (record) CROSS JOIN topics AS t ON t.id = r.topic;

    SELECT 'gone' AS fact, s.id, t.key AS topic, resume, erased, removed_at FROM json_each($1)
    CROSS JOIN tombstones AS s ON s.id = unhex(value) CROSS JOIN topics AS t ON t.id = s.topic";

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
    script.add(&[BY_ID, VERDICTS].join(";")).bind(list(ids())).bind(integer(needs.offered.len()));
    script.for_each(needs.nonces.iter().map(|key| Hex(key.0)), NONCES);
    script.for_each(cohorts, PINNED);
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

fn held(row: &SqliteRow) -> sqlx::Result<Held> {
    let subjects = row.try_get::<Option<&[u8]>, _>("subjects")?.unwrap_or_default();
    Ok(Held {
        entry: IndexEntry {
            id: columns::record_id(row.try_get("id")?)?,
            topic: columns::topic(row.try_get("topic")?)?,
            kind: row.try_get("kind")?,
            author: columns::fingerprint(row.try_get("author")?)?,
            delegation: signer(row, "delegation")?,
            subjects: subjects.chunks(16).map(columns::fingerprint).collect::<Result<_, _>>()?,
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
    Ok(Tombstone {
        id: columns::record_id(row.try_get("id")?)?,
        topic: columns::topic(row.try_get("topic")?)?,
        resume: row.try_get("resume")?,
        reason: columns::removal(row.try_get("erased")?),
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

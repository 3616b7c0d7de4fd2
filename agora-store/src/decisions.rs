//! Reading what the operator and moderators have decided.

use agora_core::plan::{Action, Decision, Facts, Needs};
use agora_core::policy::Protections;
use agora_core::ports::{Decisions, Withdrawn};
use agora_core::{Fingerprint, RecordId, Removal};
use sqlx::SqliteConnection;

use crate::{columns, facts};

pub(crate) async fn decisions(
    db: &mut SqliteConnection,
    after: Option<RecordId>,
) -> sqlx::Result<Decisions> {
    // All tombstones count towards the limit, so that one call is short however few are erasures.
    let select = sqlx::query_scalar(
        "SELECT target FROM verdicts WHERE target > ?1
         UNION SELECT id FROM tombstones WHERE id > ?1 ORDER BY 1 LIMIT 2048",
    );
    let ids: Vec<Vec<u8>> =
        select.bind(after.map(|id| id.0.to_vec()).unwrap_or_default()).fetch_all(&mut *db).await?;
    let ids = ids.iter().map(|id| columns::record_id(id)).collect::<sqlx::Result<_>>()?;
    let (needs, none) = (Needs { ids, ..Needs::default() }, Protections::default());
    let (standing, mut facts) = (facts::standing(db).await?, Facts::new(0, &[], &none));
    facts::look_up(db, &needs, &mut facts).await?;
    let decision = |id: &RecordId| match facts.gone.get(id) {
        Some(gone) if gone.reason.is_for_good() => Some(Decision {
            topic: Some(gone.topic.clone()),
            withdrawn: gone.reason == Removal::Superseded,
            ..Decision::new(*id, Action::Erase)
        }),
        _ => standing.ruling(facts.verdicts.get(id)?).map(|verdict| Decision {
            marker: verdict.moderator.map(|_| *verdict),
            ..Decision::new(*id, if verdict.hide { Action::Hide } else { Action::Unhide })
        }),
    };
    let decisions = needs.ids.iter().filter_map(decision).collect();
    Ok(Decisions { decisions, next_cursor: needs.ids.last().copied() })
}

/// A part of the withdrawals that wait for their records, after the record `after`.
pub(crate) async fn awaited_withdrawals(
    db: &mut SqliteConnection,
    after: Option<RecordId>,
) -> sqlx::Result<Vec<Withdrawn>> {
    let select = sqlx::query_as(
        "SELECT DISTINCT target, withdrawer FROM withdrawals WHERE target IN (
             SELECT target FROM withdrawals WHERE target > ? ORDER BY target LIMIT 256)
         ORDER BY target",
    );
    let rows: Vec<(Vec<u8>, Vec<u8>)> =
        select.bind(after.map(|id| id.0.to_vec()).unwrap_or_default()).fetch_all(db).await?;
    let read = |(id, by): &(Vec<u8>, Vec<u8>)| {
        Ok(Withdrawn { id: columns::record_id(id)?, by: columns::fingerprint(by)? })
    };
    rows.iter().map(read).collect()
}

/// Erasures of those records in `db` that `withdrawn` takes back.
pub(crate) async fn taking_back(
    db: &mut SqliteConnection,
    withdrawn: &[Withdrawn],
) -> sqlx::Result<Vec<Decision>> {
    let none = Protections::default();
    let mut facts = Facts::new(0, &[], &none);
    facts::look_up(db, &Needs::of(withdrawn.iter().map(|one| one.id)), &mut facts).await?;
    let entries = facts.held.values().map(|held| &held.entry);
    let exposed = entries.filter(|entry| entry.exposures().any(|one| withdrawn.contains(&one)));
    Ok(exposed
        .map(|entry| Decision { withdrawn: true, ..Decision::new(entry.id, Action::Erase) })
        .collect())
}

pub(crate) async fn judged_by(
    db: &mut SqliteConnection,
    signer: Fingerprint,
    after: Option<RecordId>,
) -> sqlx::Result<Vec<RecordId>> {
    let select = sqlx::query_scalar(
        "SELECT target FROM verdicts WHERE moderator = ?1 AND target > ?2
         UNION SELECT target FROM verdicts WHERE delegation = ?1 AND target > ?2
         ORDER BY 1 LIMIT 256",
    );
    let after = after.map(|id| id.0.to_vec()).unwrap_or_default();
    let ids: Vec<Vec<u8>> = select.bind(signer.0).bind(after).fetch_all(db).await?;
    ids.iter().map(|id| columns::record_id(id)).collect()
}

//! What must be looked up before a write can be planned.

use std::collections::HashSet;

use super::{Facts, Needs, Planner, Write};
use crate::Admitted;

impl Planner {
    /// A store looks up what each of these asks for, in order: each builds on the facts so far.
    /// For most writes, only the first asks for anything.
    pub const ROUNDS: [fn(&Self, &Write, &Facts<'_>) -> Needs; 3] = [
        |planner, write, _| planner.named_by(write),
        |_, write, facts| withdrawn_on_review(write, facts),
        |_, write, facts| kin(write, facts),
    ];

    fn named_by(&self, write: &Write) -> Needs {
        match write {
            Write::Offer(records) => self.named_by_offer(records),
            Write::Decide(decisions, _) => Needs::of(decisions.iter().map(|one| one.id)),
            Write::Evict(ids, _) | Write::Review(ids, _) => Needs::of(ids.iter().copied()),
            Write::Protect(_) => Needs::default(),
        }
    }

    fn named_by_offer(&self, records: &[Admitted]) -> Needs {
        let (mut needs, mut cohorts) = (Needs::default(), HashSet::new());
        let retention = &self.policy.retention;
        for record in records {
            needs.offered.push(record.entry.id);
            needs.ids.extend(record.references.iter().map(|reference| reference.target));
            needs.ids.extend(&record.entry.withdraws);
            let verdict = record.verdict.filter(|verdict| self.standing.heeds(verdict));
            needs.ids.extend(verdict.map(|verdict| verdict.target));
            needs.nonces.extend(record.claim.as_ref().map(|claim| claim.key));
            let bounds = retention.bounds_with_pins(&record.entry);
            cohorts.extend(bounds.into_iter().map(|bound| bound.cohort));
        }
        needs.pinned = cohorts.into_iter().map(|one| (retention.pinned_in(&one), one)).collect();
        needs
    }
}

/// A review can bring a withdrawal into force.
fn withdrawn_on_review(write: &Write, facts: &Facts<'_>) -> Needs {
    let Write::Review(..) = write else { return Needs::default() };
    let dormant = facts.held.values().filter(|held| !held.flags.has_effect());
    Needs::of(dormant.flat_map(|held| held.entry.withdraws.iter().copied()))
}

/// Both ends of each link between revisions that the write may make or break, and the withdrawals
/// that wait for what it offers.
fn kin(write: &Write, facts: &Facts<'_>) -> Needs {
    let superseded = facts.held.values().filter_map(|held| held.entry.supersedes);
    let mut needs = Needs::of(superseded.filter(|id| !facts.held.contains_key(id)));
    if facts.awaited.is_empty() {
        return needs;
    }
    let mut leaving = Vec::new();
    let mut coming = Vec::new();
    match write {
        Write::Offer(records) => {
            for entry in records.iter().map(|record| &record.entry) {
                leaving.extend(&entry.withdraws);
                if facts.awaited.contains(&entry.id) {
                    needs.withdrawn.extend(entry.exposures());
                    let is_known =
                        facts.held.contains_key(&entry.id) || facts.gone.contains_key(&entry.id);
                    coming.extend((!is_known).then_some(entry));
                }
            }
        }
        Write::Review(..) => leaving.extend(facts.held.values().flat_map(|h| &h.entry.withdraws)),
        _ => leaving.extend(facts.held.keys()),
    }
    let leaving = leaving.into_iter().filter_map(|id| facts.held.get(id)).map(|held| &held.entry);
    let moving = leaving.chain(coming).filter(|entry| facts.awaited.contains(&entry.id));
    let moving: HashSet<_> = moving.map(|one| (one.id, one.topic.clone(), one.author)).collect();
    needs.superseding = moving.into_iter().collect();
    needs
}

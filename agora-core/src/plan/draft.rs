//! The rules, applied one record at a time to the facts as the ones before have left them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::changes::{Change, Changes, Content, Queued};
use super::facts::{Facts, Held, Tombstone};
use super::revisions::Link;
use super::standing::{Action, Decision, Flags, Standing};
use crate::entry::{IndexEntry, Position, Verdict};
use crate::policy::{ClaimNonce, Policy, Protection, Tally};
use crate::{Admitted, Outcome, RecordId, Refusal, Removal, Topic, time};

pub(super) struct Draft<'a> {
    pub(super) policy: &'a Policy,
    standing: &'a Standing,
    pub(super) facts: Facts<'a>,
    pub(super) changes: Changes,
    links_before: BTreeSet<Link>,
    /// Where each record that was touched is in `changes.records`.
    touched: HashMap<RecordId, usize>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(policy: &'a Policy, standing: &'a Standing, facts: Facts<'a>) -> Self {
        let (links_before, changes) = (Link::among(&facts.held), Changes::default());
        Self { policy, standing, facts, changes, links_before, touched: HashMap::new() }
    }

    pub(super) fn offer(&mut self, record: &Admitted) -> Outcome {
        let entry = &record.entry;
        let gone = self.facts.gone.get(&entry.id).map(|tombstone| tombstone.reason);
        if let Some(reason) = gone.filter(|reason| reason.is_for_good()) {
            return Err(record.gone(reason));
        }
        let earlier = self.facts.held.get(&entry.id).cloned();
        if earlier.as_ref().is_some_and(|held| !self.gives_way(&held.entry, entry)) {
            return Ok(record.duplicate_of(self.facts.bodies[&entry.id].clone()));
        }
        if self.is_withdrawn(entry) {
            self.turn_away(record);
            return Err(record.gone(Removal::Superseded));
        }
        if let Some(reason) = gone.filter(|_| !record.revives) {
            return Err(record.gone(reason));
        }
        if earlier.is_none() {
            self.check_claim(record)?;
        }
        let awaited = self.missing_references(record)?;
        if earlier.is_none() {
            self.take_room(entry)?;
            self.spend_claim(record);
        }

        let mut held = self.place(record, earlier.as_ref());
        if let Some(tombstone) = self.facts.gone.remove(&entry.id) {
            // A reader who names it may have had it before it was evicted.
            held.resume = tombstone.resume;
            self.changes.revived.push(entry.id);
        }
        let has_effect = held.flags.has_effect();
        self.queue(record, &held);
        self.facts.bodies.insert(entry.id, record.body.clone());
        self.change(entry.id, Some(held)).content =
            Some(Content { body: record.body.clone(), awaited });
        if let Some(verdict) = record.verdict {
            self.note(verdict);
        }
        if has_effect {
            self.take_back(entry, record.received_at);
        }
        Ok(record.stored())
    }

    pub(super) fn decide(&mut self, decision: &Decision, now: Timestamp) {
        if decision.action != Action::Erase {
            return self.note(decision.verdict());
        }
        let reason =
            if decision.withdrawn { Removal::Superseded } else { Removal::RemovedByPolicy };
        self.erase(decision.id, decision.topic.as_ref(), reason, now);
    }

    /// Without its `topic`, a record that the store does not know is left alone.
    pub(super) fn erase(
        &mut self,
        id: RecordId,
        topic: Option<&Topic>,
        reason: Removal,
        now: Timestamp,
    ) {
        let known = match (self.remove(id, now), self.facts.gone.get(&id)) {
            (Some(held), _) => Some((held.entry.topic, held.resume)),
            (None, Some(gone)) if gone.reason.is_for_good() => None,
            (None, Some(gone)) => Some((gone.topic.clone(), gone.resume)),
            // Whoever names it as an event id had it from another life of this store.
            (None, None) => topic.map(|topic| (topic.clone(), 0)),
        };
        if let Some((topic, resume)) = known {
            self.bury(Tombstone { id, topic, resume, reason, removed_at: now });
        }
    }

    pub(super) fn evict(&mut self, id: RecordId, now: Timestamp) {
        let Some(Held { entry, position, resume, .. }) = self.remove(id, now) else { return };
        let through = self.changes.pruned_topics.entry(entry.topic.clone()).or_default();
        *through = position.max(*through);
        for scope in entry.subjects.into_iter().chain([entry.author]) {
            let (through, _) = self.changes.pruned_scopes.entry(scope).or_insert((0, now));
            *through = position.max(*through);
        }
        let (topic, reason) = (entry.topic, Removal::RetentionExpired);
        self.bury(Tombstone { id, topic, resume, reason, removed_at: now });
    }

    /// Only with `now` does a record cease to be premature or revoked. One that becomes visible
    /// takes a new position, which no reader's cursor has passed.
    pub(super) fn review(&mut self, id: RecordId, now: Option<Timestamp>) {
        let Some(held) = self.facts.held.get(&id).cloned() else { return };
        let due = held.due.filter(|due| now.is_none_or(|now| self.is_premature(*due, now)));
        let mut flags = self.flags(&held.entry, due.is_some());
        if now.is_none() {
            flags.0 |= held.flags.0 & Flags::REVOKED.0;
        }
        if flags == held.flags {
            return;
        }
        let position = if flags.is_empty() { self.next_position() } else { held.position };
        let was_never_shown = held.flags.has(Flags::PREMATURE) && held.resume == held.position;
        let resume = if was_never_shown { position } else { held.resume };
        self.change(id, Some(Held { position, resume, flags, due, ..held.clone() }));
        if !held.entry.withdraws.is_empty() {
            match (held.flags.has_effect(), flags.has_effect(), now) {
                (false, true, Some(now)) => self.take_back(&held.entry, now),
                (true, false, _) => self.changes.void_withdrawals.push(id),
                _ => {}
            }
        }
    }

    pub(super) fn protect(&mut self, topic: &Topic, protection: Protection) {
        let had = self.protection(topic);
        if had.and(protection) != had {
            self.changes.protected.insert(topic.clone(), had.and(protection));
        }
    }

    pub(super) fn finish(mut self) -> Changes {
        let links = Link::among(&self.facts.held);
        self.changes.unlinked.extend(self.links_before.difference(&links));
        self.changes.linked.extend(links.difference(&self.links_before));
        let Changes { records, counts, pinned, queued, may_leave, .. } = &mut self.changes;
        for Change { before, after, content } in &*records {
            let sides = before.iter().map(|held| (held, -1)).chain(after.iter().map(|h| (h, 1)));
            for (held, sign) in sides {
                let IndexEntry { topic, kind, .. } = &held.entry;
                counts.entry((topic.clone(), kind.clone())).or_default().count(held, sign);
                if self.policy.retention.is_pinned(topic, kind) {
                    pinned.count(held, sign);
                }
            }
            if let (Some(before), Some(after), None) = (before, after, content)
                && before.flags.may_leave() != after.flags.may_leave()
            {
                may_leave.push((after.key, after.entry.topic.clone(), after.flags.may_leave()));
            }
        }
        // A marker later in the group may have hidden what was queued, or a withdrawal erased it.
        if !queued.is_empty() {
            let held = records.iter().filter_map(|change| change.after.as_ref());
            let flags: HashMap<_, _> = held.map(|held| (held.key, held.flags)).collect();
            queued.retain(|row| flags.contains_key(&row.key));
            for row in queued {
                row.may_leave = flags[&row.key].may_leave();
            }
        }
        self.changes
    }

    /// A copy that was signed under a revoked delegation gives way to a sound one.
    fn gives_way(&self, held: &IndexEntry, offered: &IndexEntry) -> bool {
        self.standing.revokes(held.signers()) && !self.standing.revokes(offered.signers())
    }

    fn check_claim(&self, record: &Admitted) -> Result<(), Refusal> {
        let Some(claim) = &record.claim else { return Ok(()) };
        claim.if_new.clone().map_or(Ok(()), Err)?;
        match self.facts.nonces.get(&claim.key) {
            Some(spender) if *spender != record.entry.id => Err(ClaimNonce::replayed()),
            _ => Ok(()),
        }
    }

    fn spend_claim(&mut self, record: &Admitted) {
        if let Some(claim) = &record.claim {
            self.facts.nonces.insert(claim.key, record.entry.id);
            self.changes.nonces.push((claim.key, record.entry.id, claim.expires_at));
        }
    }

    /// A record that was evicted or erased counts as there.
    fn missing_references(&self, record: &Admitted) -> Result<Vec<RecordId>, Refusal> {
        let Facts { held, gone, .. } = &self.facts;
        let topic_of = |id| held.get(id).map(|h| &h.entry.topic).or(gone.get(id).map(|g| &g.topic));
        (record.references.iter())
            .filter(|reference| topic_of(&reference.target) != Some(&record.entry.topic))
            .map(|reference| reference.if_missing.clone().map_or(Ok(reference.target), Err))
            .collect()
    }

    fn take_room(&mut self, entry: &IndexEntry) -> Result<(), Refusal> {
        let (retention, pinned) = (&self.policy.retention, &mut self.facts.pinned);
        let bounds = retention.bounds_with_pins(entry);
        for bound in &bounds {
            bound.check_room(pinned.get(&bound.cohort).copied().unwrap_or_default(), entry.size)?;
        }
        if !bounds.is_empty() && retention.is_pinned(&entry.topic, &entry.kind) {
            for (cohort, tally) in pinned {
                if bounds.iter().any(|bound| bound.cohort == *cohort) {
                    *tally += Tally::of_one(entry.size);
                }
            }
        }
        Ok(())
    }

    fn place(&mut self, record: &Admitted, earlier: Option<&Held>) -> Held {
        let position = self.next_position();
        let due = Some(record.authored_at).filter(|at| self.is_premature(*at, record.received_at));
        // Before a restore, the store may have delivered this record ahead of others that it has
        // since taken again in another order.
        let mut restorations = self.facts.restorations.iter();
        let lost_life = restorations.find(|one| !self.is_premature(record.authored_at, one.at));
        let resume = lost_life.map_or(position, |restoration| restoration.head);
        Held {
            entry: record.entry.clone(),
            key: earlier.map_or(position, |held| held.key),
            position,
            resume: earlier.map_or(resume, |held| held.resume),
            flags: self.flags(&record.entry, due.is_some()),
            due,
            received_at: earlier.map_or(record.received_at, |held| held.received_at),
        }
    }

    fn queue(&mut self, record: &Admitted, held: &Held) {
        let topic = &held.entry.topic;
        self.protect(topic, self.policy.protection_by_rule(topic));
        if record.routes.is_empty() || !self.policy.lets_leave(topic, self.protection(topic)) {
            return;
        }
        self.changes.queued.extend(record.routes.iter().map(|(destination, intent)| Queued {
            key: held.key,
            topic: topic.clone(),
            destination: destination.clone(),
            intent: intent.clone(),
            may_leave: true,
        }));
    }

    fn note(&mut self, verdict: Verdict) {
        self.changes.verdicts.push(verdict);
        if self.standing.heeds(&verdict) {
            let others = self.facts.verdicts.entry(verdict.target).or_default();
            others.retain(|other| other.marker != verdict.marker);
            others.push(verdict);
            self.review(verdict.target, None);
        }
    }

    /// The verdicts on a record outlast it, and so do those of a trusted moderator's marker:
    /// otherwise retention would bring hidden records back.
    fn remove(&mut self, id: RecordId, now: Timestamp) -> Option<Held> {
        let held = self.facts.held.get(&id).cloned()?;
        if !self.standing.moderators.contains(&held.entry.author) {
            self.changes.void_markers.push(id);
        }
        if !held.entry.withdraws.is_empty() {
            self.changes.ended_withdrawals.push((id, now));
        }
        self.changes.departed.push((held.key, id, held.received_at));
        self.change(id, None);
        Some(held)
    }

    fn bury(&mut self, tombstone: Tombstone) {
        self.facts.gone.insert(tombstone.id, tombstone.clone());
        self.changes.tombstones.push(tombstone);
    }

    fn change(&mut self, id: RecordId, after: Option<Held>) -> &mut Change {
        let before = match after.clone() {
            Some(held) => self.facts.held.insert(id, held),
            None => self.facts.held.remove(&id),
        };
        let records = &mut self.changes.records;
        let index = match self.touched.entry(id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                records.push(Change { before, after: None, content: None });
                *unknown.insert(records.len() - 1)
            }
        };
        records[index].after = after;
        &mut records[index]
    }

    pub(super) fn flags(&self, entry: &IndexEntry, is_premature: bool) -> Flags {
        let verdicts = self.facts.verdicts.get(&entry.id).map_or(&[][..], Vec::as_slice);
        self.standing.flags(entry.signers(), is_premature, verdicts)
    }

    pub(super) fn is_premature(&self, authored_at: Timestamp, now: Timestamp) -> bool {
        authored_at > time::after(now, self.policy.clock_skew)
    }

    fn protection(&self, topic: &Topic) -> Protection {
        self.changes
            .protected
            .get(topic)
            .copied()
            .unwrap_or_else(|| self.facts.protections.of(topic))
    }

    fn next_position(&mut self) -> Position {
        *self.changes.head.insert(self.changes.head.unwrap_or(self.facts.head) + 1)
    }
}

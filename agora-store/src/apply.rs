//! From a plan's changes to statements. Nothing is decided here.

use agora_core::plan::{Change, Changes, Counts, Held};
use agora_core::ports::IndexEntry;
use agora_core::ports::PublicationState::{Pending, Withheld};
use jiff::Timestamp;

use crate::columns::{Hex, REMOVALS, integer, joined, list, name_of};
use crate::queue;
use crate::script::Script;

pub(crate) fn script(changes: &Changes) -> Script {
    let mut script = Script::default();
    remove(&mut script, changes);
    count(&mut script, changes);
    add(&mut script, &changes.records);
    crate::sets::note(&mut script, changes);
    remember(&mut script, changes);
    note_withdrawals(&mut script, changes);
    crate::logs::note_changes(&mut script, changes);
    enqueue(&mut script, changes);
    script
}

fn remove(script: &mut Script, Changes { records, void_markers, .. }: &Changes) {
    script.for_each(
        records.iter().filter_map(|change| change.before.as_ref()).flat_map(postings),
        "DELETE FROM marks WHERE (mark, flags, position) IN
             (SELECT unhex(value ->> 0), value ->> 1, value ->> 2 FROM jsonb_each($1))",
    );
    let dropped = || records.iter().filter_map(Change::dropped);
    let keys: Vec<_> = dropped().map(|held| held.key).collect();
    queue::amend(script, &keys, |script| {
        script.for_each(
            &keys,
            "DELETE FROM outbox WHERE record IN (SELECT value FROM json_each($1));
             DELETE FROM timeline WHERE (topic, authored, id) IN (
                 SELECT topic, authored, b.id FROM json_each($1)
                 CROSS JOIN records ON record = value CROSS JOIN bodies AS b USING (record));
             DELETE FROM records WHERE record IN (SELECT value FROM json_each($1));
             DELETE FROM bodies WHERE record IN (SELECT value FROM json_each($1))",
        );
    });
    script.for_each(
        dropped().map(|held| Hex(held.entry.id.0)),
        "DELETE FROM attachments WHERE note IN (SELECT note FROM transport_state
             WHERE record IN (SELECT unhex(value) FROM json_each($1)));
         DELETE FROM transport_state WHERE record IN (SELECT unhex(value) FROM json_each($1))",
    );
    script.for_each(
        void_markers.iter().map(|id| Hex(id.0)),
        "DELETE FROM verdicts WHERE marker IN (SELECT unhex(value) FROM json_each($1))",
    );
}

/// It also makes the rows of new topics, so it comes before whatever names them.
fn count(script: &mut Script, changes: &Changes) {
    let Changes { head, counts, pinned, tombstones, .. } = changes;
    if counts.is_empty() && head.is_none() {
        return;
    }
    let rows =
        counts.iter().map(|((topic, kind), Counts { records, bytes, shown, shown_bytes })| {
            (topic, kind, records, bytes, shown, shown_bytes)
        });
    let total = |part: fn(&Counts) -> i64| counts.values().map(part).sum::<i64>();
    script
        .add(
            "INSERT INTO topics (key, records, bytes, shown, shown_bytes, born)
             SELECT value ->> 0, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
                    (SELECT head FROM store)
             FROM jsonb_each($1) WHERE true
             ON CONFLICT DO UPDATE SET records = records + excluded.records,
                 bytes = bytes + excluded.bytes, shown = shown + excluded.shown,
                 shown_bytes = shown_bytes + excluded.shown_bytes;

             INSERT INTO tallies
             SELECT (SELECT id FROM topics WHERE key = value ->> 0), value ->> 1, value ->> 2, value ->> 3
             FROM jsonb_each($1) WHERE true
             ON CONFLICT DO UPDATE SET records = records + excluded.records, bytes = bytes + excluded.bytes;

             UPDATE store SET head = ifnull($2, head), records = records + $3, bytes = bytes + $4,
                 pinned_records = pinned_records + $5, pinned_bytes = pinned_bytes + $6,
                 topics = topics + (SELECT ifnull(sum((records > 0) - (listing > 0)), 0)
                     FROM topics INDEXED BY mislisted_topics WHERE listing <> (records > 0) + (shown > 0));

             UPDATE topics INDEXED BY mislisted_topics
             SET listing = (records > 0) + (shown > 0), emptied_at = iif(records > 0, NULL, $7)
             WHERE listing <> (records > 0) + (shown > 0)",
        )
        .bind(list(rows))
        .bind(head.map(integer))
        .bind(total(|counts| counts.records))
        .bind(total(|counts| counts.bytes))
        .bind(pinned.records)
        .bind(pinned.bytes)
        .bind(tombstones.first().map(|tombstone| tombstone.removed_at.as_millisecond()));
    script.for_each(
        counts.iter().filter(|(_, counts)| counts.records < 0).map(|(cohort, _)| cohort),
        "DELETE FROM tallies WHERE records = 0 AND (topic, kind) IN
             (SELECT t.id, value ->> 1 FROM jsonb_each($1) CROSS JOIN topics AS t ON t.key = value ->> 0)",
    );
}

fn add(script: &mut Script, records: &[Change]) {
    let held = || records.iter().filter_map(|change| change.after.as_ref());
    let rows = held().map(|Held { entry, key, position, resume, flags, due, received_at }| {
        (
            key,
            position,
            resume,
            &entry.topic,
            flags.0,
            entry.size,
            received_at.as_millisecond(),
            due.map(Timestamp::as_millisecond),
            &entry.kind,
            Hex(entry.author.0),
            entry.delegation.map(|id| Hex(id.0)),
            joined(entry.subjects.iter().map(|subject| subject.0)),
            entry.authored,
            pointers(entry),
        )
    });
    script.for_each(
        rows,
        "REPLACE INTO records
         SELECT value ->> 0, value ->> 1, value ->> 2, (SELECT id FROM topics WHERE key = value ->> 3),
                value ->> 4, value ->> 5, value ->> 6, value ->> 7, value ->> 8, unhex(value ->> 9),
                unhex(value ->> 10), unhex(value ->> 11), unhex(value -> 13 ->> 0), value ->> 12,
                unhex(value -> 13 ->> 1), unhex(value -> 13 ->> 2), unhex(value -> 13 ->> 3)
         FROM jsonb_each($1)",
    );
    mark(script, held());

    // The bodies are bound as one value, and cut apart by SQLite.
    let (mut bodies, mut rows) = (Vec::new(), Vec::new());
    for change in records {
        let (Some(held), Some(content)) = (&change.after, &change.content) else { continue };
        let awaited = content.awaited.iter().map(|id| Hex(id.0));
        let awaited = (!content.awaited.is_empty()).then(|| list(awaited));
        rows.push((held.key, Hex(held.entry.id.0), awaited, bodies.len() + 1, content.body.len()));
        bodies.extend_from_slice(&content.body);
    }
    let insert = "INSERT INTO bodies
                  SELECT value ->> 0, unhex(value ->> 1), value ->> 2, substr($2, value ->> 3, value ->> 4)
                  FROM jsonb_each($1);
                  INSERT INTO timeline SELECT topic, authored, unhex(value ->> 1), record
                  FROM jsonb_each($1) CROSS JOIN records ON record = value ->> 0";
    if let Some(script) = script.for_each(rows, insert) {
        script.bind(bodies);
    }
}

/// The columns `tags`, `parent`, `supersedes` and `withdraws`, unless all are NULL.
pub(crate) fn pointers(entry: &IndexEntry) -> Option<[Option<Hex<Vec<u8>>>; 4]> {
    let columns = [
        joined(entry.tags.iter().map(|tag| tag.0)),
        joined(entry.parent.iter().map(|id| id.0)),
        joined(entry.supersedes.iter().map(|id| id.0)),
        joined(entry.withdraws.iter().map(|id| id.0)),
    ];
    columns.iter().any(Option::is_some).then_some(columns)
}

fn mark<'a>(script: &mut Script, held: impl Iterator<Item = &'a Held>) {
    script.for_each(
        held.flat_map(postings),
        "INSERT INTO marks
         SELECT unhex(value ->> 0), value ->> 1, value ->> 2, value ->> 3 FROM jsonb_each($1)",
    );
}

fn remember(script: &mut Script, changes: &Changes) {
    script.for_each(
        changes.revived.iter().map(|id| Hex(id.0)),
        "DELETE FROM tombstones WHERE id IN (SELECT unhex(value) FROM json_each($1))",
    );
    let erased = changes.tombstones.iter().filter(|one| one.reason.is_for_good());
    script.for_each(
        erased.map(|tombstone| &tombstone.topic),
        "INSERT INTO topics (key, erasures) SELECT value, 1 FROM json_each($1) WHERE true
         ON CONFLICT DO UPDATE SET erasures = erasures + 1;
         UPDATE store SET unscrubbed = 1",
    );
    script.for_each(
        changes.tombstones.iter().map(|one| {
            let erased = REMOVALS.iter().position(|reason| *reason == one.reason);
            (Hex(one.id.0), one.resume, &one.topic, erased, one.removed_at.as_millisecond())
        }),
        "REPLACE INTO tombstones
         SELECT unhex(value ->> 0), value ->> 1, (SELECT id FROM topics WHERE key = value ->> 2),
                value ->> 3, value ->> 4
         FROM jsonb_each($1)",
    );
    script.for_each(
        changes.verdicts.iter().map(|one| {
            let [moderator, delegation] = [one.moderator, one.delegation].map(|id| id.map(|id| Hex(id.0)));
            let marker = one.marker.map(|id| Hex(id.0));
            (Hex(one.target.0), moderator, marker, delegation, one.hide, one.at.as_millisecond())
        }),
        "REPLACE INTO verdicts
         SELECT unhex(value ->> 0), ifnull(unhex(value ->> 1), x''), ifnull(unhex(value ->> 2), x''),
                unhex(value ->> 3), value ->> 4, value ->> 5
         FROM jsonb_each($1)",
    );
    script.for_each(
        changes
            .nonces
            .iter()
            .map(|(key, id, expiry)| (Hex(key.0), Hex(id.0), expiry.as_millisecond())),
        "REPLACE INTO claim_nonces
         SELECT unhex(value ->> 0), unhex(value ->> 1), value ->> 2 FROM jsonb_each($1)",
    );
    script.for_each(
        changes.protected.iter().map(|(topic, protection)| (topic, protection.0)),
        "REPLACE INTO protected SELECT value ->> 0, value ->> 1 FROM jsonb_each($1)",
    );
    script.for_each(
        &changes.pruned_topics,
        "INSERT INTO topics (key, pruned_through)
         SELECT value ->> 0, value ->> 1 FROM jsonb_each($1) WHERE true
         ON CONFLICT DO UPDATE SET pruned_through = max(pruned_through, excluded.pruned_through)",
    );
    script.for_each(
        (changes.pruned_scopes.iter())
            .map(|(scope, (through, at))| (Hex(scope.0), through, at.as_millisecond())),
        "INSERT INTO pruned
         SELECT unhex(value ->> 0), value ->> 1, value ->> 2 FROM jsonb_each($1) WHERE true
         ON CONFLICT DO UPDATE
         SET through = max(through, excluded.through), removed_at = excluded.removed_at",
    );
}

fn note_withdrawals(script: &mut Script, changes: &Changes) {
    script.for_each(
        changes.void_withdrawals.iter().map(|id| Hex(id.0)),
        "DELETE FROM withdrawals WHERE withdrawal IN (SELECT unhex(value) FROM json_each($1))",
    );
    script.for_each(
        changes.withdrawn.iter().map(|(one, by)| (Hex(one.id.0), Hex(one.by.0), Hex(by.0))),
        "REPLACE INTO withdrawals
         SELECT unhex(value ->> 0), unhex(value ->> 1), unhex(value ->> 2), NULL FROM jsonb_each($1)",
    );
    script.for_each(
        changes.ended_withdrawals.iter().map(|(id, at)| (Hex(id.0), at.as_millisecond())),
        "REPLACE INTO withdrawals SELECT target, withdrawer, withdrawal, value ->> 1
         FROM jsonb_each($1) CROSS JOIN withdrawals ON withdrawal = unhex(value ->> 0)",
    );
}

fn enqueue(script: &mut Script, Changes { queued, may_leave, .. }: &Changes) {
    let state = |may_leave: bool| if may_leave { Pending } else { Withheld };
    let keys = queued.iter().map(|row| row.key).chain(may_leave.iter().map(|(key, ..)| *key));
    queue::amend(script, &keys.collect::<Vec<_>>(), |script| {
        script.for_each(
            queued.iter().map(|row| (row.key, &row.destination, state(row.may_leave), &row.intent)),
            "REPLACE INTO outbox (record, destination, topic, state, intent)
             SELECT record, value ->> 1, topic, value ->> 2, value ->> 3
             FROM jsonb_each($1) CROSS JOIN records ON record = value ->> 0",
        );
        for new in [Pending, Withheld] {
            let keys = may_leave.iter().filter(|(.., may)| state(*may) == new).map(|(key, ..)| key);
            let restate = "UPDATE outbox SET state = $2, reason = NULL, message = NULL, attempts = 0
                           WHERE record IN (SELECT value FROM json_each($1)) AND state <> 'forwarded'";
            if let Some(script) = script.for_each(keys, restate) {
                script.bind(name_of(new));
            }
        }
    });
}

/// A record's rows in the index of subjects and tags.
fn postings(held: &Held) -> impl Iterator<Item = (Hex<[u8; 16]>, u8, u64, u64)> {
    let marks = held.entry.subjects.iter().chain(&held.entry.tags);
    marks.map(|key| (Hex(key.0), held.flags.0, held.position, held.key))
}

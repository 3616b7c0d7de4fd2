//! Tables of writes, planned against a store that is only its facts.

use serde_json::json;

use super::*;
use crate::admission::Gate;
use crate::policy::Protections;
use crate::{Identity, Origin, SecretKey, VerifiedRecord};

const AUTHOR: u8 = 1;
const MODERATOR: u8 = 2;

fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed(&[seed; 32])
}

fn hour(hours: i64) -> Timestamp {
    Timestamp::from_second(hours * 3600).unwrap()
}

/// `a` and `b` are comments, `s` is one in a protected topic, and `f` is dated two hours ahead.
/// `h` is a moderator's marker to hide `a`, `u` a later one to show it, and `x` a stranger's `h`.
/// `e` edits `a`, and `z` is a stranger's `e`. `w` withdraws `a`, `v` withdraws `w`, `y` is a
/// stranger's `w`, and `l` is a `w` that is dated two hours ahead.
fn record(name: char) -> VerifiedRecord {
    let marker = |action: &str| {
        let content = json!({
            "schema": "moderation-marker.v1",
            "marker/action": format!("recommendation/{action}"),
            "target": { "kind": "agora-record", "id": record('a').id() },
        });
        crate::Draft::new(
            &"t".parse().unwrap(),
            "moderation-marker",
            "moderation-marker.v1",
            content,
        )
    };
    let comment = |topic: &str| crate::Draft::comment(&topic.parse().unwrap(), &name.to_string());
    let edit = || crate::Draft::revision(&record('a'), json!({ "body": "edited" }));
    let withdrawal = |of| crate::Draft::withdrawal(&"t".parse().unwrap(), &[record(of).id()], None);
    let (draft, signer, at) = match name {
        'e' => (edit(), AUTHOR, 0),
        'z' => (edit(), MODERATOR, 0),
        'w' => (withdrawal('a'), AUTHOR, 0),
        'v' => (withdrawal('w'), AUTHOR, 0),
        'y' => (withdrawal('a'), MODERATOR, 0),
        'l' => (withdrawal('a'), AUTHOR, 2),
        'h' => (marker("hide"), MODERATOR, -1),
        'u' => (marker("unhide"), MODERATOR, 0),
        'x' => (marker("hide"), AUTHOR, 0),
        'f' => (comment("t"), AUTHOR, 2),
        's' => (comment("secret"), AUTHOR, 0),
        _ => (comment("t"), AUTHOR, 0),
    };
    draft.sign(&key(signer), hour(at)).unwrap()
}

/// Plans each step, and gives the facts and the last step's outcomes and changes.
fn run<'a>(steps: &str, protections: &'a Protections) -> (Facts<'a>, Vec<Outcome>, Changes) {
    let policy = Arc::new(Policy {
        trusted_moderators: vec![Author::participant(key(MODERATOR).public())],
        acl: serde_json::from_value(json!([{ "topic": "secret", "read": "token" }])).unwrap(),
        ..Policy::default()
    });
    let identity = Identity { relay_id: "test".into(), key: key(0), keeps_local_topics: false };
    let gate = Gate { identity: &identity, policy: &policy, now: hour(0) };
    let admit = |record: VerifiedRecord| {
        let origin = Origin::Replica { topic: record.topic().clone(), hops: None, via: "test" };
        gate.admit(&record, &origin, vec![("peer".into(), "".into())]).unwrap()
    };
    let planner = Planner::new(policy.clone());
    let mut state = (Facts::new(0, &[], protections), Vec::new(), Changes::default());
    for (verb, names) in steps.split(", ").map(|step| step.split_once(' ').unwrap()) {
        let ids = || names.chars().map(|name| record(name).id());
        let decide =
            |action| Write::Decide(ids().map(|id| Decision::new(id, action)).collect(), hour(0));
        let write = match verb {
            "offer" => Write::Offer(names.chars().map(record).map(admit).collect()),
            "hide" => decide(Action::Hide),
            "unhide" => decide(Action::Unhide),
            "erase" => decide(Action::Erase),
            "evict" => Write::Evict(ids().collect(), hour(0)),
            _ => Write::Review(ids().collect(), hour(2)),
        };
        (state.1, state.2) = planner.plan(&write, state.0.clone());
        apply(&mut state.0, &state.2);
    }
    state
}

fn apply(facts: &mut Facts<'_>, changes: &Changes) {
    facts.head = changes.head.unwrap_or(facts.head);
    for Change { before, after, content } in &changes.records {
        let Some(id) = before.as_ref().or(after.as_ref()).map(|held| held.entry.id) else {
            continue;
        };
        assert_eq!(facts.held.remove(&id), *before);
        facts.held.extend(after.clone().map(|held| (id, held)));
        facts.bodies.extend(content.clone().map(|content| (id, content.body)));
    }
    facts.gone.extend(changes.tombstones.iter().map(|one| (one.id, one.clone())));
    facts.withdrawn.extend(changes.withdrawn.iter().map(|(withdrawn, _)| *withdrawn));
    for verdict in &changes.verdicts {
        let all = facts.verdicts.entry(verdict.target).or_default();
        all.retain(|other| other.marker != verdict.marker);
        all.push(*verdict);
    }
}

#[test]
fn what_is_shown_and_at_which_position() {
    for (steps, expected) in [
        ("offer aba", "a1 b2"),
        ("offer ab, hide a", "b2"),
        ("offer ab, hide a, unhide a", "a3 b2"),
        ("offer ab, unhide a", "a1 b2"),
        ("hide a, offer ab", "b2"),
        ("offer ah", "h2"),
        ("offer ha", "h1"),
        ("offer ax", "a1 x2"),
        ("offer uh, offer a", "a3 h2 u1"),
        ("offer ah, offer u", "a4 h2 u3"),
        ("offer ah, unhide a", "a3 h2"),
        ("offer a, hide a, offer u", "u2"),
        ("offer ah, evict h, review a", ""),
        ("offer fa", "a2"),
        ("offer fa, review f", "a2 f3"),
        ("offer f, hide f, review f", ""),
        ("offer ab, erase a, offer a", "b2"),
        ("offer ab, evict a, offer a", "b2"),
        ("offer aw", "w2"),
        ("offer w, offer a", "w1"),
        ("offer w, evict w, offer a", ""),
        ("offer ay", "a1 y2"),
        ("offer vwa", "v1"),
        ("offer al", "a1"),
        ("offer al, review l", "l3"),
    ] {
        let protections = Protections::default();
        let (facts, ..) = run(steps, &protections);
        let shown = "abfhluvwxy".chars().filter_map(|name| {
            let held = facts.held.get(&record(name).id()).filter(|held| held.flags.is_empty())?;
            Some(format!("{name}{}", held.position))
        });
        assert_eq!(shown.collect::<Vec<_>>().join(" "), expected, "{steps}");
    }
}

#[test]
fn what_each_offer_comes_to() {
    for (steps, expected) in [
        ("offer aba", "new new duplicate"),
        ("offer a, hide a, offer a", "duplicate"),
        ("offer ab, erase a, evict b, offer abf", "record_gone record_gone new"),
    ] {
        let (_, outcomes, _) = run(steps, &Protections::default());
        let told = outcomes.iter().map(|outcome| match outcome {
            Ok(receipt) if receipt.is_new => "new",
            Ok(_) => "duplicate",
            Err(refusal) => refusal.code().as_str(),
        });
        assert_eq!(told.collect::<Vec<_>>().join(" "), expected, "{steps}");
    }
}

#[test]
fn which_keys_may_leave_after_the_last_step() {
    for (steps, expected) in [
        ("offer asf", &[(1, true), (3, true)][..]),
        ("offer ah", &[(1, false), (2, true)]),
        ("offer a, hide a", &[(1, false)]),
        ("offer ab, hide a, unhide a", &[(1, true)]),
        ("offer a, offer a", &[]),
    ] {
        let (.., changes) = run(steps, &Protections::default());
        let queued = changes.queued.iter().map(|row| (row.key, row.may_leave));
        let restated = changes.may_leave.iter().map(|(key, _, may)| (*key, *may));
        assert_eq!(queued.chain(restated).collect::<Vec<_>>(), expected, "{steps}");
    }
}

#[test]
fn a_reader_who_names_a_record_goes_on_from_where_it_could_first_be_seen() {
    for (steps, name, expected) in
        [("offer ab, hide a, unhide a", 'a', 1), ("offer fa, review f", 'f', 3)]
    {
        let protections = Protections::default();
        assert_eq!(run(steps, &protections).0.held[&record(name).id()].resume, expected, "{steps}");
    }
}

#[test]
fn a_record_under_a_read_rule_protects_its_topic() {
    let (.., changes) = run("offer as", &Protections::default());
    assert_eq!(changes.protected, [("secret".parse().unwrap(), Protection::RULED)].into());
}

#[test]
fn which_links_the_last_step_makes_and_cuts() {
    for (steps, expected) in [
        ("offer ae", "+2>1"),
        ("offer e, offer a", "+1>2"),
        ("offer az", ""),
        ("offer ae, hide e", ""),
        ("offer ae, evict a", "-2>1"),
        ("offer ae, offer w", "-2>1"),
        ("offer aew", ""),
    ] {
        let (.., Changes { linked, unlinked, .. }) = run(steps, &Protections::default());
        let all =
            linked.iter().map(|link| ('+', link)).chain(unlinked.iter().map(|link| ('-', link)));
        let all: Vec<_> =
            all.map(|(sign, Link { newer, older })| format!("{sign}{newer}>{older}")).collect();
        assert_eq!(all.join(" "), expected, "{steps}");
    }
}

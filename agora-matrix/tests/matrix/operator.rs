use std::time::Duration;

use agora_core::plan::Action;
use agora_core::policy::{AclRule, NymPolicy, Policy, ScopedClaimPolicy};
use agora_core::ports::{Clock, Edit, Note, Transport, TransportState};
use agora_core::{Code, Draft, NymCertificate, SecretKey, VerifiedRecord};
use agora_matrix::{Replayed, RoomAction, RoomOrder, RoomReport, RoomState, RoomTarget};
use serde_json::{Value, json};

use crate::fixture::{Bench, eventually, listing, order, topic};
use crate::stand_in::{Call, Fault, V2, carrier};

fn target(room: &RoomReport) -> RoomTarget {
    RoomTarget { room: room.room, revision: room.revision, after: 0 }
}

async fn refuse_everything(bench: &Bench) {
    let rule: AclRule = serde_json::from_value(json!({"topic": "*", "kinds": ["other"]})).unwrap();
    bench.relay.set_policy(Policy { acl: vec![rule].into(), ..Policy::default() }).await.unwrap();
}

#[tokio::test]
async fn each_room_of_an_order_stands_alone_and_only_successes_are_audited() {
    let bench = Bench::start(listing(&["a", "b"])).await;
    let a = target(&bench.await_room("a", RoomState::Complete).await);
    let b = target(&bench.await_room("b", RoomState::Complete).await);
    let rooms = vec![RoomTarget { revision: 0, ..a }, b, b, RoomTarget { room: 99, ..a }];
    let order = RoomOrder { actor: Some("night shift".to_owned()), ..order(rooms) };
    let results = bench.control.act(RoomAction::Retry, order).await.unwrap();

    let errors: Vec<_> = results.iter().map(|r| r.objection.as_ref().map(|o| &*o.error)).collect();
    let stale = Some("stale-revision");
    assert_eq!(errors, [stale, None, stale, Some("room-unknown")]);
    let [entry] = &bench.control.audit_trail().await[..] else { panic!("one entry") };
    assert_eq!((&*entry.actor, entry.before.room), ("night shift", b.room));
}

#[tokio::test]
async fn an_order_is_bounded_and_gives_a_reason_to_overrule() {
    let bench = Bench::start(listing(&["a"])).await;
    let room = target(&bench.room("a").await);
    let because = |reason: Option<String>| RoomOrder { reason, ..order(vec![room]) };
    for (action, order) in [
        (RoomAction::Retry, order(Vec::new())),
        (RoomAction::Retry, order(vec![room; 101])),
        (RoomAction::Replay, order(vec![room; 2])),
        (RoomAction::AcceptGap, because(None)),
        (RoomAction::IgnoreRetryAfter, because(Some(" ".to_owned()))),
        (RoomAction::Rescan, because(Some("x".repeat(501)))),
    ] {
        assert_eq!(bench.control.act(action, order).await.unwrap_err().code(), Code::InvalidQuery);
    }
}

#[tokio::test]
async fn a_replay_admits_what_an_earlier_policy_refused_without_the_homeserver() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.receives(&bench.published_elsewhere("a", 2)).await;
    bench.await_room("a", RoomState::Complete).await;
    refuse_everything(&bench).await;
    let refused = bench.published_elsewhere("a", 3);
    bench.server.append(&topic("a"), json!({"type": V2, "content": carrier("{")}));
    eventually(async || bench.status().await.counts.rejected_carriers == 4).await;
    let bench = bench.stopped().await;

    let unchanged = Replayed { verified: 2, refused: 4, ..Replayed::default() };
    assert_eq!(bench.act(RoomAction::Replay, "a").await, Ok(Some(unchanged)));
    bench.relay.set_policy(Policy::default()).await.unwrap();
    let changed = Replayed { verified: 2, admitted: 3, refused: 1, ..Replayed::default() };
    assert_eq!(bench.act(RoomAction::Replay, "a").await, Ok(Some(changed)));
    bench.receives(&refused).await;
    assert_eq!(bench.status().await.outbox.pending, 0);
    assert!(bench.server.requests(Call::Send).is_empty());
}

#[tokio::test]
async fn sources_are_bounded_and_go_with_their_record_for_good() {
    let bench = Bench::start(listing(&["a"])).await;
    let record = bench.record("a");
    for spaces in 0..20 {
        let content = carrier(record.canonical().to_owned() + &" ".repeat(spaces));
        bench.server.append(&topic("a"), json!({"type": V2, "content": content}));
    }
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    let room = bench.await_room("a", RoomState::Complete).await.room;
    let kept = async || bench.control.carriers(json!({"room": room})).await.len();
    assert_eq!(kept().await, 16 + 1);

    bench.relay.moderate(record.id(), Action::Erase).await.unwrap();
    bench.act(RoomAction::Rescan, "a").await.unwrap();
    bench.await_room("a", RoomState::Complete).await;
    assert_eq!(kept().await, 1);
    let incomplete = Replayed { verified: 1, pruned: 16, ..Replayed::default() };
    assert_eq!(bench.act(RoomAction::Replay, "a").await, Ok(Some(incomplete)));
}

#[tokio::test]
async fn only_the_newest_refusals_are_kept() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.await_room("a", RoomState::Complete).await;
    for _ in 0..1030 {
        bench.server.append(&topic("a"), json!({"type": V2, "content": {}}));
    }
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    eventually(async || bench.status().await.counts.rejected_carriers > 0).await;
    bench.await_room("a", RoomState::Complete).await;
    assert_eq!(bench.status().await.counts.rejected_carriers, 1024);
    let first = bench.act(RoomAction::Replay, "a").await.unwrap().unwrap();
    assert_eq!((first.refused + first.verified, first.pruned), (256, 6));
    assert!(first.next.is_some());
}

/// Publishes a record that is deferred, and returns it with the policy that admits it.
async fn defer_a_claim(bench: &Bench) -> ([VerifiedRecord; 1], Policy) {
    let (council, nym, now) = (SecretKey::generate(), SecretKey::generate(), bench.clock.now());
    let policy = |revocations_as_of| Policy {
        nym: NymPolicy {
            trusted_councils: vec![
                format!("council:did:key:{}", council.public()).parse().unwrap(),
            ],
            kinds: vec!["comment".to_owned()],
        },
        scoped_claims: ScopedClaimPolicy { enabled: true, revocations_as_of, ..Default::default() },
        ..Policy::default()
    };
    bench.relay.set_policy(policy(None)).await.unwrap();
    let until = now + Duration::from_mins(30);
    let certificate = NymCertificate::issue(&council, nym.public(), &[], now, until).unwrap();
    let draft = Draft::comment(&topic("a"), "hello").by_nym(&certificate);
    let claimed = [draft.sign_with_claim(&nym, now, until).unwrap()];
    bench.server.publish(&claimed);
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    (claimed, policy(Some(now)))
}

#[tokio::test]
async fn a_claim_waits_for_fresh_revocations_and_then_needs_no_homeserver() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.await_room("a", RoomState::Complete).await;
    let (claimed, admitting) = defer_a_claim(&bench).await;
    assert_eq!(bench.status().await.counts.deferred_carriers, 1);
    assert!(!bench.has(&claimed[0]).await);

    *bench.setup.token.lock() = "revoked".to_owned();
    bench.server.inject(Call::Sync, [Fault::error(401, "M_UNKNOWN_TOKEN")]);
    bench.server.append(&topic("unfollowed"), json!({"type": "noise", "content": {}}));
    eventually(async || !bench.status().await.connected).await;
    bench.relay.set_policy(admitting).await.unwrap();
    bench.receives(&claimed).await;
    assert_eq!(bench.status().await.counts.deferred_carriers, 0);
}

#[tokio::test]
async fn a_deferred_record_too_many_leaves_its_room_incomplete() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.await_room("a", RoomState::Complete).await;
    let bench = bench.stopped().await;
    // Sending so many would take minutes, so the count is set directly.
    let note = bench.store.note("matrix", "summary".into()).await.unwrap().unwrap();
    let mut summary: Value = serde_json::from_slice(&note.value).unwrap();
    summary["deferred"] = json!(9999);
    let note = Note { value: summary.to_string().into(), ..note };
    bench.store.edit(vec![Edit::Put("matrix", note)]).await.unwrap();
    let bench = bench.restart(|_| ()).await;
    defer_a_claim(&bench).await;
    assert_eq!(bench.room("a").await.state, RoomState::Complete);
    defer_a_claim(&bench).await;
    assert_eq!(bench.room("a").await.state, RoomState::Incomplete);

    let report = bench.matrix.report().await;
    let gauge = |name| report.gauges.iter().find(|g| g.name == name).unwrap().value.to_string();
    assert_eq!([gauge("matrix_deferred_events"), gauge("matrix_rooms_incomplete")], ["10000", "1"]);
    assert!(report.troubles[0].message.contains("rescan"));
}

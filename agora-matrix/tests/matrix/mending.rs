use std::collections::BTreeSet;

use agora_core::plan::Action;
use agora_core::ports::{Clock, PublicationState, TopicUse, Transport};
use agora_core::{Draft, SecretKey, VerifiedRecord};
use agora_matrix::{Role, RoomState};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{Bench, eventually, topic, watchful};
use crate::stand_in::{Call, Fault, V2, carrier};

/// The room that the alias names comes to carry these and no others.
async fn comes_to_carry(bench: &Bench, key: &str, records: &[VerifiedRecord]) {
    let expected: BTreeSet<_> = records.iter().map(|record| record.id()).collect();
    let carried = || bench.server.loads(&topic(key)).into_iter().flatten().collect::<BTreeSet<_>>();
    eventually(async || carried() == expected).await;
}

async fn reports(bench: &Bench, keys: &[&str]) {
    let expected: Vec<_> = keys.iter().map(|key| topic(key)).collect();
    eventually(async || bench.status().await.missing == expected).await;
}

/// Waits out a few rounds of visits, and so of comparisons.
async fn rounds(bench: &Bench) {
    let before = bench.server.requests(Call::Resolve).len();
    eventually(async || bench.server.requests(Call::Resolve).len() > before + 6).await;
}

async fn sources(bench: &Bench, record: &VerifiedRecord) -> usize {
    bench.control.carriers(json!({"record": record.id()})).await.len()
}

/// A relay that has sent records to "a", and read them back.
async fn in_step(count: usize) -> (Bench, Vec<VerifiedRecord>) {
    let bench = Bench::start(watchful(&["a"])).await;
    let records = bench.publish("a", count).await;
    eventually(async || sources(&bench, &records[count - 1]).await == 1).await;
    bench.await_room("a", RoomState::Complete).await;
    (bench, records)
}

#[tokio::test]
async fn a_relay_in_step_sends_nothing_twice_and_reads_no_history_again() {
    let (bench, mut records) = in_step(3).await;
    records.extend(bench.published_elsewhere("a", 2));
    bench.receives(&records).await;
    let revision = bench.room("a").await.revision;
    rounds(&bench).await;
    assert_eq!(bench.server.loads(&topic("a")).len(), 5);
    assert_eq!(bench.status().await.attention, [""; 0]);
    assert_eq!(bench.room("a").await.revision, revision);
}

#[tokio::test]
async fn a_stand_alone_past_is_sent_where_it_is_listed_and_else_reported() {
    let bench = Bench::idle_in(TempDir::new().unwrap(), |setup| setup.stands_alone = true).await;
    let mut past = Vec::new();
    for key in ["a", "a", "a", "b/1", "it's"] {
        past.push(bench.submit(key).await);
    }
    bench.relay.moderate(past[2].id(), Action::Hide).await.unwrap();
    bench.server.publish(&past[..1]);
    let bench = bench
        .restart(|setup| {
            watchful(&["a", "b/*"])(setup);
            (setup.stands_alone, setup.config.new_rooms_per_hour) = (false, 0);
        })
        .await;
    comes_to_carry(&bench, "a", &past[..2]).await;
    comes_to_carry(&bench, "b/1", &past[3..4]).await;
    reports(&bench, &["it's"]).await;
    let attention = bench.status().await.attention.concat();
    assert!(attention.contains(r"`agora admin matrix publish 'it'\''s'`"), "{attention}");
    assert!(!bench.server.has_room(&topic("it's")));

    for _ in 0..2 {
        assert_eq!(bench.order("publish", "*").await, 3);
        comes_to_carry(&bench, "it's", &past[4..]).await;
        rounds(&bench).await;
    }
    reports(&bench, &[]).await;
    assert_eq!(["a", "it's"].map(|key| bench.server.loads(&topic(key)).len()), [2, 1]);
}

#[tokio::test]
async fn the_room_that_the_alias_now_names_is_filled_and_the_old_one_left() {
    for role in [Role::Canonical, Role::Origin] {
        let (bench, mut records) = in_step(2).await;
        let bench = bench.restart(|setup| setup.config.role = role).await;
        records.extend(bench.publish("a", 1).await);
        let old = bench.server.room(&topic("a"));
        bench.server.delete_alias(&topic("a"));
        comes_to_carry(&bench, "a", &records).await;
        eventually(async || bench.server.world().left.contains(&old)).await;
        rounds(&bench).await;
        assert_eq!(bench.server.loads(&topic("a")).len(), 3);
        assert_eq!(bench.status().await.attention, [""; 0]);
    }
}

#[tokio::test]
async fn what_a_room_loses_without_a_word_is_reported_and_sent_only_on_an_order() {
    type Mishap = fn(&mut Vec<(usize, Value)>);
    let purge: Mishap = |events| drop(events.drain(1..3));
    let rollback: Mishap = |events| events.truncate(3);
    let erasure: Mishap =
        |events| events[1..].iter_mut().for_each(|one| one.1["content"] = json!({}));
    for mishap in [purge, rollback, erasure] {
        let (bench, records) = in_step(4).await;
        bench.server.tamper(&topic("a"), mishap);
        // What comes next does not cover it up.
        let later = bench.published_elsewhere("a", 1);
        let left = bench.server.loads(&topic("a"));
        reports(&bench, &["a"]).await;
        let bench = bench.restart(|_| ()).await;
        reports(&bench, &["a"]).await;
        assert_eq!(bench.server.loads(&topic("a")), left);

        bench.order("publish", "a").await;
        comes_to_carry(&bench, "a", &[records, later].concat()).await;
        reports(&bench, &[]).await;
        assert_eq!(bench.server.loads(&topic("a")).len(), 5);
    }
}

#[tokio::test]
async fn a_redaction_is_reported_until_its_record_is_hidden() {
    let (bench, records) = in_step(3).await;
    let target = bench.server.events(&topic("a"))[1]["event_id"].clone();
    bench.server.tamper(&topic("a"), |events| events[2].1["content"] = json!({}));
    bench
        .server
        .append(&topic("a"), json!({"type": "m.room.redaction", "redacts": target, "content": {}}));
    reports(&bench, &["a"]).await;
    bench.relay.moderate(records[1].id(), Action::Hide).await.unwrap();
    reports(&bench, &[]).await;
    assert_eq!(bench.server.loads(&topic("a")).len(), 2);
}

#[tokio::test]
async fn a_redaction_that_removes_nothing_costs_no_reading() {
    let (bench, _) = in_step(1).await;
    let revision = bench.room("a").await.revision;
    for target in [bench.server.events(&topic("a"))[0]["event_id"].clone(), json!("$never")] {
        bench.server.append(
            &topic("a"),
            json!({"type": "m.room.redaction", "redacts": target, "content": {}}),
        );
    }
    eventually(async || {
        bench.server.requests(Call::Event).iter().any(|one| one.path[3] == "$never")
    })
    .await;
    rounds(&bench).await;
    assert_eq!(bench.room("a").await.revision, revision);
}

#[tokio::test]
async fn what_a_shadow_ban_swallowed_is_reported_and_sent_under_a_new_transaction_id() {
    let (bench, mut records) = in_step(1).await;
    bench.server.world().is_shadow_banned = true;
    records.extend(bench.publish("a", 2).await);
    reports(&bench, &["a"]).await;
    bench.server.world().is_shadow_banned = false;
    bench.order("publish", "a").await;
    comes_to_carry(&bench, "a", &records).await;
    reports(&bench, &[]).await;
}

#[tokio::test]
async fn an_order_covers_a_record_that_is_on_its_way_and_sends_each_only_once() {
    let (bench, mut records) = in_step(1).await;
    eventually(async || {
        bench.server.requests(Call::Send).iter().any(|one| one.body["topics"] == json!([]))
    })
    .await;
    let swallowed = Fault::Reply(200, json!({"event_id": "$fake"}));
    bench.server.inject(Call::Send, [Fault::throttle(600_000), swallowed]);
    records.push(bench.submit("a").await);
    eventually(async || bench.is_held_up(&records[1]).await).await;
    bench.order("publish", "a").await;
    rounds(&bench).await;
    let bench = bench.restart(|_| ()).await;
    comes_to_carry(&bench, "a", &records).await;

    bench.server.world().is_shadow_banned = true;
    bench.publish("a", 1).await;
    reports(&bench, &["a"]).await;
    let sends = || bench.server.requests(Call::Send).iter().filter(|one| one.path[3] == V2).count();
    let before = sends();
    bench.order("publish", "a").await;
    eventually(async || sends() > before).await;
    reports(&bench, &["a"]).await;
    rounds(&bench).await;
    assert_eq!(sends(), before + 1);
}

#[tokio::test]
async fn a_record_whose_sixteen_sources_were_all_lost_can_get_another() {
    let bench = Bench::start(watchful(&["a"])).await;
    let record = [bench.record("a")];
    for _ in 0..16 {
        bench
            .server
            .append(&topic("a"), json!({"type": V2, "content": carrier(record[0].canonical())}));
    }
    eventually(async || sources(&bench, &record[0]).await == 16).await;
    bench.server.delete_alias(&topic("a"));
    comes_to_carry(&bench, "a", &record).await;
    rounds(&bench).await;
    assert_eq!(bench.status().await.attention, [""; 0]);
}

#[tokio::test]
async fn an_event_that_sync_passed_over_is_found() {
    let (bench, _) = in_step(1).await;
    let record = [bench.record("a")];
    bench.server.tamper(&topic("a"), |events| {
        let (place, last) = events.last().unwrap().clone();
        let content = carrier(record[0].canonical());
        let event = json!({"type": V2, "event_id": "$late", "sender": "@a:b", "depth": 2, "prev_events": [last["event_id"]], "content": content});
        events.push((place, event));
    });
    bench.receives(&record).await;
}

#[tokio::test]
async fn a_room_that_cannot_be_checked_is_not_ok() {
    let (bench, _) = in_step(1).await;
    bench.server.inject(Call::Event, vec![Fault::error(500, "M_UNKNOWN"); 8]);
    eventually(async || bench.status().await.attention.concat().contains("cannot be checked"))
        .await;
    eventually(async || bench.status().await.attention.is_empty()).await;
}

#[tokio::test]
async fn a_relay_that_lost_its_disk_finds_the_rooms_that_its_account_is_in() {
    let bench = Bench::start(watchful(&[])).await;
    let records = bench.publish("unlisted", 2).await;
    let decoy = bench.record("decoy");
    bench
        .server
        .append(&topic("unlisted"), json!({"type": V2, "content": carrier(decoy.canonical())}));
    bench.lose_the_disk().await.receives(&records).await;
}

#[tokio::test]
async fn a_forgotten_topic_is_left_alone_until_a_client_writes_and_its_dead_room_is_replaced() {
    let (bench, mut records) = in_step(1).await;
    let (room, bench) = (bench.server.room(&topic("a")), bench.stopped().await);
    records.push(bench.submit("a").await);
    assert_eq!(bench.order("forget", "*").await, 1);
    let bench = bench.restart(watchful(&["a", "other"])).await;
    eventually(async || bench.state(&records[1]).await == PublicationState::NotRequested).await;
    eventually(async || bench.server.world().left.contains(&room)).await;
    assert_eq!(bench.order("publish", "*").await, 0);
    rounds(&bench).await;
    let status = bench.status().await;
    assert_eq!((status.counts.forgotten_topics, status.attention.len()), (1, 0));
    assert_eq!(bench.server.loads(&topic("a")).len(), 1);

    bench.server.world().deserted.insert(room.clone());
    records.push(bench.submit("a").await);
    comes_to_carry(&bench, "a", &records).await;
    assert_ne!(bench.server.room(&topic("a")), room);
}

#[tokio::test]
async fn an_order_sends_what_a_room_lost_while_it_was_not_followed() {
    let bench = Bench::start(watchful(&[])).await;
    let records = bench.publish("a", 2).await;
    eventually(async || sources(&bench, &records[1]).await == 1).await;
    let room = bench.server.room(&topic("a"));
    bench.order("forget", "a").await;
    eventually(async || bench.server.world().left.contains(&room)).await;
    bench.server.delete_alias(&topic("a"));
    assert_eq!(bench.order("publish", "a").await, 1);
    comes_to_carry(&bench, "a", &records).await;
}

/// A cache that had two records of "a" before it had a homeserver, and has reported them.
async fn with_a_past() -> (Bench, [VerifiedRecord; 2]) {
    let bench = Bench::idle_in(TempDir::new().unwrap(), |setup| setup.stands_alone = true).await;
    let past = [bench.submit("a").await, bench.submit("a").await];
    let bench = bench
        .restart(|setup| {
            watchful(&[])(setup);
            (setup.stands_alone, setup.config.role) = (false, Role::Cache);
        })
        .await;
    reports(&bench, &["a"]).await;
    assert!(bench.status().await.attention.concat().contains(&past[0].id().to_string()));
    (bench, past)
}

#[tokio::test]
async fn a_read_publishes_no_past_though_a_new_room_gets_what_the_old_one_had() {
    let (bench, _) = with_a_past().await;
    let public = bench.published_elsewhere("a", 1);
    bench.matrix.notice(&topic("a"), TopicUse::Read);
    bench.receives(&public).await;
    rounds(&bench).await;
    bench.server.delete_alias(&topic("a"));
    comes_to_carry(&bench, "a", &public).await;
    rounds(&bench).await;
    reports(&bench, &["a"]).await;
    assert_eq!(bench.server.loads(&topic("a")).len(), 1);
}

#[tokio::test]
async fn a_withdrawal_travels_without_the_past_and_another_write_takes_that_along() {
    let (bench, past) = with_a_past().await;
    bench.order("forget", "a").await;
    reports(&bench, &[]).await;
    let draft = Draft::withdrawal(&topic("a"), &[past[0].id()], None);
    let mut sent = vec![draft.sign(&SecretKey::generate(), bench.clock.now()).unwrap()];
    bench.offer(&sent[0]).await.unwrap();
    comes_to_carry(&bench, "a", &sent).await;
    reports(&bench, &["a"]).await;
    rounds(&bench).await;
    assert_eq!(bench.server.loads(&topic("a")).len(), 1);

    sent.push(bench.submit("a").await);
    comes_to_carry(&bench, "a", &[&sent[..], &past].concat()).await;
    reports(&bench, &[]).await;
}

#[tokio::test]
async fn a_room_that_the_account_turns_out_to_be_in_gets_no_past() {
    let bench = Bench::start(watchful(&[])).await;
    let public = bench.publish("a", 1).await;
    let bench = bench.restart(|setup| setup.stands_alone = true).await.lose_the_disk().await;
    bench.submit("a").await;
    let bench = bench.restart(|setup| setup.stands_alone = false).await;
    bench.receives(&public).await;
    rounds(&bench).await;
    reports(&bench, &["a"]).await;
    assert_eq!(bench.server.loads(&topic("a")).len(), 1);
}

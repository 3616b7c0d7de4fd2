use std::time::Duration;

use agora_core::b64;
use agora_core::ports::{PublicationState, TopicUse, Transport};
use agora_matrix::{Config, Role, RoomFilter, RoomState};
use serde_json::json;

use crate::fixture::{Bench, eventually, listing, topic};
use crate::stand_in::{Call, Fault, V2, carrier};

#[tokio::test]
async fn each_refusal_is_kept_with_its_reason() {
    let bench = Bench::start(listing(&["a"])).await;
    let (own, foreign) = (bench.record("a"), bench.record("b"));
    let text = own.canonical();
    for content in [
        carrier(format!("\u{feff}{text}")),
        carrier(format!("{text}{{}}")),
        carrier([text.as_bytes(), b"\xff"].concat()),
        carrier(text.replacen('{', r#"{"schema":"agora-record.v1","#, 1)),
        carrier(foreign.canonical()),
        own.members().clone(),
        json!({}),
    ] {
        bench.server.append(&topic("a"), json!({"type": V2, "content": content}));
    }
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    bench.await_room("a", RoomState::Complete).await;

    let kept = bench.control.carriers(json!({"decision": "rejected"})).await;
    let reasons: Vec<_> = kept.iter().filter_map(|carrier| carrier["reason"].as_str()).collect();
    let malformed = "malformed_json";
    let by_parser = ["carrier-byte-order-mark", malformed, malformed, malformed];
    assert_eq!(reasons[..4], by_parser);
    assert_eq!(reasons[4..], ["topic_mismatch", "carrier-schema", "carrier-empty"]);
    assert!(!bench.has(&own).await && !bench.has(&foreign).await);
}

#[tokio::test]
async fn sources_keep_their_bytes_and_other_bytes_are_noted() {
    let bench = Bench::start(listing(&["a"])).await;
    let record = bench.record("a");
    let (canonical, spaced) = (record.canonical(), format!("{} ", record.canonical()));
    for envelope in [&spaced, canonical, &spaced] {
        bench.server.append(&topic("a"), json!({"type": V2, "content": carrier(envelope)}));
    }
    let legacy = json!({"type": "org.orbiplex.agora.record.v1", "content": record.members()});
    bench.server.append(&topic("a"), legacy);
    let sources = async || bench.control.carriers(json!({"record": record.id()})).await;
    eventually(async || sources().await.len() == 4).await;

    let sources = sources().await;
    let seen: Vec<_> = sources
        .iter()
        .map(|s| (s["envelope/bytes"].as_str().map(str::to_owned), s["reason"].as_str()))
        .collect();
    let first = (Some(b64::encode(&spaced)), None);
    let other = (Some(b64::encode(canonical)), Some("alternate-envelope-bytes"));
    assert_eq!(seen, [first.clone(), other, first, (None, None)]);
    assert_eq!(sources[0]["sender"], "@other:elsewhere.test");
    assert_eq!(bench.state(&record).await, PublicationState::NotRequested);
}

#[tokio::test]
async fn replies_over_8_mib_are_asked_for_in_smaller_pieces() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    let bench = bench.stopped().await;
    let records = bench.published_elsewhere("a", 1);
    let bulky = json!({"type": "m.room.message", "content": {"body": "x".repeat(300_000)}});
    for _ in 0..29 {
        bench.server.append(&topic("a"), bulky.clone());
    }
    let bench = bench.restart(|_| ()).await;
    bench.receives(&records).await;
    bench.await_room("a", RoomState::Complete).await;
}

#[tokio::test]
async fn a_refused_sync_token_loses_nothing() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    let bench = bench.stopped().await;
    let records = bench.published_elsewhere("a", 70);
    bench.server.inject(Call::Sync, [Fault::error(400, "M_UNKNOWN")]);
    bench.restart(|_| ()).await.receives(&records).await;
}

#[tokio::test]
async fn a_new_token_is_taken_up_without_a_restart() {
    let bench = Bench::start(|setup| *setup.token.lock() = "revoked".to_owned()).await;
    let record = bench.submit("a").await;
    eventually(async || !bench.status().await.attention.is_empty()).await;
    assert!(bench.status().await.attention[0].contains("agora matrix login"));
    *bench.setup.token.lock() = "first".to_owned();
    eventually(async || bench.state(&record).await == PublicationState::Forwarded).await;

    *bench.setup.token.lock() = "second".to_owned();
    bench.server.inject(Call::Sync, [Fault::error(401, "M_UNKNOWN_TOKEN")]);
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    eventually(async || bench.server.requests(Call::Join).len() == 1).await;
    assert_eq!(bench.status().await.user_id.unwrap(), "@second:stand-in.test");
}

#[tokio::test]
async fn a_room_that_turns_on_encryption_is_blocked() {
    let bench = Bench::start(listing(&["a"])).await;
    bench.await_room("a", RoomState::Complete).await;
    let encryption = json!({"type": "m.room.encryption", "state_key": "", "content": {}});
    bench.server.append(&topic("a"), encryption);
    let room = bench.await_room("a", RoomState::Blocked).await;
    assert_eq!(room.reason.unwrap(), "matrix-room-encrypted");
    let record = bench.submit("a").await;
    eventually(async || bench.state(&record).await == PublicationState::Blocked).await;
    assert_eq!(bench.outcome(&record).await.1, "matrix-room-encrypted");
    assert!(bench.server.requests(Call::Send).is_empty());
}

#[tokio::test]
async fn a_cache_follows_what_is_read_up_to_its_limit_and_creates_nothing() {
    let bench = Bench::start(|setup| {
        setup.config.role = Role::Cache;
        setup.config.max_read_topics = 2;
    })
    .await;
    let followed = async || {
        let rooms = bench.control.rooms(&RoomFilter::default()).await;
        rooms.iter().map(|room| room.topic.to_string()).collect::<Vec<_>>()
    };
    for name in ["private/x", "roomless"] {
        bench.matrix.notice(&topic(name), TopicUse::Read);
    }
    eventually(async || followed().await == ["roomless"]).await;
    for name in ["a", "b"] {
        let records = bench.published_elsewhere(name, 1);
        bench.clock.advance(Duration::from_secs(1));
        bench.matrix.notice(&topic(name), TopicUse::Read);
        bench.receives(&records).await;
    }
    assert_eq!(followed().await, ["a", "b"]);
    assert!(bench.status().await.attention[0].contains("matrix_cache_max_topics"));
    assert!(bench.server.requests(Call::Create).is_empty());
}

#[tokio::test]
async fn an_origin_reads_nothing_until_it_is_given_another_role() {
    let bench = Bench::start(|setup| setup.config.role = Role::Origin).await;
    let foreign = bench.published_elsewhere("a", 70);
    let own = bench.submit("a").await;
    eventually(async || bench.state(&own).await == PublicationState::Forwarded).await;
    assert_eq!(bench.room("a").await.state, RoomState::Publishing);
    assert!([Call::Sync, Call::History].iter().all(|call| bench.server.requests(*call).is_empty()));

    bench.restart(|setup| setup.config.role = Role::Canonical).await.receives(&foreign).await;
}

#[tokio::test]
async fn a_topic_that_is_listed_again_catches_up() {
    let bench = Bench::start(listing(&["a", "b"])).await;
    bench.await_room("a", RoomState::Complete).await;
    let bench = bench.restart(listing(&["b"])).await;
    let missed = bench.published_elsewhere("a", 1);
    bench.receives(&bench.published_elsewhere("b", 1)).await;
    assert!(!bench.has(&missed[0]).await);
    bench.restart(listing(&["a", "b"])).await.receives(&missed).await;
}

#[tokio::test]
async fn a_room_that_the_homeserver_has_lost_is_made_anew() {
    let bench = Bench::start(listing(&["a"])).await;
    let lost = bench.await_room("a", RoomState::Complete).await.room_id;
    let bench = bench.stopped().await;
    bench.server.world().lose_every_room();
    let bench = bench.restart(|_| ()).await;
    eventually(async || bench.room("a").await.room_id != lost).await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
}

#[tokio::test]
async fn a_room_out_of_reach_is_reported_and_joined_once_it_is_back() {
    let bench = Bench::start(|_| ()).await.stopped().await;
    let records = bench.published_elsewhere("a", 1);
    bench.server.inject(Call::Resolve, vec![Fault::error(502, "M_UNKNOWN"); 7]);
    bench.server.inject(Call::Resolve, [Fault::Hang]);
    let bench = bench.restart(listing(&["a"])).await;
    bench.hurry_until(async || bench.server.requests(Call::Resolve).len() == 8).await;
    assert_eq!(bench.room("a").await.reason.unwrap(), "matrix-room-unreachable");
    bench.restart(|_| ()).await.receives(&records).await;
}

#[tokio::test]
async fn a_blocked_account_or_server_is_rejected_until_it_is_let_in() {
    let blocked = ["@spam:good.test", "BAD.test"].map(|name| name.to_owned().try_into().unwrap());
    let bench = Bench::start(|setup| {
        listing(&["a"])(setup);
        setup.config.blocked_senders = blocked.into();
    })
    .await;
    let records = ["@spam:good.test", "@any:bad.test:8448", "@honest:good.test"].map(|sender| {
        let record = bench.record("a");
        let event = json!({"type": V2, "sender": sender, "content": carrier(record.canonical())});
        bench.server.append(&topic("a"), event);
        record
    });
    bench.receives(&records[2..]).await;
    let kept = bench.control.carriers(json!({"decision": "rejected"})).await;
    assert_eq!(
        kept.iter().map(|one| &one["reason"]).collect::<Vec<_>>(),
        ["matrix-sender-blocked"; 2]
    );

    let Config { topics, blocked_senders, .. } = &bench.setup.config;
    bench.matrix.reload(topics, &blocked_senders[1..]).await.unwrap();
    bench.receives(&records[..1]).await;
    assert!(!bench.has(&records[1]).await);
    let bench = bench.restart(|setup| setup.config.blocked_senders.clear()).await;
    bench.receives(&records).await;
    assert_eq!(bench.status().await.counts.rejected_carriers, 0);
}

#[tokio::test]
async fn a_room_names_the_strangers_who_control_it() {
    let bench = Bench::start(|_| ()).await;
    let crown = |user: &str| {
        let event = json!({"type": "m.room.power_levels", "state_key": "", "content": {"users": {user: 100}}});
        bench.server.append(&topic("a"), event);
    };
    crown("@first:elsewhere.test");
    bench.publish("a", 1).await;
    bench.publish("own", 1).await;
    let controlled =
        bench.control.rooms(&RoomFilter { controlled: true, ..RoomFilter::default() }).await;
    assert_eq!((controlled.len(), &*controlled[0].controllers[0]), (1, "@first:elsewhere.test"));
    crown("@second:elsewhere.test");
    eventually(async || bench.room("a").await.controllers == ["@second:elsewhere.test"]).await;
}

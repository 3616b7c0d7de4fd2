use std::time::Duration;

use agora_core::ports::{Edit, TransportState};
use agora_matrix::{HoldKind, RoomAction, RoomState};
use serde_json::json;

use crate::fixture::{Bench, eventually, listing, topic};
use crate::stand_in::{Call, Fault};

/// A relay that is up to date with each of `topics`.
async fn following(topics: &[&str]) -> Bench {
    let bench = Bench::start(listing(topics)).await;
    for topic in topics {
        bench.receives(&bench.published_elsewhere(topic, 1)).await;
        bench.await_room(topic, RoomState::Complete).await;
    }
    bench.server.world().requests.clear();
    bench
}

#[tokio::test]
async fn what_a_limited_sync_leaves_out_is_read_and_no_more() {
    let bench = following(&["a"]).await;
    bench.receives(&bench.published_elsewhere("a", 200)).await;
    bench.await_room("a", RoomState::Complete).await;
    assert_eq!(bench.server.requests(Call::History).len(), (200_usize - 64).div_ceil(64));
}

#[tokio::test]
async fn two_hung_workers_delay_neither_delivery_nor_publishing() {
    let bench = following(&["a", "b", "c"]).await;
    bench.server.inject(Call::History, [Fault::Hang, Fault::Hang]);
    let behind = ["a", "b", "c"].map(|topic| bench.published_elsewhere(topic, 70));
    eventually(async || bench.server.requests(Call::History).len() == 2).await;
    for topic in ["a", "c"] {
        bench.receives(&bench.published_elsewhere(topic, 1)).await;
    }
    bench.submit("a").await;
    eventually(async || bench.status().await.outbox.pending == 0).await;
    assert_eq!(bench.server.requests(Call::History).len(), 2);
    assert_eq!(bench.status().await.counts.rooms[&RoomState::Recovering], 3);

    let bench = bench.restart(|_| ()).await;
    bench.receives(&behind.concat()).await;
}

#[tokio::test]
async fn a_hung_request_times_out_and_is_made_again() {
    let bench = following(&["a"]).await;
    let bench = bench.restart(|setup| setup.timeout = Duration::from_secs(1)).await;
    bench.server.inject(Call::History, [Fault::Hang]);
    bench.receives(&bench.published_elsewhere("a", 70)).await;
}

#[tokio::test]
async fn long_histories_take_turns_with_a_short_one() {
    let bench = following(&["a", "b", "c"]).await;
    let bench = bench.stopped().await;
    let long = ["a", "b"].map(|topic| bench.published_elsewhere(topic, 64 * 6));
    let short = bench.published_elsewhere("c", 70);
    let bench = bench.restart(|_| ()).await;
    bench.receives(&[long.concat(), short.clone()].concat()).await;
    let room = bench.server.room(short[0].topic());
    let turn = bench.server.requests(Call::History).iter().position(|read| read.path[1] == room);
    assert!(turn.unwrap() < 5, "the short room was read in turn {turn:?}");
}

#[tokio::test]
async fn a_gap_stays_on_show_until_the_homeserver_fills_it() {
    let bench = following(&["a"]).await;
    bench.server.world().withheld = 10..20;
    let records = bench.published_elsewhere("a", 100);
    bench.hurry_until(async || bench.room("a").await.state == RoomState::Stalled).await;
    let room = bench.room("a").await;
    assert_eq!((room.missing_events, room.reason.as_deref()), (1, Some("matrix-history-gap")));
    assert_eq!(bench.status().await.attention, ["1 room(s) have a gap that could not be filled"]);

    bench.server.world().withheld = 0..0;
    bench.act(RoomAction::Retry, "a").await.unwrap();
    bench.receives(&records).await;
    assert_eq!(bench.await_room("a", RoomState::Complete).await.missing_events, 0);
}

#[tokio::test]
async fn an_accepted_gap_stays_incomplete_until_a_rescan_fills_it() {
    let bench = following(&["a"]).await;
    assert_eq!(bench.act(RoomAction::AcceptGap, "a").await.unwrap_err(), "no-gap");
    bench.server.world().withheld = 10..20;
    let records = bench.published_elsewhere("a", 100);
    eventually(async || bench.room("a").await.trouble.is_some()).await;
    bench.act(RoomAction::AcceptGap, "a").await.unwrap();

    let bench = bench.restart(|_| ()).await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    let room = bench.room("a").await;
    assert_eq!((room.state, room.accepted_missing_events), (RoomState::Incomplete, 1));

    bench.server.world().withheld = 0..0;
    bench.act(RoomAction::Rescan, "a").await.unwrap();
    bench.receives(&records).await;
    bench.await_room("a", RoomState::Complete).await;
}

#[tokio::test]
async fn a_forgotten_event_is_found_again_and_a_source_is_never_forgotten() {
    let bench = following(&["a"]).await;
    let forget = async || {
        let everything = Edit::Remove("matrix.seen", vec![]..vec![0xff]);
        bench.store.edit(vec![everything]).await.unwrap();
    };
    bench.receives(&bench.published_elsewhere("a", 130)).await;
    bench.await_room("a", RoomState::Complete).await;
    let before = bench.server.requests(Call::History).len();
    forget().await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    assert_eq!(bench.room("a").await.state, RoomState::Complete);
    assert_eq!(bench.server.requests(Call::History).len(), before);

    bench
        .server
        .append(&topic("a"), json!({"type": "org.orbiplex.agora.record.v2", "content": {}}));
    eventually(async || bench.status().await.counts.rejected_carriers == 1).await;
    forget().await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    eventually(async || bench.server.requests(Call::History).len() > before).await;
    bench.await_room("a", RoomState::Complete).await;
    assert_eq!(bench.server.requests(Call::History).len(), before + 1);
}

#[tokio::test]
async fn an_end_that_comes_early_is_not_believed() {
    let bench = following(&["a"]).await;
    let nothing = Fault::Reply(200, json!({"start": "0", "chunk": []}));
    bench.server.inject(Call::History, vec![nothing; 2]);
    bench.receives(&bench.published_elsewhere("a", 70)).await;
}

#[tokio::test]
async fn a_delay_within_the_ceiling_is_waited_out() {
    let bench = following(&["a"]).await;
    bench.server.inject(Call::History, [Fault::throttle(300_000)]);
    let records = bench.published_elsewhere("a", 70);
    eventually(async || bench.room("a").await.hold.is_some()).await;
    assert_eq!(bench.room("a").await.state, RoomState::Recovering);
    bench.hurry_until(async || bench.has(&records[0]).await).await;
    let reads = bench.server.requests(Call::History);
    assert!(reads[1].at >= reads[0].at + Duration::from_mins(5));
}

#[tokio::test]
async fn a_delay_over_the_ceiling_binds_the_operator_too() {
    let bench = following(&["a", "b"]).await;
    bench.server.inject(Call::History, [Fault::throttle(86_400_000)]);
    let behind = bench.published_elsewhere("a", 70);
    bench.await_room("a", RoomState::Held).await;
    let bench = bench.restart(|_| ()).await;
    let waiting = bench.published_elsewhere("b", 70);
    bench.receives(&waiting[6..]).await;
    assert_eq!(bench.act(RoomAction::Retry, "a").await.unwrap_err(), "matrix-history-not-before");
    let ignored = bench.act(RoomAction::IgnoreRetryAfter, "a").await;
    assert_eq!(ignored.unwrap_err(), "no-implausible-delay");

    bench.clock.advance(Duration::from_hours(24) + Duration::from_secs(1));
    bench.receives(&waiting).await;
    let reads = bench.server.requests(Call::History);
    assert!(reads[1].at >= reads[0].at + Duration::from_hours(24));
    assert!(!bench.has(&behind[0]).await);
    bench.act(RoomAction::Retry, "a").await.unwrap();
    bench.receives(&behind).await;
}

#[tokio::test]
async fn accepting_a_gap_does_not_end_a_hold() {
    let bench = following(&["a"]).await;
    bench.server.inject(Call::History, [Fault::throttle(300_001)]);
    bench.published_elsewhere("a", 70);
    let before = bench.await_room("a", RoomState::Held).await;
    bench.act(RoomAction::AcceptGap, "a").await.unwrap();
    assert_eq!(bench.room("a").await.hold, before.hold);
}

#[tokio::test]
async fn an_absurd_delay_stops_all_history_until_it_is_ignored() {
    let bench = following(&["a", "b"]).await;
    bench.server.inject(Call::History, [Fault::throttle(u64::MAX)]);
    let behind = bench.published_elsewhere("a", 70);
    bench.await_room("a", RoomState::Held).await;
    let bench = bench.restart(|_| ()).await;
    bench.clock.advance(Duration::from_hours(1000));
    let waiting = bench.published_elsewhere("b", 70);
    bench.receives(&waiting[6..]).await;
    let refusal = bench.act(RoomAction::Retry, "a").await.unwrap_err();
    assert_eq!(refusal, "matrix-history-retry-after-implausible");
    assert_eq!(bench.server.requests(Call::History).len(), 1);

    bench.act(RoomAction::IgnoreRetryAfter, "a").await.unwrap();
    bench.receives(&[behind, waiting].concat()).await;
    let [entry] = &bench.control.audit_trail().await[..] else { panic!("one entry") };
    let hold = entry.before.hold.as_ref().unwrap();
    assert_eq!((hold.kind, &hold.delay_ms), (HoldKind::Implausible, &u64::MAX.to_string()));
}

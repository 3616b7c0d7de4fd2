use std::time::Duration;

use agora_core::Code;
use agora_core::policy::Policy;
use agora_core::ports::{Clock, PublicationState as State};
use agora_matrix::{RoomAction, RoomFilter, RoomState, WriteVersion};
use serde_json::json;

use crate::fixture::{Bench, eventually, listing, topic};
use crate::stand_in::{Call, Fault, V2, carrier};

fn forbidden(times: usize) -> Vec<Fault> {
    vec![Fault::error(403, "M_FORBIDDEN"); times]
}

#[tokio::test]
async fn a_send_that_was_lost_or_only_seemed_so_makes_one_event() {
    let bench = Bench::start(|_| ()).await;
    let lost = [Fault::error(502, ""), Fault::ActAndReply(500, json!({}))];
    bench.server.inject(Call::Send, lost);
    bench
        .server
        .inject(Call::Send, [Fault::ActAndReply(200, json!("garbled")), Fault::error(503, "")]);
    let record = bench.submit("a").await;
    bench.hurry_until(async || bench.state(&record).await == State::Forwarded).await;

    let sends = bench.server.requests(Call::Send);
    assert_eq!(sends.len(), 5);
    assert!(sends.iter().all(|send| (&send.path, &send.body) == (&sends[0].path, &sends[0].body)));
    assert_eq!(bench.server.events(&topic("a")).len(), 1);
}

#[tokio::test]
async fn a_room_sends_one_event_at_a_time_and_holds_up_no_other() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Send, [Fault::Hang]);
    let stuck = [bench.submit("stuck").await, bench.submit("stuck").await];
    eventually(async || bench.server.requests(Call::Send).len() == 1).await;
    let free = bench.submit("free").await;
    eventually(async || bench.state(&free).await == State::Forwarded).await;
    assert_eq!(bench.server.requests(Call::Send).len(), 2);

    let bench = bench.restart(|_| ()).await;
    eventually(async || bench.state(&stuck[1]).await == State::Forwarded).await;
    let sent: Vec<_> = bench.server.events(&topic("stuck")).into_iter().collect();
    for (event, record) in sent.iter().zip(&stuck) {
        assert_eq!(
            event["content"]["envelope/bytes"],
            carrier(record.canonical())["envelope/bytes"]
        );
    }
    assert_eq!(sent.len(), 2);
}

#[tokio::test]
async fn a_rate_limit_pauses_every_room_for_as_long_as_demanded() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Send, [Fault::throttle(600_000)]);
    let first = bench.submit("a").await;
    eventually(async || bench.is_held_up(&first).await).await;
    let other = bench.submit("b").await;
    bench.hurry_until(async || bench.state(&other).await == State::Forwarded).await;
    let sends = bench.server.requests(Call::Send);
    assert!(sends[1].at >= sends[0].at + Duration::from_mins(10));
}

#[tokio::test]
async fn forbidden_blocks_after_three_attempts_until_retried() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Send, forbidden(3));
    let (refused, next) = (bench.submit("a").await, bench.submit("a").await);
    bench.hurry_until(async || bench.state(&next).await == State::Forwarded).await;
    assert_eq!(bench.outcome(&refused).await, (State::Blocked, "matrix-forbidden".to_owned()));
    assert_eq!(bench.status().await.attention, ["Blocked publications wait for a retry: 1."]);

    bench.await_room("a", RoomState::Complete).await;
    let troubled = RoomFilter { troubled: true, ..RoomFilter::default() };
    assert_eq!(bench.control.rooms(&troubled).await[0].blocked_publications, 1);
    bench.act(RoomAction::Retry, "a").await.unwrap();
    eventually(async || bench.state(&refused).await == State::Forwarded).await;
    assert!(bench.control.rooms(&troubled).await.is_empty());
    let sends = bench.server.requests(Call::Send);
    assert_eq!(sends.len(), 5);
    assert_eq!(sends[4].path, sends[0].path);
}

#[tokio::test]
async fn a_ban_or_a_barred_room_blocks_like_any_other_refusal() {
    for code in ["M_BAD_STATE", "M_UNKNOWN"] {
        let bench = Bench::start(|_| ()).await;
        bench.published_elsewhere("a", 1);
        bench.server.inject(Call::Join, vec![Fault::error(403, code); 1000]);
        let record = bench.submit("a").await;
        bench.hurry_until(async || bench.state(&record).await == State::Blocked).await;
        assert_eq!(bench.outcome(&record).await.1, "matrix-forbidden");
        assert_eq!(bench.room("a").await.reason.unwrap(), "matrix-join-forbidden");
    }
}

#[tokio::test]
async fn a_crash_in_the_third_attempt_leaves_the_outcome_unknown() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Send, forbidden(2).into_iter().chain([Fault::Hang]));
    let record = bench.submit("a").await;
    bench.hurry_until(async || bench.server.requests(Call::Send).len() == 3).await;
    let bench = bench.restart(|_| ()).await;
    eventually(async || bench.state(&record).await == State::Blocked).await;
    assert_eq!(bench.outcome(&record).await.1, "publication-outcome-unknown");
    assert_eq!(bench.server.requests(Call::Send).len(), 3);
}

#[tokio::test]
async fn a_size_refusal_is_final_and_holds_nothing_up() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Send, [Fault::error(413, "M_TOO_LARGE")]);
    let (large, next) = (bench.submit("a").await, bench.submit("a").await);
    eventually(async || bench.state(&next).await == State::Forwarded).await;
    bench.await_room("a", RoomState::Complete).await;
    bench.act(RoomAction::Retry, "a").await.unwrap();
    let refused = (State::RejectedPermanent, "matrix-event-too-large".to_owned());
    assert_eq!(bench.outcome(&large).await, refused);
}

#[tokio::test]
async fn new_settings_do_not_alter_a_waiting_publication() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Whoami, [Fault::Hang]);
    eventually(async || bench.server.requests(Call::Whoami).len() == 1).await;
    let fraction = bench.record_with("a", json!({"confidence": 0.5}));
    bench.offer(&fraction).await.unwrap();

    let bench = bench
        .restart(|setup| {
            setup.config.write_version = WriteVersion::V1;
            setup.config.relay_id = "renamed".to_owned();
        })
        .await;
    let refusal = bench.offer(&bench.record_with("a", json!({"confidence": 0.25}))).await;
    assert_eq!(refusal.unwrap_err().code(), Code::NumberNotInteroperable);
    let legacy = bench.submit("a").await;
    eventually(async || bench.state(&legacy).await == State::Forwarded).await;

    let [old, new] = &bench.server.events(&topic("a"))[..] else { panic!("two events") };
    assert_eq!((&old["type"], &old["content"]["relay/id"]), (&json!(V2), &json!("relay.test")));
    assert_eq!(new["type"], "org.orbiplex.agora.record.v1");
    assert_eq!(&new["content"], legacy.members());
}

#[tokio::test]
async fn the_budget_is_36_kib() {
    let bench = Bench::start(|_| ()).await;
    let sized = |padding: usize| bench.record_with("a", json!({"text": "x".repeat(padding)}));
    let room = (36 << 10) - sized(0).canonical().len();
    bench.offer(&sized(room)).await.unwrap();
    assert_eq!(bench.offer(&sized(room + 1)).await.unwrap_err().code(), Code::RecordTooLarge);
}

#[tokio::test]
async fn the_loser_of_a_race_joins_the_winners_room() {
    for (status, code) in [(400, "M_ROOM_IN_USE"), (409, "M_UNKNOWN")] {
        let bench = Bench::start(|_| ()).await;
        bench.server.inject(Call::Create, [Fault::ActAndReply(status, json!({"errcode": code}))]);
        let unfinished = [Fault::error(404, "M_UNKNOWN"), Fault::error(403, "M_FORBIDDEN")];
        bench.server.inject(Call::Join, unfinished);
        let record = bench.submit("a").await;
        eventually(async || bench.state(&record).await == State::Forwarded).await;
        assert_eq!(bench.server.requests(Call::Create).len(), 1);
    }
}

#[tokio::test]
async fn a_restart_needs_no_alias() {
    let bench = Bench::start(|_| ()).await;
    let first = bench.submit("a").await;
    eventually(async || bench.state(&first).await == State::Forwarded).await;
    bench.server.inject(Call::Resolve, [Fault::Hang]);
    let bench = bench.restart(|_| ()).await;
    let second = bench.submit("a").await;
    eventually(async || bench.state(&second).await == State::Forwarded).await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
}

#[tokio::test]
async fn a_redirect_is_reported_and_not_followed() {
    let bench = Bench::start(|_| ()).await;
    bench.server.inject(Call::Whoami, [Fault::Reply(307, json!({})), Fault::Hang]);
    eventually(async || !bench.status().await.attention.is_empty()).await;
    let status = bench.status().await;
    assert!(!status.connected && status.attention[0].contains("a redirect to"), "{status:?}");
}

#[tokio::test]
async fn a_join_from_elsewhere_just_after_a_send_is_named_by_another_event() {
    let bench = Bench::start(|_| ()).await;
    let record = bench.submit("a").await;
    eventually(async || bench.state(&record).await == State::Forwarded).await;
    let join = json!({"type": "m.room.member", "content": {"membership": "join"}});
    bench.server.append(&topic("a"), join);
    eventually(async || bench.server.events(&topic("a")).len() == 3).await;
    let events = bench.server.events(&topic("a"));
    let restated = json!({"membership": "join", "org.orbiplex.agora.after": events[1]["event_id"]});
    assert_eq!(events[2]["content"], restated);
}

#[tokio::test]
async fn the_homeserver_learns_nothing_of_a_protected_topic_until_it_is_shared() {
    let protecting = |shared| Policy {
        acl: serde_json::from_value(json!([{ "topic": "hr", "read": "token" }])).unwrap(),
        share_protected_topics: serde_json::from_value(shared).unwrap(),
        ..Policy::default()
    };
    let bench = Bench::start(|_| ()).await;
    bench.relay.set_policy(protecting(json!([]))).await.unwrap();
    let kept = bench.submit("hr").await;
    // Without its rule now, and listed.
    let bench = bench.restart(listing(&["hr"])).await;
    eventually(async || bench.room("hr").await.trouble.is_some()).await;
    assert_eq!(bench.state(&kept).await, State::NotRequested);
    assert!(
        [Call::Resolve, Call::Create].iter().all(|call| bench.server.requests(*call).is_empty())
    );

    bench.relay.set_policy(protecting(json!(["hr"]))).await.unwrap();
    let shared = bench.submit("hr").await;
    bench.hurry_until(async || bench.state(&shared).await == State::Forwarded).await;
    assert_eq!(bench.server.events(&topic("hr")).len(), 1);
}

#[tokio::test]
async fn rooms_that_are_being_created_hold_up_no_other() {
    let bench = Bench::start(|_| ()).await;
    bench.publish("old", 1).await;
    bench.server.inject(Call::Create, vec![Fault::Hang; 50]);
    for number in 0..50 {
        bench.submit(&format!("new/{number}")).await;
    }
    bench.publish("old", 1).await;
    assert_eq!(bench.status().await.outbox.pending, 50);
}

#[tokio::test]
async fn only_the_rooms_of_clients_writes_count_against_the_hourly_bound() {
    let bench = Bench::start(|setup| {
        listing(&["named", "new/*"])(setup);
        setup.config.new_rooms_per_hour = 2;
    })
    .await;
    bench.published_elsewhere("foreign", 1);
    for key in ["new/1", "new/2", "foreign", "named"] {
        bench.publish(key, 1).await;
    }
    let waiting = bench.submit("new/3").await;
    eventually(async || bench.status().await.counts.rationed_rooms == 1).await;
    assert!(bench.status().await.attention[0].contains("matrix_new_rooms_per_hour"));
    assert_eq!(bench.state(&waiting).await, State::Pending);
    let before = bench.clock.now();
    bench.hurry_until(async || bench.state(&waiting).await == State::Forwarded).await;
    assert!(
        bench.server.requests(Call::Create).pop().unwrap().at > before + Duration::from_mins(50)
    );
    assert_eq!(bench.status().await.counts.rationed_rooms, 0);
}

#[tokio::test]
async fn a_new_room_lets_its_creator_send_all_the_state_of_the_preset() {
    let bench = Bench::start(|_| ()).await;
    bench.publish("a", 1).await;
    let levels =
        bench.server.requests(Call::Create).remove(0).body["power_level_content_override"].take();
    for kind in ["canonical_alias", "join_rules", "history_visibility", "guest_access"] {
        assert_eq!(levels["events"][format!("m.room.{kind}")], 100, "{kind}");
    }
}

//! The HTTP mirror, between two real relays.

use std::net::SocketAddr;

use agora_core::plan::Action;
use agora_core::policy::Policy;
use agora_core::ports::PeerState;
use agora_core::{Author, Draft, RecordId};
use agora_peer::Mirror;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{
    OPERATOR, Setup, Stopped, TestRelay, answer, by, client_of, comment, eventually, key, settings,
    topic,
};
use crate::peers::{arrival, comes_to, holds};

const PAGE: &str = "topics/t/records?limit=500";

fn mirroring(upstream: SocketAddr) -> Setup {
    let mirror = Some(Mirror::new(client_of(upstream), settings(json!(["t"])), 1));
    Setup { mirror, ..Setup::default() }
}

async fn status(relay: &TestRelay) -> Value {
    answer(relay.get("status").bearer_auth(OPERATOR)).await.1
}

async fn state(relay: &TestRelay, id: RecordId) -> Value {
    answer(relay.get(&format!("records/{id}/publication")).bearer_auth(OPERATOR)).await.1["state"]
        .take()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_catches_up_in_order_follows_and_fetches_nothing_twice() {
    let upstream = TestRelay::start().await;
    let history = upstream.publish_all((0..510).map(|n| comment("t", n))).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    arrival(&mirror, history[509]).await;
    assert_eq!(mirror.ids(PAGE).await, history[..500]);
    let live = upstream.publish(comment("t", "live")).await;
    arrival(&mirror, live).await;
    assert_eq!(mirror.read(&format!("records/{live}")).await["relay/hops"], 1);
    assert_eq!(state(&mirror, live).await, "not-requested");

    let stopped = Some(mirror.stop().await);
    let missed = upstream.publish(comment("t", "missed")).await;
    let mirror = TestRelay::with(Setup { stopped, ..mirroring(upstream.address) }).await;
    arrival(&mirror, missed).await;
    assert_eq!(mirror.relay.activity().duplicates, 0);
}

#[tokio::test]
async fn topics_that_do_not_exist_make_way_and_a_lack_of_room_is_told() {
    let upstream = TestRelay::start().await;
    let id = upstream.publish(comment("asked", "hello")).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    let read = async |key: &str| {
        let read = mirror.get(&format!("topics/{key}/records")).bearer_auth(OPERATOR);
        assert_eq!(answer(read).await.0, 200);
    };
    let follows = async |key: &str| {
        status(&mirror).await["transport"]["details"]["unlisted_topics"] == json!([key])
    };
    read("typo").await;
    eventually(async || follows("typo").await).await;
    read("asked").await;
    read("local/x").await;
    arrival(&mirror, id).await;
    read("one-too-many").await;
    eventually(async || status(&mirror).await["causes"] == json!(["transport_at_limit"])).await;
    assert!(follows("asked").await);
}

#[tokio::test]
async fn an_unlisted_topic_is_followed_after_a_restart_and_keeps_its_place() {
    let upstream = TestRelay::start().await;
    let id = upstream.publish(comment("asked", 0)).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    mirror.read("topics/asked/records").await;
    arrival(&mirror, id).await;
    let stopped = Some(mirror.stop().await);
    let withdrawal = upstream.publish(Draft::withdrawal(&topic("asked"), &[id], None)).await;
    let mirror = TestRelay::with(Setup { stopped, ..mirroring(upstream.address) }).await;
    arrival(&mirror, withdrawal).await;
    assert_eq!(answer(mirror.get(&format!("records/{id}"))).await.0, 410);
    mirror.read("topics/other/records").await;
    eventually(async || status(&mirror).await["causes"] == json!(["transport_at_limit"])).await;
}

#[tokio::test]
async fn what_it_held_before_goes_upstream_in_listed_topics() {
    let (upstream, alone) = (TestRelay::start().await, TestRelay::start().await);
    let past =
        alone.publish_all(["t", "t", "t", "u"].iter().zip(0..).map(|(k, n)| comment(k, n))).await;
    let stopped = Some(alone.stop().await);
    let mirror = TestRelay::with(Setup { stopped, ..mirroring(upstream.address) }).await;
    comes_to(&mirror, PeerState::InStep).await;
    assert_eq!(upstream.ids(PAGE).await, past[..3]);
    assert!(!holds(&upstream, past[3]).await);
}

#[tokio::test]
async fn what_is_refused_for_good_is_listed_until_it_is_dismissed() {
    let upstream = TestRelay::start().await;
    let id = upstream.publish(comment("u", "erased")).await;
    upstream.relay.moderate(id, Action::Erase).await.unwrap();
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    mirror.publish(comment("u", "erased")).await;
    let operate =
        |action| mirror.post(&format!("operator/publications/{action}")).bearer_auth(OPERATOR);
    for action in ["retry", "dismiss"] {
        eventually(async || state(&mirror, id).await == "rejected-permanent").await;
        let listed = answer(mirror.get("operator/publications").bearer_auth(OPERATOR)).await.1;
        assert_eq!(listed["publications"][0]["reason"], "record_gone");
        assert_eq!(answer(operate(action)).await.0, 204);
    }
    assert_eq!(upstream.relay.rejections(10).len(), 2);
    assert_eq!(state(&mirror, id).await, "not-requested");
    assert_eq!(status(&mirror).await["status"], "ok");
}

#[tokio::test]
async fn it_admits_each_record_itself() {
    let upstream = TestRelay::start().await;
    upstream.admit(&by(2, comment("t", "unwelcome"))).await;
    let welcome = upstream.publish(comment("t", "welcome")).await;
    let acl =
        settings(json!([{ "topic": "t", "authors": [Author::participant(key(1).public())] }]));
    let policy = Policy { acl, ..Policy::default() };
    let mirror = TestRelay::with(Setup { policy, ..mirroring(upstream.address) }).await;
    arrival(&mirror, welcome).await;
    assert_eq!(mirror.ids(PAGE).await, [welcome]);
    assert_eq!(comes_to(&mirror, PeerState::Differs).await.refused, 1);
}

#[tokio::test]
async fn it_and_an_upstream_that_was_restored_fill_each_other() {
    let upstream = TestRelay::start().await;
    let kept = upstream.publish(comment("t", "in the backup")).await;
    let folder = TempDir::new().unwrap();
    agora_store::back_up(upstream.folder(), folder.path()).await.unwrap();
    let lost = upstream.publish(comment("t", "after the backup")).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    arrival(&mirror, lost).await;

    let stopped = Some(Stopped { folder, address: upstream.stop().await.address });
    let restored = TestRelay::with(Setup { stopped, ..Setup::default() }).await;
    let at_a_reused_position = restored.publish(comment("t", "after the restore")).await;
    arrival(&mirror, at_a_reused_position).await;
    assert_eq!(mirror.ids(PAGE).await, [kept, lost, at_a_reused_position]);
    arrival(&restored, lost).await;
}

#[tokio::test]
async fn it_reports_what_the_upstream_pruned() {
    let retention = settings(json!({ "rules": [{ "max_count": 1 }] }));
    let upstream = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    comes_to(&mirror, PeerState::InStep).await;
    arrival(&mirror, upstream.publish(comment("t", "copied")).await).await;
    let stopped = Some(mirror.stop().await);
    let later = upstream.publish_all([comment("t", "evicted"), comment("t", "kept")]).await;
    upstream.relay.sweep().await;
    let mirror = TestRelay::with(Setup { stopped, ..mirroring(upstream.address) }).await;
    comes_to(&mirror, PeerState::InStep).await;
    assert!(holds(&mirror, later[1]).await);
    assert!(status(&mirror).await["attention"].to_string().contains("evicted records"));
}

#[tokio::test]
async fn submissions_wait_out_an_outage_and_retention_spares_them() {
    let stopped = TestRelay::start().await.stop().await;
    let policy = Policy {
        retention: settings(json!({ "rules": [{ "max_count": 0 }] })),
        ..Policy::default()
    };
    let mirror = TestRelay::with(Setup { policy, ..mirroring(stopped.address) }).await;
    let [id, local] =
        mirror.publish_all([comment("t", "offline"), comment("local/t", "stays")]).await[..]
    else {
        unreachable!()
    };
    assert_eq!(
        [state(&mirror, id).await, state(&mirror, local).await],
        ["pending", "not-requested"]
    );
    mirror.relay.sweep().await;
    assert_eq!(mirror.ids(PAGE).await, [id]);

    let upstream = TestRelay::with(Setup { stopped: Some(stopped), ..Setup::default() }).await;
    eventually(async || {
        mirror.clock.step(jiff::SignedDuration::from_secs(10));
        state(&mirror, id).await == "forwarded"
    })
    .await;
    assert_eq!(upstream.ids(PAGE).await, [id]);
    mirror.stop().await;
}

#[tokio::test]
async fn a_refused_submission_is_blocked_until_it_is_retried() {
    let acl = settings(json!([{ "topic": "t", "authors": [] }]));
    let upstream = TestRelay::with_policy(Policy { acl, ..Policy::default() }).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    let id = mirror.publish(comment("t", "hello")).await;
    eventually(async || state(&mirror, id).await == "blocked").await;
    assert_eq!(status(&mirror).await["status"], "degraded");

    upstream.relay.set_policy(Policy::default()).await.unwrap();
    let retry = || mirror.post(&format!("records/{id}/publication/retry"));
    assert_eq!(answer(retry()).await.0, 401);
    assert_eq!(answer(retry().bearer_auth(OPERATOR)).await.0, 200);
    arrival(&upstream, id).await;
}

#[tokio::test]
async fn a_mirror_of_itself_forwards_nothing_and_says_why() {
    let stopped = TestRelay::start().await.stop().await;
    let setup = mirroring(stopped.address);
    let mirror = TestRelay::with(Setup { stopped: Some(stopped), ..setup }).await;
    let id = mirror.publish(comment("t", "hello")).await;
    eventually(async || status(&mirror).await["attention"].to_string().contains("itself")).await;
    assert_eq!(state(&mirror, id).await, "pending");
}

#[tokio::test]
async fn forwarding_is_no_trouble_once_what_it_held_up_is_erased() {
    let rule = json!({ "topic": "full", "max_count": 1, "pin_by_kind": ["comment"] });
    let retention = settings(json!({ "rules": [rule] }));
    let upstream = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    upstream.publish(comment("full", 0)).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    let id = mirror.publish(comment("full", 1)).await;
    let waits =
        async || status(&mirror).await["attention"].to_string().contains("Forwarding waits");
    eventually(waits).await;
    mirror.relay.moderate(id, Action::Erase).await.unwrap();
    eventually(async || status(&mirror).await["status"] == "ok").await;
}

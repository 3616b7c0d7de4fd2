//! The HTTP mirror, between two real relays.

use std::net::SocketAddr;

use agora_core::policy::Policy;
use agora_core::{Author, RecordId};
use agora_peer::Mirror;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{
    OPERATOR, Setup, Stopped, TestRelay, answer, by, client_of, comment, eventually, key, settings,
    topic,
};

const PAGE: &str = "topics/t/records?limit=500";

fn mirroring(upstream: SocketAddr) -> Setup {
    Setup { mirror: Some(Mirror::new(client_of(upstream), &[topic("t")], 1)), ..Setup::default() }
}

async fn arrival(relay: &TestRelay, id: RecordId) {
    eventually(async || answer(relay.get(&format!("records/{id}"))).await.0 == 200).await;
}

async fn status(relay: &TestRelay) -> Value {
    answer(relay.get("status").bearer_auth(OPERATOR)).await.1
}

async fn state(relay: &TestRelay, id: RecordId) -> Value {
    answer(relay.get(&format!("records/{id}/publication")).bearer_auth(OPERATOR)).await.1["state"]
        .take()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_catches_up_follows_and_resumes_from_its_cursor() {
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
async fn it_follows_a_bounded_number_of_topics_on_first_read() {
    let upstream = TestRelay::start().await;
    let id = upstream.publish(comment("asked", "hello")).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    for key in ["local/x", "asked", "one-too-many"] {
        let read = mirror.get(&format!("topics/{key}/records")).bearer_auth(OPERATOR);
        assert_eq!(answer(read).await.0, 200);
    }
    arrival(&mirror, id).await;
    let followed = status(&mirror).await["transport"]["details"]["topics"].take();
    assert_eq!(followed.as_object().unwrap().keys().collect::<Vec<_>>(), ["asked", "t"]);
    assert_eq!(status(&mirror).await["causes"], json!(["transport_at_limit"]));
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
    assert_eq!(status(&mirror).await["transport"]["details"]["topics"]["t"]["refused"], 1);
}

#[tokio::test]
async fn it_starts_over_when_the_upstream_was_restored() {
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
}

#[tokio::test]
async fn it_reports_what_the_upstream_pruned() {
    let retention = settings(json!({ "rules": [{ "max_count": 1 }] }));
    let upstream = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    let mirror = TestRelay::with(mirroring(upstream.address)).await;
    arrival(&mirror, upstream.publish(comment("t", "copied")).await).await;
    let stopped = Some(mirror.stop().await);
    let later = upstream.publish_all([comment("t", "evicted"), comment("t", "kept")]).await;
    upstream.relay.sweep().await;
    let mirror = TestRelay::with(Setup { stopped, ..mirroring(upstream.address) }).await;
    arrival(&mirror, later[1]).await;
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

//! Premature, revoked, dangling and hidden records.

use agora_core::policy::{Policy, RevokedId};
use agora_core::{Author, Delegation, Draft, RecordId};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fixture::{
    OPERATOR, TestRelay, about, answer, by, comment, key, refusal, start_time, topic,
};

const PAGE: &str = "topics/t/records";

async fn flags(relay: &TestRelay, id: RecordId) -> Value {
    let flags = relay.read(&format!("records/{id}/flags")).await["flags"].take();
    let on_page =
        relay.read(&format!("{PAGE}?include_flagged=true")).await["flags"][id.to_string()].take();
    assert_eq!(on_page.as_array().map_or(&[][..], |all| all), flags.as_array().unwrap());
    flags
}

async fn operate(relay: &TestRelay, id: RecordId, action: &str) -> u16 {
    answer(relay.post(&format!("operator/records/{id}/{action}")).bearer_auth(OPERATOR)).await.0
}

fn revoking(id: &str) -> Policy {
    Policy {
        revoked: [&id.parse::<RevokedId>().unwrap()].into_iter().collect(),
        ..Policy::default()
    }
}

fn trusting(moderator: u8) -> Policy {
    Policy {
        trusted_moderators: vec![Author::participant(key(moderator).public())],
        ..Policy::default()
    }
}

fn marker(action: &str, target: RecordId, second: u8) -> Draft {
    let content = json!({
        "schema": "moderation-marker.v1",
        "marker/action": format!("recommendation/{action}"),
        "target": { "kind": "agora-record", "id": target },
    });
    Draft::new(&topic("markers"), "moderation-marker", "moderation-marker.v1", content)
        .with("authored/at", format!("2025-01-01T00:00:{second:02}Z"))
}

#[tokio::test]
async fn a_premature_record_takes_a_new_position_when_it_is_due() {
    let relay = TestRelay::start().await;
    let dated =
        |text, time| comment("t", text).with("authored/at", time).with("record/about", about("x"));
    let early = relay.publish(dated("early", "2026-01-01T00:11:00Z")).await;
    let ordinary = relay.publish(dated("near", "2026-01-01T00:10:00Z")).await;
    relay.relay.review().await;
    assert_eq!(
        (relay.ids(PAGE).await, flags(&relay, early).await),
        (vec![ordinary], json!(["clock_skew"]))
    );
    let (passed, subject) = (relay.cursor(PAGE).await, relay.cursor("about/thing/x/records").await);

    relay.clock.step(SignedDuration::from_mins(1));
    relay.relay.review().await;
    let relay = relay.restart().await;
    assert_eq!(relay.ids(&format!("{PAGE}?since={passed}")).await, [early]);
    assert_eq!(relay.ids(&format!("about/thing/x/records?since={subject}")).await, [early]);
    assert_eq!(relay.ids(PAGE).await, [ordinary, early]);
}

#[tokio::test]
async fn revocation_covers_what_is_stored_and_a_sound_copy_takes_over() {
    let relay = TestRelay::start().await;
    let until = start_time() + SignedDuration::from_hours(1);
    let delegation = Delegation::issue(&key(1), key(2).public(), None, until);
    let stolen = by(2, comment("t", "hello").delegated(Some(delegation.clone())));
    let id = relay.admit(&stolen).await;
    relay.relay.set_policy(revoking(delegation.id())).await.unwrap();
    assert_eq!((relay.ids(PAGE).await, flags(&relay, id).await), (vec![], json!(["revoked"])));
    let passed = relay.cursor(PAGE).await;

    assert_eq!(relay.publish(comment("t", "hello")).await, id);
    assert_eq!(relay.ids(&format!("{PAGE}?since={passed}&include_flagged=true")).await, [id]);
    let (status, kept) = answer(relay.submit(&stolen)).await;
    assert_eq!((status, kept["signature"].get("key/delegation")), (200, None));

    relay.relay.set_policy(revoking(stolen.author().as_str())).await.unwrap();
    assert_eq!(relay.ids(PAGE).await, []);
    relay.stop().await;
}

#[tokio::test]
async fn dangling_clears_when_every_target_is_in_the_topic() {
    let relay = TestRelay::start().await;
    let [parent, old, foreign] =
        [("t", 1), ("t", 2), ("u", 3)].map(|(key, n)| by(1, comment(key, n)));
    let child = comment("t", "child").with("record/parent", json!(parent.id()));
    let child = relay.publish(child.with("record/supersedes", json!(old.id()))).await;
    let stray =
        relay.publish(comment("t", "stray").with("record/parent", json!(foreign.id()))).await;
    relay.admit(&parent).await;
    assert_eq!(flags(&relay, child).await, json!(["dangling"]));
    relay.admit(&old).await;
    relay.admit(&foreign).await;
    assert_eq!(
        (flags(&relay, child).await, flags(&relay, stray).await),
        (json!([]), json!(["dangling"]))
    );
    assert_eq!(relay.ids(PAGE).await.len(), 4);
}

#[tokio::test]
async fn the_latest_trusted_marker_holds_in_whichever_order_they_arrive() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let relay = TestRelay::with_policy(trusting(7)).await;
        let target = by(1, comment("t", "spam"));
        let id = target.id();
        let records = [target, by(7, marker("unhide", id, 1)), by(7, marker("hide", id, 2))];
        for index in order {
            relay.admit(&records[index]).await;
        }
        relay.admit(&by(8, marker("unhide", id, 3))).await;
        assert_eq!((relay.ids(PAGE).await, flags(&relay, id).await), (vec![], json!(["hidden"])));
    }
}

#[tokio::test]
async fn trust_decides_whose_markers_count_and_the_operator_outranks_them() {
    let relay = TestRelay::start().await;
    let id = relay.publish(comment("t", "spam")).await;
    relay.admit(&by(7, marker("hide", id, 1))).await;
    let is_shown = async || relay.ids(PAGE).await == [id];
    assert!(is_shown().await);
    relay.relay.set_policy(trusting(7)).await.unwrap();
    assert!(!is_shown().await);
    let revoked = revoking(Author::participant(key(7).public()).as_str()).revoked;
    relay.relay.set_policy(Policy { revoked, ..trusting(7) }).await.unwrap();
    assert!(is_shown().await);

    relay.relay.set_policy(trusting(7)).await.unwrap();
    assert_eq!(operate(&relay, id, "unhide").await, 204);
    assert!(is_shown().await);
    relay.admit(&by(7, marker("unhide", id, 2))).await;
    assert_eq!(operate(&relay, id, "hide").await, 204);
    assert!(!is_shown().await);
    assert_eq!(
        refusal(relay.post(&format!("operator/records/{id}/unhide"))).await,
        "401 unauthorized"
    );
}

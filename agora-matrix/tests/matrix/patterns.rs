use agora_core::policy::Policy;
use agora_matrix::{Role, RoomFilter};
use serde_json::{Value, json};

use crate::fixture::{Bench, eventually, topic, watchful};

const DIRECTORY: &str = "local/matrix-directory";

fn announce(bench: &Bench, topics: &Value) {
    let event = json!({"type": "org.orbiplex.agora.topics.v1", "content": {"topics": topics}});
    bench.server.append(&topic(DIRECTORY), event);
}

/// The names in each announcement.
fn announcements(bench: &Bench) -> Vec<Value> {
    let directory = topic(DIRECTORY);
    let events = if bench.server.has_room(&directory) {
        bench.server.events(&directory)
    } else {
        Vec::new()
    };
    events.iter().map(|event| event["content"]["topics"].clone()).collect()
}

#[tokio::test]
async fn a_pattern_finds_earlier_and_later_topics_and_no_others() {
    let bench = Bench::start(watchful(&[])).await;
    // Rooms that are there at the sign-in would be taken for the account's own.
    eventually(async || bench.status().await.connected).await;
    let [earlier, later, other] =
        ["a/1", "a/żółw", "b"].map(|key| bench.published_elsewhere(key, 1));
    announce(&bench, &json!(["a/1", 7, " a/padded", "b", "private/x", "local/x"]));
    let reload =
        async |pattern: &str| bench.matrix.reload(&[pattern.parse().unwrap()], &[]).await.unwrap();
    let followed = async || {
        let rooms = bench.control.rooms(&RoomFilter::default()).await;
        rooms.iter().map(|room| room.topic.to_string()).collect::<Vec<_>>()
    };
    reload("a/*").await;
    bench.receives(&earlier).await;
    announce(&bench, &json!(["a/żółw"]));
    bench.receives(&later).await;
    assert_eq!(followed().await, ["a/1", "a/żółw"]);

    reload("*").await;
    bench.receives(&other).await;
    assert_eq!(followed().await, ["a/1", "a/żółw", "b"]);
    reload("b*").await;
    assert_eq!(followed().await, ["b"]);
}

#[tokio::test]
async fn a_topic_is_announced_once_and_again_in_a_new_directory_unless_it_is_protected_by_then() {
    for role in [Role::Canonical, Role::Origin] {
        let bench = Bench::start(|setup| {
            watchful(&[])(setup);
            setup.config.role = role;
        })
        .await;
        bench.publish("hr", 1).await;
        eventually(async || announcements(&bench).last() == Some(&json!([]))).await;
        let bench = bench.restart(|_| ()).await;
        let before = announcements(&bench).len();
        bench.publish("a", 1).await;
        eventually(async || announcements(&bench).len() > before).await;
        assert_eq!(announcements(&bench)[before], json!(["a"]));

        let acl = serde_json::from_value(json!([{ "topic": "hr", "read": "token" }])).unwrap();
        bench.relay.set_policy(Policy { acl, ..Policy::default() }).await.unwrap();
        bench.server.delete_alias(&topic(DIRECTORY));
        eventually(async || announcements(&bench).contains(&json!(["a"]))).await;
        assert!(announcements(&bench).iter().all(|names| !names.to_string().contains("hr")));
    }
}

#[tokio::test]
async fn a_topic_is_announced_again_after_a_purge_or_a_redaction() {
    for is_purged in [true, false] {
        let (bench, directory) = (Bench::start(watchful(&[])).await, topic(DIRECTORY));
        bench.publish("a", 1).await;
        eventually(async || announcements(&bench).last() == Some(&json!([]))).await;
        // A slow round may have announced it twice.
        let names_it = |event: &Value| event["content"]["topics"] == json!(["a"]);
        let target = bench.server.events(&directory)[0]["event_id"].clone();
        bench.server.tamper(&directory, |events| {
            if is_purged {
                events.retain(|(_, event)| !names_it(event));
            }
            for (_, event) in events.iter_mut().filter(|(_, event)| names_it(event)) {
                event["content"] = json!({});
            }
        });
        if !is_purged {
            let redaction = json!({"type": "m.room.redaction", "redacts": target, "content": {}});
            bench.server.append(&directory, redaction);
        }
        eventually(async || announcements(&bench).contains(&json!(["a"]))).await;
    }
}

#[tokio::test]
async fn a_writer_announces_what_only_others_have_since_a_reader_may_block_those() {
    let bench = Bench::start(watchful(&["*"])).await;
    eventually(async || bench.status().await.connected).await;
    let theirs = bench.published_elsewhere("a", 1);
    announce(&bench, &json!(["a"]));
    bench.receives(&theirs).await;
    bench.publish("a", 1).await;
    eventually(async || announcements(&bench).last() == Some(&json!([]))).await;
    assert_eq!(announcements(&bench)[..2], [json!(["a"]), json!(["a"])]);
}

#[tokio::test]
async fn what_a_blocked_sender_announced_is_found_once_it_is_let_in() {
    let bench = Bench::start(|setup| {
        watchful(&["*"])(setup);
        setup.config.blocked_senders = vec!["spam.test".to_owned().try_into().unwrap()];
    })
    .await;
    eventually(async || bench.status().await.connected).await;
    let [hidden, open] = ["a", "b"].map(|key| bench.published_elsewhere(key, 1));
    let content = json!({"topics": ["a"]});
    let event = json!({"type": "org.orbiplex.agora.topics.v1", "sender": "@a:spam.test", "content": content});
    bench.server.append(&topic(DIRECTORY), event);
    announce(&bench, &json!(["b"]));
    bench.receives(&open).await;
    assert!(!bench.has(&hidden[0]).await);
    bench.matrix.reload(&bench.setup.config.topics, &[]).await.unwrap();
    bench.receives(&hidden).await;
}

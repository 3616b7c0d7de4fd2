//! Subscriptions, by server-sent events and by WebSocket.

use std::fs;

use agora_core::RecordId;
use agora_core::plan::Action;
use agora_core::policy::Policy;
use futures_util::StreamExt;
use jiff::SignedDuration;
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::Message;

use crate::fixture::{Setup, Stopped, TestRelay, comment, eventually, refusal, settings};

struct Events {
    response: Response,
    unread: String,
    /// The id of the last event that had nothing else.
    resume_point: String,
}

impl Events {
    async fn open(request: RequestBuilder) -> Self {
        let mut response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        assert_eq!(response.headers()["x-accel-buffering"], "no");
        let unread = String::from_utf8(response.chunk().await.unwrap().unwrap().into()).unwrap();
        let resume_point = unread.lines().next().unwrap().strip_prefix("id: ").unwrap().to_owned();
        Self { response, unread, resume_point }
    }

    /// The next event that has data, or `None` at the end of the stream.
    async fn next(&mut self) -> Option<String> {
        loop {
            let Some(end) = self.unread.find("\n\n") else {
                self.unread += str::from_utf8(&self.response.chunk().await.unwrap()?).unwrap();
                continue;
            };
            let event: String = self.unread.drain(..end + 2).collect();
            if let Some(id) = event.strip_prefix("id: ") {
                id.trim().clone_into(&mut self.resume_point);
            } else if !event.starts_with(':') {
                return Some(event);
            }
        }
    }

    async fn ids(&mut self, count: usize) -> Vec<RecordId> {
        let mut ids = Vec::new();
        while ids.len() < count {
            let event = self.next().await.unwrap();
            let rest = event.strip_prefix("event: agora.record\nid: ").unwrap();
            let (id, data) = rest.split_once("\ndata: ").unwrap();
            assert_eq!(serde_json::from_str::<Value>(data).unwrap()["record/id"], id);
            ids.push(id.parse().unwrap());
        }
        ids
    }
}

#[tokio::test]
async fn only_what_is_new_and_shown_is_sent_whatever_the_clock_does() {
    let relay = TestRelay::start().await;
    relay.publish(comment("t", "old")).await;
    let mut events = Events::open(relay.post("topics/t/subscribe")).await;
    let early =
        relay.publish(comment("t", "early").with("authored/at", "2026-01-02T00:00:00Z")).await;
    relay.publish(comment("t/below", "elsewhere")).await;
    relay.clock.step(SignedDuration::from_mins(-9));
    let live = relay.publish(comment("t", "live")).await;
    assert_eq!(events.ids(1).await, [live]);
    relay.clock.step(SignedDuration::from_hours(48));
    relay.relay.review().await;
    assert_eq!(events.ids(1).await, [early]);
    relay.stop().await;
    assert_eq!(events.next().await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn subscribers_that_join_among_writers_get_no_gap_and_no_repeat() {
    let relay = TestRelay::start().await;
    let (seen, mut streams) = (relay.publish(comment("t", "seen")).await, Vec::new());
    let since = relay.cursor("topics/t/records").await;
    let writer = async |name| {
        for n in 0..40 {
            relay.publish(comment("t", format!("{name} {n}"))).await;
        }
    };
    let joiner = async {
        for n in 0..10 {
            relay.publish(comment("t", n)).await;
            let by_id = relay
                .get("topics/t/subscribe?since=ignored")
                .header("last-event-id", seen.to_string());
            streams.push(Events::open(by_id).await);
            streams
                .push(Events::open(relay.get(&format!("topics/t/subscribe?since={since}"))).await);
        }
    };
    tokio::join!(writer("a"), writer("b"), writer("c"), joiner);
    let expected = relay.ids(&format!("topics/t/records?limit=500&since={since}")).await;
    for mut events in streams {
        assert_eq!(events.ids(130).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_subscriber_delays_nobody_and_loses_nothing() {
    let relay = TestRelay::start().await;
    let mut stalled = Events::open(relay.get("topics/t/subscribe")).await;
    let mut keen = Events::open(relay.get("topics/t/subscribe")).await;
    let mut all = Vec::new();
    // More than the sockets' buffers and the feed's hold together.
    for round in 0..4 {
        let large = |n| comment("t", format!("{round} {n}")).with("padding", "x".repeat(45_000));
        let batch = relay.publish_all((0..60).map(large)).await;
        assert_eq!(keen.ids(60).await, batch);
        all.extend(batch);
    }
    assert_eq!(stalled.ids(all.len()).await, all);
    drop((stalled, keen));
    eventually(async || relay.relay.activity().subscribers == 0).await;
}

#[tokio::test]
async fn one_stream_carries_several_topics_in_order_and_resumes() {
    let relay = TestRelay::start().await;
    let target = "subscribe?topic=..&topic=b%2Fc";
    let mut events = Events::open(relay.get(target)).await;
    let all = relay
        .publish_all(
            ["..", "b/c", "other", ".."].into_iter().zip(0..).map(|(key, n)| comment(key, n)),
        )
        .await;
    assert_eq!(events.ids(3).await, [all[0], all[1], all[3]]);
    let after = |id: RecordId| relay.get(target).header("last-event-id", id.to_string());
    assert_eq!(Events::open(after(all[0])).await.ids(2).await, [all[1], all[3]]);
    assert_eq!(refusal(after(all[2])).await, "400 invalid_cursor");
    assert_eq!(refusal(relay.get("subscribe")).await, "400 invalid_query");
}

#[tokio::test]
async fn a_subscriber_is_told_of_pruning_and_can_resume_from_an_evicted_record() {
    let retention = settings(json!({ "rules": [{ "max_count": 1 }] }));
    let relay = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    let all = relay.publish_all((0..3).map(|n| comment("t", n))).await;
    relay.relay.sweep().await;
    let mut events =
        Events::open(relay.get(&format!("topics/t/subscribe?last_event_id={}", all[0]))).await;
    assert!(events.next().await.unwrap().starts_with("event: agora.pruned"));
    assert_eq!(events.ids(1).await, [all[2]]);
}

#[tokio::test]
async fn a_new_read_rule_ends_the_streams_that_it_forbids() {
    let relay = TestRelay::start().await;
    let mut events = Events::open(relay.get("topics/t/subscribe")).await;
    let acl = settings(json!([{ "topic": "t", "read": "token" }]));
    relay.relay.set_policy(Policy { acl, ..Policy::default() }).await.unwrap();
    relay.publish(comment("t", "secret")).await;
    assert_eq!(events.next().await, None);
}

#[tokio::test]
async fn a_websocket_replays_follows_and_says_goodbye() {
    let relay = TestRelay::start().await;
    let old = relay.publish_all((0..2).map(|n| comment("t", n))).await;
    let url =
        format!("ws://{}/v1/agora/topics/t/subscribe?last_event_id={}", relay.address, old[0]);
    let (mut socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    for id in [old[1], relay.publish(comment("t", "live")).await] {
        let text = socket.next().await.unwrap().unwrap().into_text().unwrap();
        let record = relay.read(&format!("records/{id}")).await;
        let expected = json!({ "event": "agora.record", "id": id, "data": record });
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
    }
    relay.stop().await;
    assert!(matches!(socket.next().await, Some(Ok(Message::Close(Some(_))))));
}

fn after(relay: &TestRelay, event_id: &impl ToString) -> RequestBuilder {
    relay.get("topics/t/subscribe").header("last-event-id", event_id.to_string())
}

#[tokio::test]
async fn a_link_that_is_lost_before_the_first_record_misses_nothing() {
    let relay = TestRelay::start().await;
    relay.publish(comment("t", "old")).await;
    let opening = Events::open(relay.get("topics/t/subscribe")).await.resume_point;
    let missed = relay.publish(comment("t", "missed")).await;
    assert_eq!(Events::open(after(&relay, &opening)).await.ids(1).await, [missed]);
}

#[tokio::test]
async fn a_record_that_is_shown_again_reaches_those_who_had_passed_it() {
    let relay = TestRelay::start().await;
    let ids = relay.publish_all((0..2).map(|n| comment("t", n))).await;
    relay.relay.moderate(ids[0], Action::Hide).await.unwrap();
    let mut live = Events::open(relay.get("topics/t/subscribe")).await;
    relay.relay.moderate(ids[0], Action::Unhide).await.unwrap();
    assert_eq!(live.ids(1).await, [ids[0]]);
    // Whoever names it may have had it at its first position.
    assert_eq!(Events::open(after(&relay, &ids[0])).await.ids(2).await, [ids[1], ids[0]]);
}

#[tokio::test]
async fn after_a_rollback_by_file_copy_a_cursor_goes_on_truly_or_is_refused() {
    let relay = TestRelay::start().await;
    relay.publish(comment("t", "in the copy")).await;
    let early = relay.cursor("topics/t/records").await;
    let stopped = relay.stop().await;
    let file = stopped.folder.path().join("agora.sqlite");
    let copy = fs::read(&file).unwrap();
    let relay = TestRelay::with(Setup { stopped: Some(stopped), ..Setup::default() }).await;
    relay.publish(comment("t", "lost")).await;
    let late = relay.cursor("topics/t/records").await;

    let stopped = Some(relay.stop().await);
    fs::write(&file, copy).unwrap();
    let relay = TestRelay::with(Setup { stopped, ..Setup::default() }).await;
    let new = relay.publish_all((0..3).map(|n| comment("t", n))).await;
    assert_eq!(refusal(after(&relay, &late)).await, "400 invalid_cursor");
    assert_eq!(Events::open(after(&relay, &early)).await.ids(3).await, new);
}

#[tokio::test]
async fn after_a_restore_the_id_of_a_record_that_came_again_skips_nothing() {
    let relay = TestRelay::start().await;
    relay.publish(comment("t", "in the backup")).await;
    let folder = TempDir::new().unwrap();
    agora_store::back_up(relay.folder(), folder.path()).await.unwrap();
    let seen = relay.publish(comment("t", "seen")).await;

    let stopped = Some(Stopped { folder, address: relay.stop().await.address });
    let relay = TestRelay::with(Setup { stopped, ..Setup::default() }).await;
    let again = relay.publish_all(["unseen", "seen"].map(|text| comment("t", text))).await;
    assert_eq!(Events::open(after(&relay, &seen)).await.ids(2).await, again);
}

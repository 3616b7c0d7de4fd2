//! Selections, revisions and withdrawal.

mod model;

use agora_core::plan::Action;
use agora_core::policy::{Policy, Withdrawals};
use agora_core::{
    Caller, Clock, Digest, Draft, Query, RecordId, Rights, Scope, SystemClock, Term, VerifiedRecord,
};
use agora_http::client::StreamEvent;
use serde_json::json;

use self::model::{Dice, Model};
use crate::fixture::{TestRelay, answer, by, comment, ids, key, refusal, settings, topic};

const READER: Caller = Caller { rights: Rights::Anonymous, is_local: true, address: None };

/// In batches of any size, so that rules meet both within a commit and across commits.
async fn load(relay: &TestRelay, mut records: &[VerifiedRecord], dice: &mut Dice) {
    let client = relay.client();
    while !records.is_empty() {
        let batch = records.split_off(..records.len().min(1 + dice.below(20))).unwrap();
        let lines: Vec<_> = batch.iter().map(|one| one.canonical()).collect();
        let refusals = client.submit_all(&lines).await.unwrap().into_iter().filter_map(Result::err);
        refusals.for_each(|refused| assert_eq!(refused.code, "record_gone"));
    }
}

async fn compare(relay: &TestRelay, model: &Model, mut query: Query) {
    let replaced = model.replaced();
    let (expected, mut found) = (model.select(&query, &replaced), Vec::new());
    if query.order == agora_core::Order::default() {
        let count = relay.relay.count(&query, READER).await.unwrap();
        assert_eq!((count.count, count.exact), (expected.len() as u64, true), "{query:?}");
    }
    loop {
        let page = relay.relay.page(&query, READER).await.unwrap();
        for id in page.records.iter().map(|record| record.id) {
            let replies = page.replies.as_ref().unwrap().get(&id).copied().unwrap_or_default();
            assert_eq!(replies, model.replies(id, &replaced), "{query:?}");
            assert_eq!(page.revisions.get(&id), replaced.get(&id), "{query:?}");
            found.push(id);
        }
        let Some(cursor) = page.next_cursor else { break };
        assert_eq!(page.records.len(), query.limit, "a short page of {query:?}");
        query.since = Some(cursor);
    }
    assert_eq!(found, expected, "{query:?}");
}

#[tokio::test]
async fn every_order_of_arrival_gives_the_models_answers() {
    for seed in 0..4_u8 {
        let mut dice = Dice(Digest::of([seed]));
        let mut records = Dice(Digest::of([seed / 2])).records(90);
        dice.shuffle(&mut records);
        let relay = TestRelay::start().await;
        load(&relay, &records, &mut dice).await;
        let mut model = Model::after(&records);
        for round in 0..12 {
            let record = model.held.remove(dice.below(model.held.len()));
            let id = record.id();
            model.hidden.remove(&id);
            if round % 4 == 0 {
                relay.relay.moderate(id, Action::Erase).await.unwrap();
                continue;
            }
            // This moves it to the end.
            for action in [Action::Hide, Action::Unhide] {
                relay.relay.moderate(id, action).await.unwrap();
            }
            model.held.push(record);
            if round % 4 == 1 {
                relay.relay.moderate(id, Action::Hide).await.unwrap();
                model.hidden.insert(id);
            }
        }
        for _ in 0..120 {
            compare(&relay, &model, dice.query(&records)).await;
        }
        relay.stop().await;
    }
}

#[tokio::test]
async fn a_prefix_of_many_topics_is_read_as_one_of_few() {
    let (relay, mut dice) = (TestRelay::start().await, Dice(Digest::of("wide")));
    let mut records = dice.records(40);
    records.extend((0..100).map(|number| by(1, comment(&format!("a/{number}x"), "fog"))));
    dice.shuffle(&mut records);
    load(&relay, &records, &mut dice).await;
    let model = Model::after(&records);
    for prefix in ["", "a/"].repeat(30) {
        let query = dice.query(&records);
        let (scope, limit) = (Scope::Prefix(prefix.into()), query.limit.max(7));
        compare(&relay, &model, Query { scope, limit, ..query }).await;
    }
    relay.stop().await;
}

#[tokio::test]
async fn a_deep_thread_is_whole_in_every_order() {
    let (relay, mut records) = (TestRelay::start().await, vec![by(1, comment("t", "root"))]);
    for depth in 0..40 {
        let parent = json!(records[depth].id());
        records.push(by(1, comment("t", depth).with("record/parent", parent)));
    }
    load(&relay, &records, &mut Dice(Digest::of("deep"))).await;
    let target = format!("records?topic=t&order=newest&limit=1&thread={}", records[1].id());
    assert_eq!(relay.ids(&target).await, [records[40].id()]);
    let count = relay.read(&format!("count?topic=t&thread={}", records[1].id())).await;
    assert_eq!(count, json!({ "count": 40, "exact": true }));
    relay.stop().await;
}

fn files_hold(relay: &TestRelay, needle: &[u8]) -> bool {
    let files =
        ["agora.sqlite", "agora.sqlite-wal"].map(|name| std::fs::read(relay.folder().join(name)));
    files.into_iter().flatten().any(|file| file.windows(needle.len()).any(|part| part == needle))
}

#[tokio::test]
async fn withdrawn_words_leave_the_files_and_their_index() {
    let relay = TestRelay::start().await;
    relay.publish_all((0..50).map(|number| comment("t", format!("kept {number}")))).await;
    let id = relay.publish(comment("t", "xylophone")).await;
    let term = Term::all_in(br#"{"content":["xylophone"]}"#)[0].0;
    // The index keeps only what tells a term from the one before it.
    let term: String =
        term[2..].iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
    assert!(files_hold(&relay, term.as_bytes()));

    relay.publish(Draft::withdrawal(&topic("t"), &[id], None)).await;
    assert!(relay.relay.store().scrub().await.unwrap());
    assert!(!files_hold(&relay, term.as_bytes()) && !files_hold(&relay, b"xylophone"));
    let (status, body) = answer(relay.get(&format!("records/{id}"))).await;
    assert_eq!((status, &body["reason"]), (410, &json!("superseded")));
    assert_eq!(relay.read("count?topic=t&q=kept").await["count"], 50);
    relay.stop().await;
}

#[tokio::test]
async fn an_archive_keeps_what_is_withdrawn() {
    let relay =
        TestRelay::with_policy(Policy { withdrawals: Withdrawals::Ignore, ..Policy::default() })
            .await;
    let id = relay.publish(comment("t", "rain")).await;
    relay.publish(Draft::withdrawal(&topic("t"), &[id], None)).await;
    assert_eq!(relay.ids("records?topic=t&current=true").await, [id]);
    relay.stop().await;
}

#[tokio::test]
async fn a_prefix_leaves_out_what_the_caller_may_not_read() {
    let acl = settings(json!([{ "topic": "t/secret", "read": "token" }]));
    let relay = TestRelay::with_policy(Policy { acl, ..Policy::default() }).await;
    let mut follower = relay.client().follow_selection(Query::new(Scope::Prefix("t/".into())));
    assert!(matches!(follower.next().await.unwrap(), StreamEvent::Connected));
    let stored = relay.publish_all(["t/secret", "t/open"].map(|key| comment(key, "rain"))).await;
    let StreamEvent::Record(record) = follower.next().await.unwrap() else { panic!("no record") };
    assert_eq!(record.id(), stored[1]);
    for more in ["", "&q=rain", "&order=newest", "&latest_per=topic"] {
        assert_eq!(ids(&relay.read(&format!("records?prefix=t/{more}")).await), stored[1..]);
    }
    assert_eq!(relay.read("count?prefix=t/").await["count"], 1);
    relay.stop().await;
}

#[tokio::test]
async fn only_an_author_gathers_their_records_under_a_prefix() {
    let relay = TestRelay::start().await;
    // A key proof is dated by the real clock.
    relay.clock.step(SystemClock.now().duration_since(relay.clock.now()));
    let record = by(1, comment("t", "rain"));
    let id: RecordId = relay.admit(&record).await;
    let mut query = Query::new(Scope::Prefix(String::new()));
    query.filter.authors.push(record.author().clone());
    for route in ["records", "count", "subscribe"] {
        let request = relay.get(&format!("{route}?prefix=&author={}", record.author()));
        assert_eq!(refusal(request).await, "401 unauthorized");
    }
    assert!(relay.client().with_author_key(key(2)).page(&query).await.is_err());
    let page = relay.client().with_author_key(key(1)).page(&query).await.unwrap();
    assert_eq!(page.records.iter().map(|record| record.id()).collect::<Vec<_>>(), [id]);
    relay.stop().await;
}

#[tokio::test]
async fn a_stream_tells_of_changes_whatever_its_filters() {
    let relay = TestRelay::start().await;
    let stored = relay.publish_all(["one", "two"].map(|text| comment("t", text))).await;
    let mut stream = relay.get("subscribe?prefix=&kind=memo&changes=true").send().await.unwrap();
    relay.relay.moderate(stored[0], Action::Hide).await.unwrap();
    relay.publish(Draft::withdrawal(&topic("t"), &stored[1..], None)).await;
    let mut text = String::new();
    while !text.contains("gone") {
        text += str::from_utf8(&stream.chunk().await.unwrap().unwrap()).unwrap();
    }
    for (id, state) in stored.iter().zip(["hidden", "gone"]) {
        let event = format!(
            "event: agora.changed\ndata: {}\n\n",
            json!({ "record/id": id, "state": state })
        );
        assert!(text.contains(&event), "{text}");
    }
    relay.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_matches_are_found_behind_more_records_than_a_page_looks_at() {
    let relay = TestRelay::start().await;
    let roots = relay.publish_all((0..4).map(|n| comment("t", n))).await;
    let reply = |n| comment("t", n).with("record/parent", roots[0].to_string());
    relay.publish_all((0..10_010).map(reply)).await;
    let last = relay.publish(comment("t", "last")).await;
    assert_eq!(relay.read("records?topic=t&parent=none&back=3").await["back_left"], 2);

    let mut query = Query { back: Some(3), limit: 3, ..Query::new(Scope::Topic(topic("t"))) };
    query.filter.parents = vec![None];
    let mut found = Vec::new();
    loop {
        let page = relay.client().page(&query).await.unwrap();
        found.extend(page.records.iter().map(|record| record.id()));
        let Some(next) = page.next_cursor else { break };
        (query.since, query.back) = (Some(next), None);
    }
    assert_eq!(found, [roots[2], roots[3], last]);
}

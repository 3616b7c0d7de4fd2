//! Fingerprints, reconciliation and look-ups.

use agora_core::plan::Action;
use agora_core::policy::Policy;
use agora_core::reconciliation::{Claim, Item, Message, Sum};
use agora_core::{Digest, Flag, Lookup, RecordId, Removal, b64};
use serde_json::json;

use crate::fixture::{OPERATOR, TestRelay, answer, comment, refusal, settings, topic};

fn protecting_staff() -> Policy {
    Policy { acl: settings(json!([{ "topic": "staff", "read": "token" }])), ..Policy::default() }
}

fn ids_of(found: &Lookup) -> Vec<RecordId> {
    found.records.iter().map(|record| record.id).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_set_has_the_flagged_and_not_the_removed_whether_it_is_filed_or_not() {
    let retention = settings(json!({ "rules": [{ "max_count": 2090 }] }));
    let relay = TestRelay::with_policy(Policy { retention, ..Policy::default() }).await;
    let mut ids = relay.publish_all((0..2100).map(|n| comment("t", n))).await.split_off(10);
    relay.relay.sweep().await;
    relay.relay.moderate(ids.remove(500), Action::Erase).await.unwrap();
    relay.relay.moderate(ids[500], Action::Hide).await.unwrap();
    ids.push(relay.publish(comment("t", "last")).await);
    ids.sort();

    let relay = relay.restart().await;
    let sum = ids.iter().fold(Sum::default(), |sum, id| sum + Sum::of(*id));
    let listed = relay.read("topics").await;
    assert_eq!(listed["topics"][0]["fingerprint"], b64::encode(sum.fingerprint()));
    let ask = async |claim| {
        let mut asked = Message::default();
        asked.push(Item::START, Item::END, claim);
        relay.client().reconcile(&topic("t"), &asked).await.unwrap()
    };
    assert_eq!(ask(Claim::Fingerprint(sum.fingerprint())).await, Message::default());
    let (all, bytes) = (ask(Claim::Ids(&[])).await, ids.iter().map(|id| id.0).collect::<Vec<_>>());
    assert_eq!(all.ranges().map(|range| range.claim).collect::<Vec<_>>(), [Claim::Ids(&bytes)]);
}

#[tokio::test]
async fn reconciling_is_bound_as_pages_are_and_a_later_version_is_told_ours() {
    let relay = TestRelay::with_policy(protecting_staff()).await;
    let post =
        |key: &str, body: &[u8]| relay.post(&format!("reconcile?topic={key}")).body(body.to_vec());
    assert_eq!(refusal(post("staff", b"a")).await, "401 unauthorized");
    assert_eq!(refusal(post("t", b"a\0")).await, "400 invalid_query");
    assert_eq!(post("t", b"b\0").send().await.unwrap().text().await.unwrap(), "a");
}

#[tokio::test]
async fn a_lookup_tells_what_became_of_each_id_that_the_caller_may_read() {
    let relay = TestRelay::with_policy(protecting_staff()).await;
    let drafts = ["t", "t", "t", "staff", "staff"].iter().zip(0..).map(|(key, n)| comment(key, n));
    let [shown, hidden, erased, secret, erased_secret] = relay.publish_all(drafts).await[..] else {
        unreachable!()
    };
    relay.relay.moderate(hidden, Action::Hide).await.unwrap();
    for id in [erased, erased_secret] {
        relay.relay.moderate(id, Action::Erase).await.unwrap();
    }
    let mut unknown = vec![secret, erased_secret, Digest::of("never sent")];
    unknown.sort();
    let ids = [&unknown[..], &[erased, hidden, shown, shown]].concat();

    let found = relay.client().lookup(&ids).await.unwrap();
    assert_eq!((ids_of(&found), &found.unknown), (vec![shown, hidden], &unknown));
    assert_eq!(found.flags, [(hidden, vec![Flag::Hidden])].into());
    assert_eq!(found.gone, [(erased, Removal::RemovedByPolicy)].into());
    assert!(found.protected.is_empty());

    let brief = relay.client().lookup_briefly(&ids).await.unwrap();
    assert_eq!((brief.positions, brief.head), ([(shown, 1), (hidden, 2)].into(), Some(5)));
    assert_eq!((brief.records.len(), brief.flags), (0, found.flags));

    let asking = relay.post("lookup").json(&json!({ "ids": [secret] })).bearer_auth(OPERATOR);
    let found = answer(asking).await.1;
    assert_eq!(
        (crate::fixture::ids(&found), &found["protected"]),
        (vec![secret], &json!(["staff"]))
    );
}

#[tokio::test]
async fn a_lookup_is_bounded_in_ids_and_in_bytes() {
    let relay = TestRelay::start().await;
    let drafts = (0..60).map(|n| comment("t", n).with("x/padding", " ".repeat(40_000)));
    let ids = relay.publish_all(drafts).await;
    let found = relay.client().lookup(&ids).await.unwrap();
    let bytes: usize = found.records.iter().map(|record| record.text.len()).sum();
    assert!((2_000_000..=2 << 20).contains(&bytes), "{bytes}");
    assert_eq!([ids_of(&found), found.deferred].concat(), ids);

    for (body, told) in [
        (json!({ "ids": vec![ids[0]; 501] }).to_string(), "400 invalid_query"),
        (json!({ "ids": ["sha256:short"] }).to_string(), "400 invalid_query"),
        ("{".to_owned(), "400 malformed_json"),
        (" ".repeat(100_000), "413 payload_too_large"),
    ] {
        assert_eq!(refusal(relay.post("lookup").body(body)).await, told);
    }
}

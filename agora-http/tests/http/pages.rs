//! Pages, cursors, and who may read what.

use agora_core::policy::Policy;
use agora_core::{Author, Clock, KeyProof, ProvenRequest, RecordId};
use serde_json::json;

use crate::fixture::{
    OPERATOR, TestRelay, about, answer, by, comment, ids, key, refusal, settings,
};

/// The ids on each page, from the first to the last.
async fn pages(relay: &TestRelay, target: &str) -> Vec<Vec<RecordId>> {
    let mut page = relay.read(target).await;
    let mut all = vec![ids(&page)];
    while let Some(cursor) = page["next_cursor"].as_str() {
        page = relay.read(&format!("{target}&since={cursor}")).await;
        all.push(ids(&page));
    }
    all
}

fn staff_only() -> Policy {
    Policy { acl: settings(json!([{ "topic": "staff/*", "read": "token" }])), ..Policy::default() }
}

#[tokio::test]
async fn pages_follow_admission_and_cursors_survive_a_restart() {
    let relay = TestRelay::start().await;
    let all = relay.publish_all((0..300).map(|n| comment(["t", "u"][n % 2], n))).await;
    let own: Vec<_> = all.into_iter().step_by(2).collect();
    for limit in [75, 149, 150, 500] {
        let found = pages(&relay, &format!("topics/t/records?limit={limit}")).await;
        assert_eq!(found, own.chunks(limit).collect::<Vec<_>>());
    }
    let end = relay.cursor("topics/t/records?limit=500").await;
    let relay = relay.restart().await;
    let later = relay.publish(comment("t", "later")).await;
    assert_eq!(relay.ids(&format!("topics/t/records?since={end}")).await, [later]);
    assert_eq!(
        refusal(relay.get(&format!("topics/u/records?since={end}"))).await,
        "400 invalid_cursor"
    );
}

#[tokio::test]
async fn a_page_of_large_records_ends_early_and_loses_none() {
    let relay = TestRelay::start().await;
    let large = |n| comment("t", n).with("padding", "x".repeat(45_000));
    let all = relay.publish_all((0..60).map(large)).await;
    let found = pages(&relay, "topics/t/records?limit=100").await;
    assert_eq!((found.len(), found.concat()), (2, all));
}

#[tokio::test]
async fn every_combination_of_filters_applies_before_the_limit() {
    let (relay, mut all) = (TestRelay::start().await, Vec::new());
    for n in 0..32_u8 {
        let [topic, kind, subject] = [0, 1, 2].map(|bit| ["a", "b"][usize::from(n >> bit & 1)]);
        let draft =
            comment(topic, n).with("record/kind", kind).with("record/about", about(subject));
        all.push(relay.admit(&by(1 + (n >> 3 & 1), draft)).await);
    }
    let author = format!("&author={}", Author::participant(key(2).public()));
    let filters = [(2, "&kind=b"), (4, "&about_kind=thing&about_id=b"), (8, &author)];
    let having =
        |mask: usize| -> Vec<_> { (0..32).filter(|n| n & mask == mask).map(|n| all[n]).collect() };
    for mask in (1..16).step_by(2) {
        let query: String =
            filters.iter().filter(|(bit, _)| mask & bit > 0).map(|one| one.1).collect();
        let found = pages(&relay, &format!("records?topic=b&limit=2{query}")).await;
        assert_eq!(found, having(mask).chunks(2).collect::<Vec<_>>(), "{query}");
    }
    assert_eq!(relay.ids("about/thing/b/records").await, having(4));
    assert_eq!(relay.ids("records?about_kind=thing&about_id=b&kind=b").await, having(6));
}

#[tokio::test]
async fn back_reads_a_topic_from_its_end() {
    let relay = TestRelay::start().await;
    let all = relay.publish_all((0..5).map(|n| comment("t", n))).await;
    let newest = relay.read("topics/t/records?back=3").await;
    assert_eq!(ids(&newest), all[2..]);
    let since = newest["start_cursor"].as_str().unwrap();
    let oldest = relay.read(&format!("topics/t/records?back=2&limit=2&since={since}")).await;
    assert_eq!((ids(&oldest), oldest.get("start_cursor")), (all[..2].to_vec(), None));
}

#[tokio::test]
async fn a_bad_query_is_refused_by_name() {
    let relay = TestRelay::start().await;
    for (query, named) in [
        ("limit=0", "limit"),
        ("limit=501", "limit"),
        ("limit=ten", "limit"),
        ("limt=1", "limt"),
        ("kind=Upper", "kind"),
        ("about_id=x", "about_kind"),
        ("author=bob", "author"),
        ("back=501", "back"),
    ] {
        let (status, body) = answer(relay.get(&format!("topics/t/records?{query}"))).await;
        assert!(status == 400 && body["message"].as_str().unwrap().contains(named), "{body}");
    }
}

#[tokio::test]
async fn read_rules_cover_every_way_to_a_record() {
    let relay = TestRelay::with_policy(staff_only()).await;
    let topics = ["staff/a", "open", "local/notes", "staff/b"];
    let all = relay
        .publish_all(topics.map(|key| comment(key, "hi").with("record/about", about("x"))))
        .await;
    let proxied = |target: &str| relay.get(target).header("x-forwarded-for", "192.0.2.1");

    for leaf in ["records", "subscribe", "retention"] {
        assert_eq!(refusal(proxied(&format!("topics/staff/a/{leaf}"))).await, "401 unauthorized");
        let local =
            refusal(proxied(&format!("topics/local/notes/{leaf}")).bearer_auth(OPERATOR)).await;
        assert_eq!(local, "403 topic-namespace/local-not-federated");
    }
    assert_eq!(refusal(proxied("subscribe?topic=open&topic=staff/a")).await, "401 unauthorized");
    for target in [all[0].to_string(), format!("{}/publication", all[0]), all[2].to_string()] {
        assert_eq!(refusal(proxied(&format!("records/{target}"))).await, "404 record_unknown");
    }
    let (_, page) = answer(proxied("about/thing/x/records?limit=1")).await;
    assert_eq!((ids(&page), page.get("next_cursor")), (vec![all[1]], None));
    assert_eq!(page["query_attestation"]["result/record-ids"], json!([all[1]]));
    let (_, list) = answer(proxied("topics")).await;
    assert_eq!(list["topics"].as_array().unwrap().len(), 1, "{list}");
    assert_eq!(ids(&answer(relay.get("about/thing/x/records").bearer_auth(OPERATOR)).await.1), all);
}

#[tokio::test]
async fn the_list_of_topics_is_paged() {
    let relay = TestRelay::with_policy(staff_only()).await;
    relay.publish_all(["z", "a", "staff/x", "b"].map(|key| comment(key, "hi"))).await;
    let first = relay.read("topics?limit=2").await;
    let second =
        relay.read(&format!("topics?since={}", first["next_cursor"].as_str().unwrap())).await;
    let keys = [&first, &second]
        .map(|list| list["topics"].as_array().unwrap().iter().map(|row| &row["topic/key"]));
    assert_eq!(json!(keys.map(Vec::from_iter)), json!([["a", "b"], ["z"]]));
    assert_eq!(refusal(relay.get("topics?since=b")).await, "400 invalid_cursor");
}

#[tokio::test]
async fn an_authors_listing_needs_a_fresh_proof_of_their_key() {
    let relay = TestRelay::with_policy(staff_only()).await;
    let own = relay.publish_all(["a", "staff/x", "b"].map(|key| comment(key, "mine"))).await;
    relay.admit(&by(2, comment("a", "not mine"))).await;
    let author = Author::participant(key(1).public());
    let (target, resource) = (format!("authors/{author}/records"), &author.listing_resource());
    let proof = |signer, audience| {
        let request =
            ProvenRequest { relay: key(audience).public(), method: "GET", resource, body: b"" };
        KeyProof::new(&key(signer), request, relay.clock.now()).to_string()
    };
    let list = |proof: &str| relay.get(&target).header("agora-key-proof", proof);

    let (used, stale) = (proof(1, 0), proof(1, 0));
    assert_eq!(ids(&answer(list(&used)).await.1), [own[0], own[2]]);
    for refused in [&used, &proof(2, 0), &proof(1, 9), "nonsense"] {
        assert_eq!(refusal(list(refused)).await, "401 unauthorized");
    }
    relay.clock.step(jiff::SignedDuration::from_secs(61));
    assert_eq!(refusal(list(&stale)).await, "401 unauthorized");
    assert_eq!(refusal(relay.get(&target)).await, "401 unauthorized");
    assert_eq!(ids(&answer(relay.get(&target).bearer_auth(OPERATOR)).await.1), own);
}

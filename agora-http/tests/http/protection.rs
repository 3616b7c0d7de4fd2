//! That a protected topic stays so, and stays here.

use agora_core::policy::Policy;
use agora_http::client::Client;
use agora_http::tls;
use agora_peer::Mirror;
use serde_json::{Value, json};

use crate::fixture::{
    OPERATOR, Setup, TestRelay, about, answer, by, client_of, comment, eventually, refusal,
    settings,
};

const PAGE: &str = "topics/t/records";

fn reading(read: &str) -> Policy {
    Policy { acl: settings(json!([{ "topic": "t", "read": read }])), ..Policy::default() }
}

async fn as_operator(relay: &TestRelay, target: &str) -> Value {
    answer(relay.get(target).bearer_auth(OPERATOR)).await.1
}

#[tokio::test]
async fn only_a_rule_that_says_public_opens_what_a_rule_has_protected() {
    let relay = TestRelay::start().await;
    let id = relay.publish(comment("t", "before the rule").with("record/about", about("x"))).await;
    relay.relay.set_policy(reading("token")).await.unwrap();
    let relay = relay.restart().await;
    assert_eq!(refusal(relay.get(PAGE)).await, "401 unauthorized");
    assert_eq!(refusal(relay.get(&format!("records/{id}"))).await, "404 record_unknown");
    assert_eq!(relay.ids("about/thing/x/records").await, []);
    assert_eq!(relay.read("topics").await["topics"], json!([]));
    assert_eq!(as_operator(&relay, "topics").await["topics"][0]["protected"], true);
    assert_eq!(as_operator(&relay, PAGE).await["protected"], true);

    let silent = Policy { acl: settings(json!([{ "topic": "*" }])), ..Policy::default() };
    relay.relay.set_policy(silent).await.unwrap();
    assert_eq!(refusal(relay.get(PAGE)).await, "401 unauthorized");
    relay.relay.set_policy(reading("public")).await.unwrap();
    assert_eq!(relay.ids(PAGE).await, [id]);
}

#[tokio::test]
async fn a_mirror_protects_what_its_upstream_comes_to_protect() {
    let upstream = TestRelay::start().await;
    let url = format!("http://{}", upstream.address).parse().unwrap();
    let client = Client::new(url, tls::trusting(None).unwrap(), Some(OPERATOR)).unwrap();
    let (mirror, policy) =
        (Some(Mirror::new(client, settings(json!(["t"])), 0)), reading("public"));
    let mirror = TestRelay::with(Setup { policy, mirror, ..Setup::default() }).await;
    let open = upstream.publish(comment("t", "open")).await;
    eventually(async || mirror.ids(PAGE).await == [open]).await;

    upstream.relay.set_policy(reading("token")).await.unwrap();
    let secret = upstream.publish(comment("t", "secret")).await;
    eventually(async || as_operator(&mirror, PAGE).await.to_string().contains(&secret.to_string()))
        .await;
    assert_eq!(refusal(mirror.get(PAGE)).await, "401 unauthorized");
    assert_eq!(refusal(mirror.restart().await.get(PAGE)).await, "401 unauthorized");
}

#[tokio::test]
async fn what_waits_is_kept_back_once_it_is_protected_or_hidden() {
    let stopped = TestRelay::start().await.stop().await;
    let mirror = Some(Mirror::new(client_of(stopped.address), Vec::new(), 0));
    let relay = TestRelay::with(Setup { mirror, ..Setup::default() }).await;
    let [protected, hidden, plain] = relay
        .publish_all(["t", "u", "u"].iter().zip(0..).map(|(key, n)| comment(key, n)))
        .await[..]
    else {
        unreachable!()
    };
    let operate =
        |action| relay.post(&format!("operator/records/{hidden}/{action}")).bearer_auth(OPERATOR);
    let state =
        async |id| as_operator(&relay, &format!("records/{id}/publication")).await["state"].take();
    relay.relay.set_policy(reading("token")).await.unwrap();
    assert_eq!(answer(operate("hide")).await.0, 204);
    assert_eq!([state(protected).await, state(hidden).await], ["not-requested"; 2]);

    let upstream = TestRelay::with(Setup { stopped: Some(stopped), ..Setup::default() }).await;
    // Its rest is by the clock, which moves only when told to.
    let arrives = async |id| {
        relay.clock.step(jiff::SignedDuration::from_secs(10));
        state(id).await == "forwarded"
    };
    eventually(async || arrives(plain).await).await;
    assert_eq!(upstream.relay.activity().stored, 1);
    assert_eq!(answer(operate("unhide")).await.0, 204);
    eventually(async || arrives(hidden).await).await;

    let share_protected_topics = settings(json!(["t"]));
    relay.relay.set_policy(Policy { share_protected_topics, ..reading("token") }).await.unwrap();
    let shared = relay.publish(comment("t", "shared")).await;
    eventually(async || arrives(shared).await).await;
    assert_eq!(upstream.ids(PAGE).await, [shared]);
}

#[tokio::test]
async fn a_record_with_an_exports_mark_is_refused_until_its_topic_is_protected() {
    let relay = TestRelay::start().await;
    let submit = || relay.post(PAGE).body(by(1, comment("t", "secret")).to_protected_line());
    assert_eq!(refusal(submit()).await, "403 topic_acl_denied");
    assert_eq!(answer(relay.post("operator/protect?topic=t").bearer_auth(OPERATOR)).await.0, 204);
    assert_eq!(answer(submit()).await.0, 201);
}

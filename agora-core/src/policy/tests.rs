//! The gate, by tables.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Contracts, Policy};
use crate::admission::Gate;
use crate::documented::{changed, key};
use crate::{
    Author, Caller, Code, Council, Delegation, Draft, Identity, NymCertificate, Origin, Refusal,
    Rights, Topic,
};

fn hour(hours: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours)
}

fn topic(key: &str) -> Topic {
    key.parse().unwrap()
}

fn submitted(rights: Rights) -> Origin {
    Origin::Submitted { topic: None, caller: Caller { rights, is_local: true, address: None } }
}

fn replica(key: &str) -> Origin {
    Origin::Replica { topic: topic(key), hops: None, via: "test" }
}

/// What the gate says at hour 2 to `draft`, signed by the key 1 at hour 0.
fn judge(policy: &Policy, draft: Draft, origin: &Origin) -> Result<(), Refusal> {
    let identity = Identity { relay_id: "test".into(), key: key(0), keeps_local_topics: true };
    let record = draft.sign(&key(1), hour(0)).unwrap();
    Gate { identity: &identity, policy, now: hour(2) }.admit(&record, origin, Vec::new()).map(drop)
}

fn code(policy: &Policy, draft: Draft, origin: &Origin) -> Option<Code> {
    judge(policy, draft, origin).err().map(|refusal| refusal.code())
}

#[test]
fn namespaces_and_acl_rules_bind_every_source_alike() {
    let [me, other] = [1, 2].map(|seed| Author::participant(key(seed).public()));
    let acl = json!([
        { "topic": "coop/lobby" },
        { "topic": "coop/*", "authors": [other] },
        { "topic": "coop/never-reached" },
        { "topic": "kinds", "kinds": ["note"] },
        { "topic": "schemas", "kinds": ["comment"], "schemas": ["note.v1"] },
        { "topic": "node:a/named", "authors": [me] },
        { "topic": "node:a/*" },
    ]);
    let policy = Policy { acl: serde_json::from_value(acl).unwrap(), ..Policy::default() };
    for (key, expected) in [
        ("coop", None),
        ("coop/lobby", None),
        ("coop/lobby/back", Some(Code::TopicAclDenied)),
        ("coop/never-reached", Some(Code::TopicAclDenied)),
        ("kinds", Some(Code::TopicAclDenied)),
        ("schemas", Some(Code::TopicAclDenied)),
        ("private/diary", Some(Code::PrivateNamespace)),
        ("privateer/log", None),
        (&format!("{me}/blog"), None),
        (&format!("{other}/blog"), Some(Code::OwnerMismatch)),
        ("node:a/named", None),
        ("node:a/unnamed", Some(Code::OwnerMismatch)),
        ("node:b/no-rule", Some(Code::OwnerMismatch)),
    ] {
        for origin in [submitted(Rights::Anonymous), submitted(Rights::Operator), replica(key)] {
            assert_eq!(
                code(&policy, Draft::comment(&topic(key), "hi"), &origin),
                expected,
                "{key}"
            );
        }
    }
    let lax = Policy { enforce_namespaces: false, ..Policy::default() };
    let judged = ["node:a/b", "private/b"]
        .map(|key| code(&lax, Draft::comment(&topic(key), "hi"), &replica(key)));
    assert_eq!(judged, [None, Some(Code::PrivateNamespace)]);
}

#[test]
fn what_depends_on_the_source() {
    let mut policy = Policy::default();
    (policy.nym.kinds, policy.nym.trusted_councils) =
        (vec!["comment".into()], vec![Council(key(3).public())]);
    let comment = |key| Draft::comment(&topic(key), "hi");
    let delegation = Delegation::issue(&key(2), key(1).public(), None, hour(1));
    let certificate =
        NymCertificate::issue(&key(3), key(1).public(), &[], hour(0), hour(1)).unwrap();
    for (draft, key, expected) in [
        (
            comment("t").delegated(Some(delegation)),
            "t",
            [Some(Code::DelegationInvalid), None, None],
        ),
        (comment("t").by_nym(&certificate), "t", [Some(Code::NymProofInvalid), None, None]),
        (comment("local/t"), "local/t", [None, None, Some(Code::LocalNamespace)]),
        (comment("t"), "other", [None, None, Some(Code::TopicMismatch)]),
    ] {
        let origins = [submitted(Rights::Client), submitted(Rights::Operator), replica(key)];
        assert_eq!(origins.map(|origin| code(&policy, draft.clone(), &origin)), expected);
    }
}

#[test]
fn a_nym_needs_a_trusted_council_and_an_allowed_kind() {
    let certificate =
        NymCertificate::issue(&key(3), key(1).public(), &[], hour(0), hour(9)).unwrap();
    for (council, kind, named) in [(4, "comment", "issuer/id"), (3, "whisper", "record/kind")] {
        let mut policy = Policy::default();
        (policy.nym.kinds, policy.nym.trusted_councils) =
            (vec![kind.into()], vec![Council(key(council).public())]);
        let draft = Draft::comment(&topic("t"), "hi").by_nym(&certificate);
        assert!(judge(&policy, draft, &replica("t")).unwrap_err().message().contains(named));
    }
}

#[test]
fn a_nym_can_withdraw_whatever_kinds_it_may_write() {
    let certificate =
        NymCertificate::issue(&key(3), key(1).public(), &[], hour(0), hour(9)).unwrap();
    let mut policy = Policy::default();
    policy.nym.trusted_councils = vec![Council(key(3).public())];
    let draft =
        Draft::withdrawal(&topic("t"), &[crate::Digest::of("a")], None).by_nym(&certificate);
    assert!(judge(&policy, draft, &replica("t")).is_ok());
}

fn sample(schema: &str) -> Value {
    let routing = json!({ "routing/profile": "direct", "routing/failure-mode": "soft-fail", "forwarding/max-hops": 0 });
    let mut content = match schema {
        "plain-comment.v1" => json!({ "body": "hi" }),
        "resource-opinion.v1" => {
            json!({ "opinion/rating": 4.0, "opinion/see-also": [["url", "x"]] })
        }
        "public-gossip.v1" => json!({
            "gossip/text": "hi", "epistemic/class": "rumor", "topic/class": "a.b", "confidence": 0.5,
            "disclosure/scope": "public",
        }),
        "comment-thread-policy.v1" => json!({
            "policy/min-attestation": "unknown", "policy/inheritance": "descendants",
            "policy/may-tighten": true, "policy/may-loosen": false,
        }),
        "whisper-signal.v1" => json!({
            "signal/polarity": "idea", "epistemic/class": "rumor", "signal/text": "hi", "topic/class": "a",
            "context/facets": ["a"], "confidence": 1, "disclosure/scope": "cross-federation", "signal/grade": "low",
        }),
        _ => json!({
            "trace/kind": "artifact-held", "trace/occurred-at": "2026-01-01T00:00:00Z",
            "artifact": { "digest": crate::Digest::of(""), "size/bytes": 0 },
            "disclosure/mode": "digest-only", "disclosure/scope": "public",
        }),
    };
    content["schema"] = schema.into();
    content.as_object_mut().unwrap().extend(routing.as_object().unwrap().clone());
    content
}

fn judge_content(policy: &Policy, schema: &str, content: Value) -> Result<(), Refusal> {
    judge(policy, Draft::new(&topic("t"), "sample", schema, content), &replica("t"))
}

#[test]
fn a_violation_of_a_built_in_schema_is_named() {
    let policy = Policy::default();
    for (schema, member, value) in [
        ("plain-comment.v1", "body", json!("")),
        ("plain-comment.v1", "body/format", json!("text/html")),
        ("resource-opinion.v1", "opinion/rating", json!(4.5)),
        ("resource-opinion.v1", "opinion/rating", Value::Null),
        ("resource-opinion.v1", "opinion/see-also", json!([["url"]])),
        ("public-gossip.v1", "confidence", json!(1.5)),
        ("public-gossip.v1", "topic/class", json!(".a")),
        ("comment-thread-policy.v1", "policy/may-loosen", json!(true)),
        ("whisper-signal.v1", "routing/failure-mode", json!("hard-fail")),
        ("whisper-signal.v1", "forwarding/max-hops", json!(1)),
        ("whisper-signal.v1", "signal/text-native", json!("cześć")),
        ("whisper-trace.v1", "unexpected", json!(true)),
        ("whisper-trace.v1", "routing/profile", json!("pigeon")),
        ("whisper-trace.v1", "artifact.bytes/base64", json!("AA==")),
        ("whisper-trace.v1", "extensions", json!({ "nested": [] })),
    ] {
        judge_content(&policy, schema, sample(schema)).unwrap();
        let refusal =
            judge_content(&policy, schema, changed(sample(schema), member, value)).unwrap_err();
        assert_eq!(refusal.code(), Code::ContentSchemaViolation);
        assert!(refusal.message().contains(member), "{member}: {refusal}");
    }
    let private =
        judge_content(&policy, "unknown.v1", json!({ "disclosure/scope": "private-correlation" }));
    assert_eq!(private.unwrap_err().code(), Code::DisclosureDenied);
}

#[test]
fn an_operators_schemas_may_refer_to_each_other_and_to_nothing_else() {
    let compile = |name: &str, reference: &str| {
        let reading = json!({ "properties": { "celsius": { "$ref": reference } } });
        Contracts::compile(vec![
            (name.into(), reading),
            ("degrees.v1.json".into(), json!({ "minimum": -273 })),
        ])
    };
    let contracts = compile("heat.v1.schema.json", "degrees.v1.json").unwrap();
    let policy = Policy { contracts, ..Policy::default() };
    judge_content(&policy, "heat.v1", json!({ "celsius": 21.5 })).unwrap();
    let refusal = judge_content(&policy, "heat.v1", json!({ "celsius": -300 })).unwrap_err();
    assert!(refusal.message().contains("content/celsius"), "{refusal}");

    let existing_file =
        concat!("file://", env!("CARGO_MANIFEST_DIR"), "/../docs/test-vectors.json");
    for (name, reference, told) in [
        ("heat.v1.json", "https://schemas.invalid/degrees.json", "only files in its folder"),
        ("heat.v1.json", existing_file, "only files in its folder"),
        ("Heat.json", "degrees.v1.json", "name it for its content/schema"),
        ("plain-comment.v1.json", "degrees.v1.json", "already"),
    ] {
        let error = compile(name, reference).unwrap_err().to_string();
        assert!(error.contains(told), "{error}");
    }
}

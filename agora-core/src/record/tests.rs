use serde_json::{Value, json};

use crate::documented::{changed, key};
use crate::vault::Passport;
use crate::{
    Code, Delegation, Draft, NymCertificate, Record, Refusal, SecretKey, VerifiedRecord, json,
};

fn vectors(kind: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("../../../docs/test-vectors.json")).unwrap();
    all[kind].as_array().unwrap().clone()
}

fn text<'a>(vector: &'a Value, member: &str) -> &'a str {
    vector[member].as_str().unwrap()
}

fn valid(index: usize) -> Value {
    json::parse(text(&vectors("valid")[index], "record").as_bytes()).unwrap()
}

fn verify(record: &Value) -> Result<VerifiedRecord, Refusal> {
    VerifiedRecord::parse(record.to_string().as_bytes())
}

#[track_caller]
fn assert_refused(result: Result<VerifiedRecord, Refusal>, code: Code, named: &str) {
    let refusal = result.unwrap_err();
    assert!(refusal.code() == code && refusal.message().contains(named), "{named}: {refusal}");
}

#[test]
fn the_published_vectors_hold() {
    for vector in &vectors("valid") {
        let seed = hex::decode(text(vector, "signer_seed_hex")).unwrap()[0];
        let record = VerifiedRecord::parse(text(vector, "record").as_bytes()).unwrap();
        let members = record.members().as_object().unwrap();
        assert_eq!(json::canonical_without(members, &["record/id", "signature"]), vector["hashed"]);
        assert_eq!(
            json!([record.id(), record.signing_text()]),
            json!([vector["id"], vector["signed"]])
        );
        assert_eq!(record.canonical(), vector["canonical"]);
        assert_eq!(format!("{seed:02x}").repeat(32), vector["signer_seed_hex"]);
        let draft = Draft::from_value(record.members().clone()).unwrap();
        let again =
            draft.delegated(record.delegation().cloned()).sign(&key(seed), record.authored_at());
        assert_eq!(again.unwrap().canonical(), vector["canonical"]);
    }
    for vector in vectors("refused") {
        let refusal = VerifiedRecord::parse(text(&vector, "record").as_bytes()).unwrap_err();
        assert_eq!(refusal.code().as_str(), vector["error"], "{}", vector["name"]);
    }
    for vector in vectors("special") {
        let bytes =
            match (vector["record_hex"].as_str(), serde_json::from_value(vector["pad"].clone())) {
                (Some(digits), _) => hex::decode(digits).unwrap(),
                (_, Ok::<(String, String, usize), _>((marker, unit, count))) => {
                    text(&vector, "record").replace(&marker, &unit.repeat(count)).into()
                }
                _ => text(&vector, "record").into(),
            };
        let (member, found) = match VerifiedRecord::parse(&bytes) {
            Ok(record) => ("id", json!(record.id())),
            Err(refusal) => ("error", json!(refusal.code().as_str())),
        };
        assert_eq!(found, vector[member], "{}", vector["name"]);
    }
}

#[test]
fn a_bad_member_of_the_envelope_is_named() {
    let about = json!({ "resource/kind": "url", "resource/id": "x" });
    for (member, value) in [
        ("schema", json!("agora-record.v2")),
        ("record/id", Value::Null),
        ("record/kind", json!("Comment")),
        ("topic/key", Value::Null),
        ("topic/key", json!("a\u{9b}b")),
        ("topic/key", json!("ż".repeat(257))),
        ("author/participant-id", json!("alice@example.org")),
        ("authored/at", json!("2024-04-11")),
        ("content/schema", json!("plain-comment")),
        ("content", json!([])),
        ("record/about", json!([about, about])),
        ("record/about", json!([{ "resource/kind": "url", "resource/id": " x" }])),
        ("record/parent", json!("the one before")),
        ("record/tags", json!([""])),
        ("record/lang", json!("en_GB")),
        ("signature", Value::Null),
        ("signature.alg", json!("none")),
        ("signature.key/public", json!("z6Mk")),
    ] {
        assert_refused(verify(&changed(valid(0), member, value)), Code::InvalidEnvelope, member);
    }
}

#[test]
fn only_the_authors_signature_passes() {
    let (record, stranger) = (verify(&valid(0)).unwrap(), key(9));
    let forged = changed(valid(0), "signature.value", json!(stranger.sign(record.signing_text())));
    assert_refused(verify(&forged), Code::SignatureInvalid, "signature.value");
    let admitted = changed(forged, "signature.key/public", json!(stranger.public()));
    assert_refused(verify(&admitted), Code::AuthorSignatureBindingFailed, "key/public");
    let padded = format!("{}==", text(&valid(0)["signature"], "value"));
    assert_refused(
        verify(&changed(valid(0), "signature.value", json!(padded))),
        Code::SignatureInvalid,
        "unpadded",
    );
    assert!(verify(&changed(valid(0), "signature.key/public", Value::Null)).is_ok());
}

#[test]
fn what_nothing_signs_is_dropped() {
    for path in ["signature.note", "signature.key/delegation.note", "relay/hops"] {
        let smuggled = verify(&changed(valid(2), path, json!("smuggled"))).unwrap();
        assert_eq!(smuggled.canonical(), json::canonical(&valid(2)));
    }
}

#[test]
fn the_largest_record_takes_48_kib() {
    let padded = |bytes| {
        let draft = Draft::from_value(valid(0)).unwrap().with("padding", "x".repeat(bytes));
        draft.sign(&key(1), jiff::Timestamp::UNIX_EPOCH)
    };
    let room = 48 * 1024 - padded(0).unwrap().canonical().len();
    assert!(padded(room).is_ok());
    assert_refused(padded(room + 1), Code::RecordTooLarge, "49153 bytes");
}

#[test]
fn a_key_that_was_left_out_is_added_where_there_is_room() {
    let keyless = |record| verify(&changed(record, "signature.key/public", Value::Null)).unwrap();
    let named = keyless(valid(0)).with_signer_named();
    assert_eq!(named.canonical(), json::canonical(&valid(0)));
    assert_eq!(named.signing_text(), vectors("valid")[0]["signed"]);
    assert!(!keyless(valid(0)).to_line().contains("key/public"), "a stored body reads as it is");

    for (size, is_named) in [(48 * 1024, true), (48 * 1024 + 1, false)] {
        let mut record = changed(valid(0), "padding", json!(""));
        record["padding"] = json!("x".repeat(size - json::canonical(&record).len()));
        let text = |record: &Value, left_out| {
            json::canonical_without(record.as_object().unwrap(), left_out)
        };
        record["record/id"] = json!(crate::Digest::of(text(&record, &["record/id", "signature"])));
        record["signature"]["value"] = json!(key(1).sign(text(&record, &["signature"])));
        let served = keyless(record).with_signer_named().to_line();
        assert_eq!(served.contains("key/public"), is_named);
        assert!(VerifiedRecord::parse(served.as_bytes()).is_ok());
    }
}

#[test]
fn the_mark_of_a_protected_topic_changes_no_record() {
    for record in [0, 1, 2, 3].map(|index| verify(&valid(index)).unwrap()) {
        let marked = record.to_protected_line();
        assert_eq!(VerifiedRecord::parse(marked.as_bytes()).unwrap().to_line(), record.to_line());
        let respelt = format!("{:#}", json::parse(marked.as_bytes()).unwrap()).replace('/', "\\/");
        for text in [marked, respelt] {
            assert_eq!(Record::protected_topic(text.as_bytes()).as_ref(), Some(record.topic()));
        }
        assert_eq!(Record::protected_topic(record.to_line().as_bytes()), None);
    }
}

#[test]
fn an_outsize_proof_is_refused_before_it_is_parsed() {
    let text = "[".repeat(1 << 20).into_bytes();
    for refusal in [
        Delegation::parse(&text).unwrap_err(),
        NymCertificate::parse(&text).unwrap_err(),
        Passport::parse(&text).unwrap_err(),
    ] {
        assert!(refusal.message().contains("too large"), "{refusal}");
    }
}

#[test]
fn a_delegation_must_fit_its_record_and_be_the_principals() {
    const TERMS: &str = "signature.key/delegation";
    let signed_by = |principal: &SecretKey, member: &str, value| {
        let record = changed(valid(2), &format!("{TERMS}.{member}"), value);
        let terms = record["signature"]["key/delegation"].as_object().unwrap();
        let signature = principal.sign(json::canonical_without(terms, &["principal_signature"]));
        verify(&changed(record, &format!("{TERMS}.principal_signature"), json!(signature)))
    };
    assert!(signed_by(&key(1), "grants", json!({ "signing/agora-record": ["*"] })).is_ok());
    for (member, value) in [
        ("grants", json!({ "signing/agora-record": ["topic:weather", "weather/oslo"] })),
        ("grants", json!({ "signing/other": ["*"] })),
        ("expires_at", json!("2026-01-01T00:00:00Z")),
        ("proxy_key", json!(key(9).public().did())),
        ("principal_key", json!(key(9).public().did())),
        ("delegation_id", json!("key")),
    ] {
        assert_refused(signed_by(&key(1), member, value), Code::DelegationInvalid, member);
    }
    let self_made = signed_by(&key(2), "delegation_id", json!("delegation:key:other"));
    assert_refused(self_made, Code::DelegationInvalid, "principal_signature");
}

#[test]
fn a_certificate_must_fit_its_record_and_be_the_councils() {
    const CERTIFICATE: &str = "author/nym-proof.nym/certificate";
    let resigned = |record| Draft::from_value(record)?.sign(&key(4), jiff::Timestamp::UNIX_EPOCH);
    let certified_by = |council: u8, member: &str, value| {
        let record = changed(valid(3), &format!("{CERTIFICATE}.{member}"), value);
        let terms = record["author/nym-proof"]["nym/certificate"].as_object().unwrap();
        let signature = key(council).sign(json::canonical_without(terms, &["signature"]));
        resigned(changed(record, &format!("{CERTIFICATE}.signature.value"), json!(signature)))
    };
    for pattern in ["*", "weather/oslo", "topic:weather/**"] {
        assert!(certified_by(3, "scope/topic-patterns", json!([pattern])).is_ok(), "{pattern}");
    }
    for (member, value) in [
        ("nym/id", json!(format!("nym:{}", key(9).public().did()))),
        ("issued-at", json!("2026-01-01T00:00:01Z")),
        ("expires-at", json!("2026-01-01T00:00:00Z")),
        ("scope/topic-patterns", json!(["weather", "weather/oslo/*"])),
        ("scope/record-kinds", json!(["whisper"])),
        ("scope/content-schemas", json!(["other.v1"])),
        ("scope/disclosure-scopes", json!(["public"])),
        ("scope/signal-grades", json!(["low"])),
        ("scope/max-validity-seconds", json!(3600)),
    ] {
        assert_refused(certified_by(3, member, value), Code::NymProofInvalid, member);
    }
    assert_refused(certified_by(4, "epoch", json!(2)), Code::NymProofInvalid, "signature");
    for (path, value, named) in [
        ("author/nym-proof.proof/context.topic/key", json!("other"), "proof/context.topic/key"),
        ("author/nym-proof", Value::Null, "is missing"),
        ("author/participant-id", Value::Null, "only for a nym"),
    ] {
        assert_refused(resigned(changed(valid(3), path, value)), Code::NymProofInvalid, named);
    }
}

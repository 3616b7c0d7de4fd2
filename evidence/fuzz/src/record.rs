//! Any bytes as JSON, as a record and as a draft.

use std::time::Duration;

use agora_core::{
    Delegation, Digest, Draft, MAX_RECORD_BYTES, NymCertificate, Record, SecretKey, VerifiedRecord,
    json,
};
use serde_json::{Value, json};

use crate::NOW;

/// Signs every seed, as author, proxy or nym.
fn key() -> SecretKey {
    SecretKey::from_seed(&[1; 32])
}

/// A record of each form, in its canonical spelling and indented.
pub fn seeds() -> Vec<Vec<u8>> {
    let (issuer, later) = (SecretKey::from_seed(&[2; 32]), NOW + Duration::from_hours(1));
    let topic = "weather/oslo".parse().expect("a topic");
    let plain = Draft::comment(&topic, "rain");
    let content = json!({ "é\u{1f600}\n": [0.1, -7, 1e21, 9_007_199_254_740_992_u64, null, true] });
    let full = Draft::new(&topic, "reading", "reading.v1", content)
        .with(
            "record/about",
            json!([{ "resource/kind": "url", "resource/id": "https://a.example" }]),
        )
        .with("record/parent", json!(Digest::of("parent")))
        .with("record/tags", json!(["a", "b"]))
        .with("record/lang", "nb-NO");
    let delegation = Delegation::issue(&issuer, key().public(), Some(&[topic]), later);
    let certificate = NymCertificate::issue(&issuer, key().public(), &[], NOW, later);
    let by_nym = plain.clone().by_nym(&certificate.expect("a certificate"));
    let spellings = |draft: Draft| {
        let record = draft.sign(&key(), NOW).expect("a valid draft");
        let mut stamped = record.members().clone();
        stamped["relay/hops"] = 1.into();
        [record.canonical().into(), format!("{stamped:#}").into()]
    };
    [plain.clone(), full, plain.delegated(Some(delegation)), by_nym].map(spellings).concat()
}

/// True for a record that verifies.
pub fn check(input: &[u8]) -> bool {
    if let Ok(value) = json::parse(input) {
        check_json(&value);
    }
    if let Ok(signed) = Draft::parse(input).and_then(|draft| draft.sign(&key(), NOW)) {
        let read = VerifiedRecord::parse(signed.canonical().as_bytes());
        assert_eq!(read.expect("what was signed verifies").id(), signed.id());
    }
    let Ok(record) = Record::parse(input) else { return false };
    check_record(&record);
    let Ok(record) = record.verify() else { return false };
    let signature = key().sign(record.signing_text());
    assert_eq!(record.members()["signature"]["value"], json!(signature), "a forgery verifies");
    true
}

fn check_json(value: &Value) {
    let canonical = json::canonical(value);
    let again = json::parse(canonical.as_bytes()).expect("a canonical form parses");
    assert_eq!(json::canonical(&again), canonical, "the canonical form is no fixed point");
    let reference = serde_jcs::to_string(value).expect("any value has a canonical form");
    assert_eq!(canonical, reference, "serde_jcs writes it otherwise");
}

/// The parser cuts the id's text and the signed text out of one pass. Here each gets its own.
fn check_record(record: &Record) {
    let members = record.members().as_object().expect("a record is an object");
    assert!(record.canonical().len() <= MAX_RECORD_BYTES);
    assert_eq!(record.canonical(), json::canonical(record.members()));
    assert_eq!(record.signing_text(), json::canonical_without(members, &["signature"]));
    let content = json::canonical_without(members, &["record/id", "signature"]);
    assert_eq!(record.id(), Digest::of(content));
    assert_eq!(record.subjects().count(), members.get("record/about").map_or(0, length));
    for text in [record.canonical(), &record.to_line()] {
        assert!(!text.contains(['\n', '\r']), "a line break would end an event in a stream");
        let again = Record::parse(text.as_bytes()).expect("what a relay serves parses");
        assert_eq!((again.id(), again.canonical()), (record.id(), record.canonical()));
    }
}

fn length(list: &Value) -> usize {
    list.as_array().expect("the envelope has a list here").len()
}

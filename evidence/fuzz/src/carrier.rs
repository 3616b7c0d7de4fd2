//! Any bytes as the content of a Matrix event, as the envelope inside one, and as a bundle's lines.

use agora_core::{MAX_RECORD_BYTES, b64};
use bytes::Bytes;
use miniz_oxide::deflate::compress_to_vec_zlib;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::matrix_carrier::{CarrierVersion, Envelope, Intent, bundle, unpack};

const RELAY: &str = "relay.example";

fn pack(envelope: &[u8]) -> Box<RawValue> {
    let intent = Intent { version: CarrierVersion::V2, salt: None, relay_id: RELAY.to_owned() };
    intent.content(envelope).expect("v2 carries any bytes")
}

fn bundled(deflated: &[u8]) -> Box<RawValue> {
    bundle::content(deflated, RELAY).expect("a bundle carries any bytes")
}

/// A v2 carrier and a bundle of a record, and the same of a shorter text that is quicker to vary.
pub fn seeds() -> Vec<Vec<u8>> {
    let envelopes = [crate::record::seeds().remove(0), b"{}".into()].map(Bytes::from);
    let both = |one: Bytes| [pack(&one), bundled(&bundle::deflate(&[one.clone(), one]))];
    envelopes.into_iter().flat_map(both).map(|content| content.get().into()).collect()
}

/// True for content that yields an envelope as v2.
pub fn check(input: &[u8]) -> bool {
    let returned = envelopes(&pack(input)).remove(0).bytes;
    assert_eq!(returned.as_deref().ok(), fits(input).then_some(input), "v2 returns other bytes");
    check_as_lines(input);
    envelopes(&bundled(input));

    let Ok(content) = serde_json::from_slice::<&RawValue>(input) else { return false };
    if let Ok(envelope) = unpack(CarrierVersion::V1, content).envelopes.remove(0).bytes {
        assert_eq!(envelope, content.get().as_bytes());
    }
    let unpacked = envelopes(content);
    // A member that the carrier ignores may be beyond this reader, by its depth or its numbers.
    if let [Envelope { line: None, bytes: Ok(envelope) }] = &unpacked[..]
        && let Ok(members) = serde_json::from_str::<Value>(content.get())
    {
        assert_eq!(members["schema"], "agora-matrix-carrier.v1");
        assert_eq!(members["envelope/encoding"], "base64url");
        assert_eq!(members["envelope/bytes"], b64::encode(envelope), "a second spelling passes");
    }
    unpacked.iter().any(|envelope| envelope.bytes.is_ok())
}

fn fits(envelope: &[u8]) -> bool {
    envelope.len() <= MAX_RECORD_BYTES && !envelope.starts_with("\u{feff}".as_bytes())
}

/// What `content` yields as v2, which must be within every limit.
fn envelopes(content: &RawValue) -> Vec<Envelope> {
    let unpacked = unpack(CarrierVersion::V2, content);
    let relay_id = unpacked.relay_id.unwrap_or_default();
    assert!(relay_id.chars().count() <= 300 && !relay_id.contains(char::is_control));
    let sound = || unpacked.envelopes.iter().filter_map(|one| one.bytes.as_ref().ok());
    assert!((1..=1000).contains(&unpacked.envelopes.len()) && sound().all(|one| fits(one)));
    assert!(sound().map(|one| one.len() + 1).sum::<usize>() <= 1 << 20);
    unpacked.envelopes
}

/// Deflated, `text` comes back line by line, or is rejected whole.
fn check_as_lines(text: &[u8]) {
    let lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let returned = envelopes(&bundled(&compress_to_vec_zlib(text, 1)));
    if !(1..=1000).contains(&lines.len()) || text.len() > 1 << 20 {
        assert!(matches!(returned[..], [Envelope { line: None, bytes: Err(_) }]));
        return;
    }
    let expected = lines.iter().map(|line| line.strip_suffix(b"\n").filter(|one| fits(one)));
    assert!(returned.iter().map(|one| one.bytes.as_deref().ok()).eq(expected), "the lines differ");
}

//! Any bytes as the content of a Matrix event, and as the envelope inside one.

use agora_core::{MAX_RECORD_BYTES, b64};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::matrix_carrier::{CarrierVersion, Intent, unpack};

fn pack(envelope: &[u8]) -> Box<RawValue> {
    let intent = Intent { version: CarrierVersion::V2, relay_id: "relay.example".to_owned() };
    intent.content(envelope).expect("v2 carries any bytes")
}

/// A v2 carrier of a record, and one of a shorter text that is quicker to vary.
pub fn seeds() -> Vec<Vec<u8>> {
    [&crate::record::seeds()[0][..], b"{}"].map(|envelope| pack(envelope).get().into()).into()
}

/// True for content that yields an envelope as v2.
pub fn check(input: &[u8]) -> bool {
    let fits = input.len() <= MAX_RECORD_BYTES && !input.starts_with("\u{feff}".as_bytes());
    let returned = unpack(CarrierVersion::V2, &pack(input)).envelope;
    assert_eq!(returned.as_deref().ok(), fits.then_some(input), "v2 returns other bytes");

    let Ok(content) = serde_json::from_slice::<&RawValue>(input) else { return false };
    if let Ok(envelope) = unpack(CarrierVersion::V1, content).envelope {
        assert_eq!(envelope, content.get().as_bytes());
    }
    let unpacked = unpack(CarrierVersion::V2, content);
    let relay_id = unpacked.relay_id.unwrap_or_default();
    assert!(relay_id.chars().count() <= 300 && !relay_id.contains(char::is_control));
    let Ok(envelope) = unpacked.envelope else { return false };
    assert!(envelope.len() <= MAX_RECORD_BYTES);
    // A member that the carrier ignores may be beyond this reader, by its depth or its numbers.
    if let Ok(members) = serde_json::from_str::<Value>(content.get()) {
        assert_eq!(members["schema"], "agora-matrix-carrier.v1");
        assert_eq!(members["envelope/encoding"], "base64url");
        assert_eq!(members["envelope/bytes"], b64::encode(envelope), "a second spelling passes");
    }
    true
}

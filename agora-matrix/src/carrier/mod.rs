//! How a record travels inside a Matrix event.
//!
//! Matrix's JSON has no fractions, so v2 carries the envelope as opaque bytes. v1 puts it into the
//! event as it is, and can carry only records whose numbers are all small integers.

pub(crate) mod bundle;

use std::fmt;
use std::str::FromStr;

use agora_core::{Digest, MAX_RECORD_BYTES, b64};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::text::excerpt;

/// The largest envelope that is published. In base64 it takes 48 KiB of an event's 64, which
/// leaves 16 for the carrier's other members and for what the homeservers add.
pub(crate) const MAX_PUBLISHED_BYTES: usize = 36 << 10;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
const SCHEMA: &str = "agora-matrix-carrier.v1";
const ENCODING: &str = "base64url";

/// How a relay puts records into events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WriteVersion {
    /// Each as a legacy event.
    V1,
    /// Each in a carrier of its own.
    V2,
    /// As `V2`, but those that wait for a room travel together.
    V2Bundle,
}

impl WriteVersion {
    pub(crate) fn carrier(self) -> CarrierVersion {
        if self == Self::V1 { CarrierVersion::V1 } else { CarrierVersion::V2 }
    }
}

/// The two kinds of event that carry records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CarrierVersion {
    /// The envelope is the event's content. For rooms with readers that know nothing else.
    V1,
    /// The envelope's bytes are a base64url string in the content.
    V2,
}

impl CarrierVersion {
    pub(crate) const fn event_type(self) -> &'static str {
        match self {
            Self::V1 => "org.orbiplex.agora.record.v1",
            Self::V2 => "org.orbiplex.agora.record.v2",
        }
    }

    pub(crate) fn of_event_type(kind: &str) -> Option<Self> {
        [Self::V2, Self::V1].into_iter().find(|version| version.event_type() == kind)
    }
}

impl fmt::Display for CarrierVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// All that goes into an event besides the record. It is stored with each outbox row, so that a
/// change of configuration cannot alter a publication that may already have been sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Intent {
    pub(crate) version: CarrierVersion,
    /// Set for a repair. A homeserver answers a transaction id that it knows with success, even
    /// if it has lost the event.
    pub(crate) salt: Option<String>,
    pub(crate) relay_id: String,
}

impl fmt::Display for Intent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let salt = self.salt.as_ref().map(|salt| format!("+{salt}")).unwrap_or_default();
        write!(formatter, "{}{salt} {}", self.version, self.relay_id)
    }
}

impl FromStr for Intent {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (kind, relay_id) = text.split_once(' ').ok_or(())?;
        let (version, salt) = kind.split_once('+').map_or((kind, None), |(a, b)| (a, Some(b)));
        let version = match version {
            "v1" => CarrierVersion::V1,
            "v2" => CarrierVersion::V2,
            _ => return Err(()),
        };
        Ok(Self { version, salt: salt.map(str::to_owned), relay_id: relay_id.to_owned() })
    }
}

impl Intent {
    /// The event's content. Fails only if a v1 envelope is not JSON.
    pub(crate) fn content(&self, envelope: &[u8]) -> serde_json::Result<Box<RawValue>> {
        match self.version {
            CarrierVersion::V1 => serde_json::from_slice(envelope),
            CarrierVersion::V2 => serde_json::value::to_raw_value(&json!({
                "schema": SCHEMA,
                "envelope/encoding": ENCODING,
                "envelope/bytes": b64::encode(envelope),
                "relay/id": self.relay_id,
                "relay/hops": 1,
            })),
        }
    }

    /// A homeserver drops a second event with the same transaction id whatever its type or
    /// content, so the id names the version as well as the `load`: a record, or a bundle's digest.
    pub(crate) fn transaction_id(&self, load: &Digest, room_id: &str) -> String {
        let (load, room) = (b64::encode(load.0), b64::encode(Digest::of(room_id).0));
        let salt = self.salt.as_ref().map(|salt| format!(".{salt}")).unwrap_or_default();
        format!("agora.{}.{load}.{room}{salt}", self.version)
    }
}

/// The first number in `value` that Matrix's JSON cannot hold.
pub(crate) fn number_beyond_v1(value: &Value) -> Option<&serde_json::Number> {
    match value {
        Value::Number(number) => {
            let safe = number.as_i64().is_some_and(|n| n.unsigned_abs() <= MAX_SAFE_INTEGER);
            (!safe).then_some(number)
        }
        Value::Array(items) => items.iter().find_map(number_beyond_v1),
        Value::Object(members) => members.values().find_map(number_beyond_v1),
        _ => None,
    }
}

/// What an event's content holds.
#[derive(Debug)]
pub(crate) struct Unpacked {
    /// One, unless the event is a bundle that could be inflated.
    pub(crate) envelopes: Vec<Envelope>,
    pub(crate) relay_id: Option<String>,
    pub(crate) hops: u32,
}

/// The bytes of one record, which admission has yet to parse, strictly.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    /// Its place in a bundle, from 0.
    pub(crate) line: Option<u16>,
    pub(crate) bytes: Result<Bytes, Malformed>,
}

/// Why an event yields no envelope. A malformed v2 event is never read as v1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("the event has no content, as after a redaction")]
    Empty,
    #[error("the content is not a carrier of schema {SCHEMA}")]
    Schema,
    #[error("envelope/encoding is not {ENCODING}")]
    Encoding,
    #[error("envelope/bytes is not a string of unpadded, canonical base64url")]
    Base64,
    #[error("the envelope exceeds {MAX_RECORD_BYTES} bytes")]
    TooLarge,
    #[error("the envelope begins with a byte order mark")]
    ByteOrderMark,
    #[error("bundle/bytes is not one or more lines in {}", bundle::ENCODING)]
    BundleEncoding,
    #[error("the bundle exceeds {} records or 1 MiB", bundle::MAX_RECORDS)]
    BundleTooLarge,
    #[error("the bundle's last record does not end in a line feed")]
    BundleLineFeed,
}

impl Malformed {
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Empty => "carrier-empty",
            Self::Schema => "carrier-schema",
            Self::Encoding => "carrier-encoding",
            Self::Base64 => "carrier-base64",
            Self::TooLarge => "carrier-too-large",
            Self::ByteOrderMark => "carrier-byte-order-mark",
            Self::BundleEncoding => "bundle-encoding",
            Self::BundleTooLarge => "bundle-too-large",
            Self::BundleLineFeed => "bundle-line-feed",
        }
    }
}

/// Raw, so that a member of the wrong type or depth costs nothing but itself.
#[derive(Default, Deserialize)]
struct Members<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow, rename = "envelope/encoding")]
    encoding: Option<&'a RawValue>,
    #[serde(borrow, rename = "envelope/bytes")]
    bytes: Option<&'a RawValue>,
    #[serde(borrow, rename = "bundle/encoding")]
    bundle_encoding: Option<&'a RawValue>,
    #[serde(borrow, rename = "bundle/bytes")]
    bundle_bytes: Option<&'a RawValue>,
    #[serde(borrow, rename = "relay/id")]
    relay_id: Option<&'a RawValue>,
    #[serde(borrow, rename = "relay/hops")]
    hops: Option<&'a RawValue>,
}

fn read<T: serde::de::DeserializeOwned>(member: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(member?.get()).ok()
}

pub(crate) fn unpack(version: CarrierVersion, content: &RawValue) -> Unpacked {
    let members: Members = read_members(content.get());
    let only = |bytes| vec![Envelope { line: None, bytes }];
    let envelopes = match (version, read::<String>(members.schema).as_deref()) {
        _ if is_redacted(content) => only(Err(Malformed::Empty)),
        (CarrierVersion::V1, _) => only(Ok(Bytes::copy_from_slice(content.get().as_bytes()))),
        (CarrierVersion::V2, Some(SCHEMA)) => only(decode(&members)),
        (CarrierVersion::V2, Some(bundle::SCHEMA)) => {
            bundle::unpack(&members).unwrap_or_else(|flaw| only(Err(flaw)))
        }
        (CarrierVersion::V2, _) => only(Err(Malformed::Schema)),
    };
    Unpacked {
        envelopes,
        relay_id: read::<String>(members.relay_id).as_deref().map(excerpt),
        hops: read::<u64>(members.hops).map_or(0, |hops| hops.try_into().unwrap_or(u32::MAX)),
    }
}

pub(crate) fn is_redacted(content: &RawValue) -> bool {
    content.get() == "{}"
}

fn read_members(content: &str) -> Members<'_> {
    // Serde would also fill the struct from an array.
    content
        .starts_with('{')
        .then(|| serde_json::from_str(content).ok())
        .flatten()
        .unwrap_or_default()
}

fn decode(members: &Members) -> Result<Bytes, Malformed> {
    if read::<String>(members.encoding).as_deref() != Some(ENCODING) {
        return Err(Malformed::Encoding);
    }
    let text: String = read(members.bytes).ok_or(Malformed::Base64)?;
    screen(b64::decode(&text).ok_or(Malformed::Base64)?.into())
}

fn screen(envelope: Bytes) -> Result<Bytes, Malformed> {
    if envelope.len() > MAX_RECORD_BYTES {
        return Err(Malformed::TooLarge);
    }
    // Admission forgives one, for the sake of files.
    if envelope.starts_with("\u{feff}".as_bytes()) {
        return Err(Malformed::ByteOrderMark);
    }
    Ok(envelope)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn intent(version: CarrierVersion) -> Intent {
        Intent { version, salt: None, relay_id: "relay one.example".to_owned() }
    }

    fn unpack_with(member: &str, value: Value) -> Unpacked {
        let content = intent(CarrierVersion::V2).content(b"{}").unwrap();
        let mut content: Value = serde_json::from_str(content.get()).unwrap();
        content[member] = value;
        unpack(CarrierVersion::V2, &serde_json::value::to_raw_value(&content).unwrap())
    }

    #[test]
    fn each_flaw_of_a_v2_carrier_has_its_own_reason() {
        let encoded = |bytes: &[u8]| json!(b64::encode(bytes));
        for (member, value, reason) in [
            ("schema", json!("agora-record.v1"), Malformed::Schema),
            ("envelope/encoding", json!("json-text"), Malformed::Encoding),
            ("envelope/bytes", json!(null), Malformed::Base64),
            ("envelope/bytes", json!(1), Malformed::Base64),
            ("envelope/bytes", json!("e30="), Malformed::Base64),
            ("envelope/bytes", json!("e31"), Malformed::Base64),
            ("envelope/bytes", json!("Pz8/"), Malformed::Base64),
            ("envelope/bytes", json!("e3\n0"), Malformed::Base64),
            ("envelope/bytes", encoded("\u{feff}{}".as_bytes()), Malformed::ByteOrderMark),
            ("envelope/bytes", encoded(&vec![b' '; MAX_RECORD_BYTES + 1]), Malformed::TooLarge),
        ] {
            assert_eq!(unpack_with(member, value).envelopes[0].bytes, Err(reason), "{member}");
        }
        let largest = encoded(&vec![b' '; MAX_RECORD_BYTES]);
        assert!(unpack_with("envelope/bytes", largest).envelopes[0].bytes.is_ok());
    }

    #[test]
    fn hops_are_a_hint_that_saturates() {
        assert_eq!(unpack_with("relay/hops", json!(MAX_SAFE_INTEGER)).hops, u32::MAX);
        let nonsense = unpack_with("relay/hops", json!("many"));
        assert_eq!((nonsense.hops, nonsense.envelopes[0].bytes.is_ok()), (0, true));
    }

    #[test]
    fn v1_holds_safe_integers_only() {
        let beyond = |text| number_beyond_v1(&serde_json::from_str(text).unwrap()).is_some();
        assert!(!beyond(r#"{"a":[9007199254740991,-9007199254740991,"0.5"]}"#));
        assert!(beyond(r#"{"a":[{"b":0.5}]}"#));
        assert!(beyond("9007199254740992"));
        assert!(beyond("1e+21"));
    }

    #[test]
    fn an_intent_survives_storage() {
        let repair = Intent { salt: Some("x-_".to_owned()), ..intent(CarrierVersion::V2) };
        for intent in [intent(CarrierVersion::V1), intent(CarrierVersion::V2), repair] {
            assert_eq!(intent.to_string().parse(), Ok(intent));
        }
    }

    #[test]
    fn a_transaction_id_differs_by_version_and_by_room() {
        let record = Digest([0; 32]);
        let id = |version, room| intent(version).transaction_id(&record, room);
        assert_eq!(
            id(CarrierVersion::V2, "abc"),
            format!("agora.v2.{}.ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0", "A".repeat(43))
        );
        assert_ne!(id(CarrierVersion::V2, "abc"), id(CarrierVersion::V1, "abc"));
        assert_ne!(id(CarrierVersion::V2, "abc"), id(CarrierVersion::V2, "abd"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), ..Config::default() })]

        #[test]
        fn v2_returns_the_very_bytes(rest: Vec<u8>) {
            let envelope = [b"{", rest.as_slice()].concat();
            let content = intent(CarrierVersion::V2).content(&envelope).unwrap();
            let unpacked = unpack(CarrierVersion::V2, &content);
            prop_assert_eq!(&unpacked.envelopes[0].bytes, &Ok(envelope.into()));
            prop_assert_eq!(unpacked.relay_id.as_deref(), Some("relay one.example"));
        }
    }
}

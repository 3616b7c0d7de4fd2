//! The General JWS, with one signature, that carries a card or a message.

use std::ops::Range;

use agora_crypto::sha256;

use super::{PrivateKey, PublicKey};
use crate::base64url;
use crate::json::Json;

const PAYLOAD_START: usize = r#"{"payload":""#.len();
const PAYLOAD_TO_HEADER: usize = r#"","signatures":[{"protected":""#.len();

/// A JWS of the right shape, in canonical text. Its signature may still be false.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Jws {
    text: Box<str>,
    payload: Range<usize>,
    header: Range<usize>,
    signature: [u8; 64],
}

impl Jws {
    pub(super) const fn encoded_len(media_type: &str, payload_len: usize) -> usize {
        let header =
            r#"{"alg":"Ed25519","kid":"","typ":""}"#.len() + PublicKey::ID_LEN + media_type.len();
        r#"{"payload":"","signatures":[{"protected":"","signature":""}]}"#.len()
            + base64url::encoded_len(payload_len)
            + base64url::encoded_len(header)
            + base64url::encoded_len(64)
    }

    pub(super) fn sign(media_type: &str, payload: &str, key: &PrivateKey) -> Self {
        let header = protected_header(media_type, key.public_key());
        let payload = base64url::encode(payload);
        let signature = key.sign([&header, ".", &payload].concat().as_bytes());
        let text = format!(
            r#"{{"payload":"{payload}","signatures":[{{"protected":"{header}","signature":"{}"}}]}}"#,
            base64url::encode(signature),
        );
        Self::new(text.into(), &payload, &header, signature)
    }

    /// The JWS and its decoded payload.
    pub(super) fn parse(json: Json<'_>) -> Option<(Self, Vec<u8>)> {
        let [payload, signatures] = json.closed(["payload", "signatures"])?;
        let mut signatures = signatures.elements()?;
        let (Some(only), None) = (signatures.next(), signatures.next()) else { return None };
        let [header, signature] = only.closed(["protected", "signature"])?;
        let (payload, header) = (payload.string()?, header.string()?);
        let signature = base64url::decode_array(signature.string()?)?;
        let decoded = base64url::decode(payload)?;
        Some((Self::new(json.text().into(), payload, header, signature), decoded))
    }

    fn new(text: Box<str>, payload: &str, header: &str, signature: [u8; 64]) -> Self {
        let payload = PAYLOAD_START..PAYLOAD_START + payload.len();
        let header_start = payload.end + PAYLOAD_TO_HEADER;
        Self { text, payload, header: header_start..header_start + header.len(), signature }
    }

    pub(super) fn is_signed_by(&self, media_type: &str, key: &PublicKey) -> bool {
        let (header, payload) = (&self.text[self.header.clone()], &self.text[self.payload.clone()]);
        header == protected_header(media_type, key)
            && key.verifies([header, ".", payload].concat().as_bytes(), &self.signature)
    }

    pub(super) fn digest(&self) -> [u8; 32] {
        sha256([self.as_str()])
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn into_text(self) -> Box<str> {
        self.text
    }
}

/// The only header that `key` may put on this type, encoded.
fn protected_header(media_type: &str, key: &PublicKey) -> String {
    base64url::encode(
        [r#"{"alg":"Ed25519","kid":""#, key.id(), r#"","typ":""#, media_type, r#""}"#].concat(),
    )
}

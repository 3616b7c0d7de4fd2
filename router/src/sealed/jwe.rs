//! The one spelling of a sealed body, a General JWE (RFC 7516).

use super::key_wrap::WrappedKey;
use crate::base64url::{decode, decode_array, encode};
use crate::json::Json;
use crate::{AgentId, MessageId};

pub(super) const BEGINNING: &[u8] = br#"{"ciphertext":""#;
pub(super) const TAG_LEN: usize = 16;
/// What follows a lone recipient's ephemeral key in the protected header.
const LONE_HEADER_END: &str = r#"","crv":"X25519","kty":"OKP"}}"#;

pub(super) struct Jwe {
    /// With the tag at its end.
    pub(super) ciphertext: Vec<u8>,
    pub(super) iv: [u8; 12],
    /// In base64url, which is how it is authenticated.
    pub(super) protected: String,
    /// In the order of the message's recipients.
    pub(super) keys: Vec<WrappedKey>,
}

impl Jwe {
    pub(super) fn encode(&self) -> String {
        let (ciphertext, tag) = self.ciphertext.split_at(self.ciphertext.len() - TAG_LEN);
        let entry = |key: &WrappedKey| match self.keys[..] {
            [_] => format!(r#"{{"encrypted_key":"{}"}}"#, encode(key.bytes)),
            _ => format!(
                r#"{{"encrypted_key":"{}","header":{{"epk":{{"crv":"X25519","kty":"OKP","x":"{}"}}}}}}"#,
                encode(key.bytes),
                encode(key.ephemeral),
            ),
        };
        format!(
            r#"{{"ciphertext":"{}","iv":"{}","protected":"{}","recipients":[{}],"tag":"{}"}}"#,
            encode(ciphertext),
            encode(self.iv),
            self.protected,
            self.keys.iter().map(entry).collect::<Vec<_>>().join(","),
            encode(tag),
        )
    }

    /// Picks out the values, and demands that writing them again gives `body`.
    pub(super) fn parse(body: &[u8]) -> Option<Self> {
        let [ciphertext, iv, protected, entries, tag] =
            Json::parse(body)?.closed(["ciphertext", "iv", "protected", "recipients", "tag"])?;
        let protected = protected.string()?;
        let lone_ephemeral = lone_ephemeral(protected);
        let key = |entry: Json<'_>| {
            let ephemeral = match entry.member("header") {
                Some(header) => decode_array(header.member("epk")?.member("x")?.string()?),
                None => lone_ephemeral,
            }?;
            let bytes = decode_array(entry.member("encrypted_key")?.string()?)?;
            Some(WrappedKey { ephemeral, bytes })
        };
        let mut ciphertext = decode(ciphertext.string()?)?;
        ciphertext.extend(decode_array::<TAG_LEN>(tag.string()?)?);
        let jwe = Self {
            ciphertext,
            iv: decode_array(iv.string()?)?,
            protected: protected.to_owned(),
            keys: entries.elements()?.map(key).collect::<Option<_>>()?,
        };
        (jwe.encode().as_bytes() == body).then_some(jwe)
    }
}

/// The only header that such a body may have, encoded. For one recipient it is not canonical JSON.
pub(super) fn protected_header(
    commitment: [u8; 32],
    id: MessageId,
    sender: AgentId,
    keys: &[WrappedKey],
) -> String {
    let end = match keys {
        [lone] => format!(r#","epk":{{"x":"{}{LONE_HEADER_END}"#, encode(lone.ephemeral)),
        _ => "}".to_owned(),
    };
    encode(format!(
        r#"{{"alg":"ECDH-ES+A256KW","enc":"A256GCM","org.social-harness/commitment":"{}","org.social-harness/message-id":"{id}","org.social-harness/sender":"{sender}"{end}"#,
        encode(commitment),
    ))
}

fn lone_ephemeral(protected: &str) -> Option<[u8; 32]> {
    let header = String::from_utf8(decode(protected)?).ok()?;
    decode_array(header.strip_suffix(LONE_HEADER_END)?.rsplit_once('"')?.1)
}

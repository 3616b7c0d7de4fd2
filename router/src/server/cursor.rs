//! Seals a place in the order as a Compact JWE, so that clients keep it and cannot read it.

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use zeroize::Zeroizing;

use super::feed::Order;
use crate::identity::random_bytes;
use crate::json::Json;
use crate::{AgentId, PollCursor, RouterInstanceId, base64url};

/// One instance's key for its cursors. It exists only in memory.
pub(super) struct CursorKey {
    cipher: Aes256Gcm,
    instance: RouterInstanceId,
    /// The encoded JWE header, which is also the associated data.
    header: String,
}

impl CursorKey {
    pub(super) fn generate(instance: RouterInstanceId) -> Self {
        let key = Zeroizing::new(random_bytes::<32>());
        let header = base64url::encode(PollCursor::HEADER);
        Self { cipher: Aes256Gcm::new((&*key).into()), instance, header }
    }

    pub(super) fn seal(&self, agent: AgentId, order: Order) -> PollCursor {
        self.encrypt(self.plaintext(agent, order))
    }

    /// The order in `cursor`, if this key sealed it for `agent`.
    pub(super) fn open(&self, agent: AgentId, cursor: &str) -> Option<Order> {
        let plaintext = self.decrypt(cursor)?;
        let order = Json::parse(&plaintext)?.member("lastScannedOrder")?.read()?;
        (plaintext == self.plaintext(agent, order).as_bytes()).then_some(order)
    }

    fn plaintext(&self, agent: AgentId, order: Order) -> String {
        let instance = self.instance;
        format!(
            r#"{{"agentId":"{agent}","lastScannedOrder":"{order}","routerInstanceId":"{instance}"}}"#
        )
    }

    fn encrypt(&self, plaintext: String) -> PollCursor {
        let (iv, mut text) = (random_bytes::<{ PollCursor::IV_LEN }>(), plaintext.into_bytes());
        let tag = self
            .cipher
            .encrypt_inout_detached(&iv.into(), self.header.as_bytes(), text.as_mut_slice().into())
            .expect("AES-GCM fails only on gigabytes of plaintext");
        let [iv, text, tag] = [&iv[..], &text, &tag].map(base64url::encode);
        PollCursor(format!("{}{}..{iv}.{text}.{tag}", PollCursor::PREFIX, self.header))
    }

    fn decrypt(&self, cursor: &str) -> Option<Vec<u8>> {
        let jwe = cursor.strip_prefix(PollCursor::PREFIX)?;
        let (iv, rest) = jwe.strip_prefix(&self.header)?.strip_prefix("..")?.split_once('.')?;
        let (text, tag) = rest.split_once('.')?;
        let iv = base64url::decode_array::<{ PollCursor::IV_LEN }>(iv)?.into();
        let tag = base64url::decode_array::<{ PollCursor::TAG_LEN }>(tag)?.into();
        let mut text = base64url::decode(text)?;
        self.cipher
            .decrypt_inout_detached(&iv, self.header.as_bytes(), text.as_mut_slice().into(), &tag)
            .ok()?;
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{batch_len, encode_batch};
    use crate::{PollRequest, Route, SignedMessage};

    fn key_and_agent() -> (CursorKey, AgentId) {
        (CursorKey::generate(RouterInstanceId::random()), AgentId::random())
    }

    #[test]
    fn a_cursor_opens_only_for_its_agent_under_its_key() {
        let (key, agent) = key_and_agent();
        let cursor = key.seal(agent, 7);
        assert_eq!(key.open(agent, &cursor.0), Some(7));
        assert_eq!(key.open(AgentId::random(), &cursor.0), None);
        assert_eq!(CursorKey::generate(key.instance).open(agent, &cursor.0), None);
        assert_ne!(key.seal(agent, 7), cursor);
    }

    #[test]
    fn no_character_can_change() {
        let (key, agent) = key_and_agent();
        let PollCursor(cursor) = key.seal(agent, 7);
        for (at, character) in cursor.char_indices() {
            let mut changed = cursor.clone();
            changed.replace_range(at..=at, if character == 'B' { "C" } else { "B" });
            assert_eq!(key.open(agent, &changed), None, "at {at}");
        }
    }

    #[test]
    fn a_well_sealed_plaintext_must_still_be_exact() {
        let (key, agent) = key_and_agent();
        let open = |from: &str, to: &str| {
            key.open(agent, &key.encrypt(key.plaintext(agent, 7).replace(from, to)).0)
        };
        assert_eq!(open(r#""7""#, r#""340282366920938463463374607431768211455""#), Some(u128::MAX));
        for order in [r#""340282366920938463463374607431768211456""#, r#""07""#, r#""+7""#, "7"] {
            assert_eq!(open(r#""7""#, order), None, "{order}");
        }
        assert_eq!(open(&key.instance.to_string(), &RouterInstanceId::random().to_string()), None);
    }

    #[test]
    fn the_calculated_lengths_are_the_real_ones() {
        let (key, agent) = key_and_agent();
        let powers = (0..=38).map(|exponent| 10_u128.pow(exponent));
        for order in powers.flat_map(|power| [power - 1, power]) {
            for count in 0..3 {
                let batch = encode_batch(key.instance, &key.seal(agent, order), &vec!["{}"; count]);
                assert_eq!(batch.len(), batch_len(order, count, 2 * count), "{order}");
            }
        }

        let last = key.seal(agent, u128::MAX);
        assert_eq!(last.0.parse().as_ref(), Ok(&last));
        assert_eq!(last.0.len(), 349);
        assert_eq!(
            [PollRequest::After(&last).encode(agent).len(), Route::Poll.max_body_len()],
            [423; 2]
        );
        let largest = encode_batch(key.instance, &last, &[&"x".repeat(SignedMessage::MAX_LEN)]);
        assert_eq!([largest.len(), batch_len(u128::MAX, 1, SignedMessage::MAX_LEN)], [472_125; 2]);
    }
}

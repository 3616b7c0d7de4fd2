//! The list of topics.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde::{Deserialize, Serialize};

use super::Relay;
use crate::ports::{TopicSummary, Which};
use crate::{Caller, Code, Digest, Query, Refusal, Rights, Topic, TopicPattern, b64, random_bytes};

/// Bounds the work for one page, however many topics the caller may not see.
const MAX_READS: usize = 20;
const LEAST_READ: usize = 128;

/// One page of the list of topics.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TopicList {
    /// In the order of their keys' bytes.
    pub topics: Vec<TopicSummary>,
    /// There if more may follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Relay {
    /// Topics that hold records and that the caller may read.
    pub async fn topics(
        &self,
        since: Option<&str>,
        limit: usize,
        caller: Caller,
    ) -> Result<TopicList, Refusal> {
        Query::check_limit(limit)?;
        // A stranger learns nothing of what is flagged, not even that it is there.
        let which = if caller.rights == Rights::Anonymous { Which::Shown } else { Which::All };
        let mut after = since.map(|cursor| self.unseal(cursor)).transpose()?;
        let mut topics = Vec::new();
        let wanted = LEAST_READ.max(limit + 1);
        'reading: for _ in 0..MAX_READS {
            let found =
                self.store.topics(&TopicPattern::default(), which, after.as_ref(), wanted).await?;
            let is_last = found.len() < wanted;
            for summary in found {
                let readable = self.lets_read(&summary.topic, caller);
                if readable && topics.len() == limit {
                    break 'reading;
                }
                after = Some(summary.topic.clone());
                let protected = self.is_protected(&summary.topic);
                topics.extend(readable.then_some(TopicSummary { protected, ..summary }));
            }
            if is_last {
                return Ok(TopicList { topics, next_cursor: None });
            }
        }
        Ok(TopicList { topics, next_cursor: after.map(|topic| self.seal(&topic)) })
    }

    /// A cursor is encrypted, since it may stand at a topic that the caller must not learn of.
    fn seal(&self, topic: &Topic) -> String {
        let nonce = random_bytes::<24>();
        let sealed = self.cursor_cipher().encrypt(&nonce.into(), topic.as_str().as_bytes());
        b64::encode([&nonce[..], &sealed.expect("a topic key is short")].concat())
    }

    fn unseal(&self, cursor: &str) -> Result<Topic, Refusal> {
        let open = || {
            let bytes = b64::decode(cursor)?;
            let (nonce, sealed) = bytes.split_first_chunk::<24>()?;
            let key = self.cursor_cipher().decrypt(nonce.into(), sealed).ok()?;
            str::from_utf8(&key).ok()?.parse().ok()
        };
        open().ok_or_else(|| Code::InvalidCursor.because("since is no cursor of this list"))
    }

    fn cursor_cipher(&self) -> XChaCha20Poly1305 {
        let key = Digest::of_parts([&b"agora topic list"[..], self.identity.key.0.as_bytes()]);
        XChaCha20Poly1305::new(&key.0.into())
    }
}

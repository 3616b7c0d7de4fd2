//! The request and the results of a poll.

use std::fmt;
use std::str::FromStr;

use crate::json::Json;
use crate::{AgentId, InvalidValue, RouterInstanceId, SignedMessage, base64url};

/// One agent's place in one instance's order. Only the Router can read or make one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PollCursor(pub(crate) String);

impl PollCursor {
    pub(crate) const PREFIX: &str = "plc_";
    pub(crate) const HEADER: &str =
        r#"{"alg":"dir","enc":"A256GCM","typ":"application/vnd.sharness.poll-cursor+jwe"}"#;
    pub(crate) const IV_LEN: usize = 12;
    pub(crate) const TAG_LEN: usize = 16;
    const MAX_LEN: usize = Self::encoded_len(u128::MAX);

    const fn encoded_len(order: u128) -> usize {
        let digits = if order == 0 { 1 } else { order.ilog10() as usize + 1 };
        let frame = r#"{"agentId":"","lastScannedOrder":"","routerInstanceId":""}"#;
        let plaintext = frame.len() + AgentId::LEN + digits + RouterInstanceId::LEN;
        Self::PREFIX.len()
            + "....".len()
            + base64url::encoded_len(Self::HEADER.len())
            + base64url::encoded_len(Self::IV_LEN)
            + base64url::encoded_len(plaintext)
            + base64url::encoded_len(Self::TAG_LEN)
    }
}

impl FromStr for PollCursor {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_jwe = |jwe: &str| {
            jwe.split('.').count() == 5
                && jwe.split('.').all(|segment| base64url::decode(segment).is_some())
        };
        if text.len() <= Self::MAX_LEN && text.strip_prefix(Self::PREFIX).is_some_and(is_jwe) {
            Ok(Self(text.to_owned()))
        } else {
            Err(InvalidValue("a cursor as a Router returned it"))
        }
    }
}

impl fmt::Display for PollCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where to read from.
#[derive(Debug, Clone, Copy)]
pub enum PollRequest<'a> {
    /// Nowhere: answers at once with no messages, the current instance and a cursor at its end.
    Anchor,
    /// After this cursor. With nothing to return, the Router holds the poll for 25 seconds.
    After(&'a PollCursor),
}

impl PollRequest<'_> {
    pub(super) const MAX_LEN: usize = r#"{"pollCursor":""}"#.len() + PollCursor::MAX_LEN;

    /// The HTTP body with which `caller` makes this request.
    pub fn encode(&self, caller: AgentId) -> String {
        match self {
            Self::Anchor => format!(r#"{{"callerAgentId":"{caller}","request":{{}}}}"#),
            Self::After(cursor) => {
                format!(r#"{{"callerAgentId":"{caller}","request":{{"pollCursor":"{cursor}"}}}}"#)
            }
        }
    }
}

/// What the Router found for a poll.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PollResult {
    /// The caller's next messages, perhaps none.
    Batch {
        /// The current instance.
        instance: RouterInstanceId,
        /// In the Router's order. Verify every one before going on to `cursor`.
        messages: Vec<SignedMessage>,
        /// Where the next poll starts.
        cursor: PollCursor,
    },
    /// Messages after the cursor were evicted, and some may have been for the caller.
    FeedGap {
        /// The current instance.
        instance: RouterInstanceId,
    },
    /// The cursor is damaged, another agent's, or from before a restart.
    CursorInvalid,
}

impl PollResult {
    /// Reads a result, if it is one that `request` can have.
    pub(crate) fn decode(result: Json<'_>, request: PollRequest<'_>) -> Option<Self> {
        let continues = matches!(request, PollRequest::After(_));
        match result.member("kind")?.string()? {
            "batch" => {
                let [_, cursor, instance, messages] =
                    result.closed(["kind", "pollCursor", "routerInstanceId", "signedMessages"])?;
                let messages: Vec<_> =
                    messages.elements()?.map(SignedMessage::parse).collect::<Option<_>>()?;
                let (instance, cursor) = (instance.read()?, cursor.read()?);
                (continues || messages.is_empty()).then_some(Self::Batch {
                    instance,
                    messages,
                    cursor,
                })
            }
            "feed_gap" if continues => {
                let [_, instance] = result.closed(["kind", "routerInstanceId"])?;
                Some(Self::FeedGap { instance: instance.read()? })
            }
            "cursor_invalid" if continues => result.closed(["kind"]).map(|_| Self::CursorInvalid),
            _ => None,
        }
    }
}

pub(crate) fn encode_feed_gap(instance: RouterInstanceId) -> String {
    format!(r#"{{"kind":"feed_gap","routerInstanceId":"{instance}"}}"#)
}

/// Splices a batch from the stored texts of its messages.
pub(crate) fn encode_batch(
    instance: RouterInstanceId,
    cursor: &PollCursor,
    messages: &[&str],
) -> String {
    let mut batch = format!(
        r#"{{"kind":"batch","pollCursor":"{cursor}","routerInstanceId":"{instance}","signedMessages":["#
    );
    batch.reserve_exact(messages.iter().map(|text| text.len() + 1).sum::<usize>() + "]}".len());
    for (index, text) in messages.iter().enumerate() {
        batch.extend([if index == 0 { "" } else { "," }, text]);
    }
    batch + "]}"
}

/// The length of a batch whose `count` messages total `bytes`, with a cursor at `order`.
pub(crate) const fn batch_len(order: u128, count: usize, bytes: usize) -> usize {
    let frame = r#"{"kind":"batch","pollCursor":"","routerInstanceId":"","signedMessages":[]}"#;
    let commas = count.saturating_sub(1);
    (frame.len() + RouterInstanceId::LEN + PollCursor::encoded_len(order))
        .saturating_add(commas)
        .saturating_add(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MessageId;
    use crate::fixtures::{agent, ids};

    #[test]
    fn a_result_must_fit_its_request() {
        let message = agent(1).sign_message(ids(1), MessageId::random(), b"").unwrap();
        let (instance, cursor) = (RouterInstanceId::random(), "plc_....".parse().unwrap());
        let fits = |text: &str| {
            let result = Json::parse(text.as_bytes()).unwrap();
            [PollRequest::Anchor, PollRequest::After(&cursor)]
                .map(|request| PollResult::decode(result, request).is_some())
        };

        assert_eq!(fits(&encode_batch(instance, &cursor, &[])), [true, true]);
        assert_eq!(fits(&encode_batch(instance, &cursor, &[message.as_str(); 2])), [false, true]);
        assert_eq!(fits(&encode_batch(instance, &cursor, &["{}"])), [false, false]);
        assert_eq!(fits(&encode_batch(instance, &PollCursor("x".into()), &[])), [false, false]);
        assert_eq!(fits(&encode_feed_gap(instance)), [false, true]);
        assert_eq!(fits(r#"{"kind":"cursor_invalid"}"#), [false, true]);
        assert_eq!(fits(r#"{"kind":"cursor_invalid","why":1}"#), [false, false]);
    }
}

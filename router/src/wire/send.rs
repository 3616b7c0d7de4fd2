//! The request and the results of a send.

use super::bare_result;
use crate::json::Json;
use crate::{AgentId, RouterInstanceId, SignedMessage, SignedMessageDigest};

/// Whether a send may append. A message's identity is its sender and its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SendMode {
    /// Appends, unless a retained message has the same identity.
    Initial,
    /// Never appends: asks whether an earlier send of the same bytes arrived.
    Retry,
}

impl SendMode {
    const fn as_str(self) -> &'static str {
        match self {
            Self::Initial => "initial",
            Self::Retry => "retry",
        }
    }
}

/// One message for one run of the Router.
#[derive(Debug, Clone, Copy)]
pub struct SendRequest<'a> {
    /// The instance that the sender last saw. Any other refuses the message.
    pub expected_instance: RouterInstanceId,
    /// Whether the send may append.
    pub mode: SendMode,
    /// The message, signed by the caller.
    pub message: &'a SignedMessage,
}

impl SendRequest<'_> {
    pub(super) const MAX_LEN: usize =
        r#"{"expectedRouterInstanceId":"","mode":"","signedMessage":}"#.len()
            + RouterInstanceId::LEN
            + SendMode::Initial.as_str().len()
            + SignedMessage::MAX_LEN;

    /// The HTTP body with which `caller` makes this request.
    pub fn encode(&self, caller: AgentId) -> String {
        format!(
            r#"{{"callerAgentId":"{caller}","request":{{"expectedRouterInstanceId":"{}","mode":"{}","signedMessage":{}}}}}"#,
            self.expected_instance,
            self.mode.as_str(),
            self.message.as_str(),
        )
    }
}

/// A send as the Router first sees it. The message stays unread until the instance has matched.
pub(crate) struct UnreadSend<'a> {
    pub(crate) expected_instance: RouterInstanceId,
    pub(crate) mode: SendMode,
    pub(crate) message: Json<'a>,
}

impl<'a> UnreadSend<'a> {
    pub(crate) fn decode(request: Json<'a>) -> Option<Self> {
        let [instance, mode, message] =
            request.closed(["expectedRouterInstanceId", "mode", "signedMessage"])?;
        let mode = [SendMode::Initial, SendMode::Retry]
            .into_iter()
            .find(|known| mode.string() == Some(known.as_str()))?;
        message.is_object().then_some(Self { expected_instance: instance.read()?, mode, message })
    }
}

/// What the Router made of a send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SendResult {
    /// The message is retained and visible to polls. That proves no delivery.
    Accepted {
        /// The instance that holds it.
        instance: RouterInstanceId,
        /// The digest of what it holds.
        digest: SignedMessageDigest,
    },
    /// The expected instance is gone. The message was not looked at.
    RouterRestarted {
        /// The current instance.
        instance: RouterInstanceId,
    },
    /// The message is out of bounds, or not signed by the caller.
    MessageInvalid,
    /// The identity is retained, and this is an initial send or has other bytes.
    IdempotencyConflict,
    /// The retried message never arrived, or has been evicted since.
    RetryIdentityUnknown,
}

impl SendResult {
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Accepted { instance, digest } => format!(
                r#"{{"kind":"accepted","routerInstanceId":"{instance}","signedMessageDigest":"{digest}"}}"#
            ),
            Self::RouterRestarted { instance } => {
                format!(r#"{{"kind":"router_restarted","routerInstanceId":"{instance}"}}"#)
            }
            Self::MessageInvalid => bare_result("message_invalid"),
            Self::IdempotencyConflict => bare_result("idempotency_conflict"),
            Self::RetryIdentityUnknown => bare_result("retry_identity_unknown"),
        }
    }

    /// Reads a result, if it is one that `request` can have.
    pub(crate) fn decode(result: Json<'_>, request: &SendRequest<'_>) -> Option<Self> {
        let expected = request.expected_instance;
        let possible = [
            Some(Self::Accepted { instance: expected, digest: request.message.digest() }),
            (result.member("routerInstanceId").and_then(Json::read))
                .filter(|instance| *instance != expected)
                .map(|instance| Self::RouterRestarted { instance }),
            Some(Self::MessageInvalid),
            Some(Self::IdempotencyConflict),
            (request.mode == SendMode::Retry).then_some(Self::RetryIdentityUnknown),
        ];
        possible.into_iter().flatten().find(|possible| possible.encode() == result.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{agent, ids};
    use crate::{MessageId, Route};

    #[test]
    fn the_largest_send_fills_the_route_exactly() {
        let alice = agent(1);
        let body = vec![0; SignedMessage::MAX_BODY_LEN];
        let message = &alice.sign_message(ids(128), MessageId::random(), &body).unwrap();
        let expected_instance = RouterInstanceId::random();
        let request = SendRequest { expected_instance, mode: SendMode::Initial, message };
        assert_eq!(request.encode(alice.id()).len(), Route::Send.max_body_len());
        assert_eq!(Route::Send.max_body_len(), 471_824);
    }

    #[test]
    fn a_result_must_fit_its_request() {
        let message = &agent(1).sign_message(ids(1), MessageId::random(), b"").unwrap();
        let (instance, other) = (RouterInstanceId::random(), RouterInstanceId::random());
        let request = SendRequest { expected_instance: instance, mode: SendMode::Initial, message };
        for (result, fits) in [
            (SendResult::Accepted { instance, digest: message.digest() }, true),
            (SendResult::Accepted { instance: other, digest: message.digest() }, false),
            (SendResult::Accepted { instance, digest: [0; 32].into() }, false),
            (SendResult::RouterRestarted { instance: other }, true),
            (SendResult::RouterRestarted { instance }, false),
            (SendResult::IdempotencyConflict, true),
            (SendResult::RetryIdentityUnknown, false),
        ] {
            let text = result.encode();
            let decoded = SendResult::decode(Json::parse(text.as_bytes()).unwrap(), &request);
            assert_eq!(decoded, fits.then_some(result), "{text}");
        }
    }
}

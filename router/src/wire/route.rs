//! The operations, with their paths and the caps on their bodies.

use super::{PollRequest, SendRequest};
use crate::AgentId;

/// Several times the longest valid body, so that a near miss is told apart from a flood.
const MAX_REGISTRY_BODY_LEN: usize = 1024;

/// An operation of the Router or the Registry. Each is a POST.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Gives the Router a message.
    Send,
    /// Asks the Router for messages.
    Poll,
    /// Asks the Registry for a new card.
    Register,
    /// Asks the Registry for an agent's card.
    Lookup,
}

impl Route {
    /// The whole request target.
    pub const fn path(self) -> &'static str {
        match self {
            Self::Send => "/v1/messages:send",
            Self::Poll => "/v1/messages:poll",
            Self::Register => "/v1/identities:register",
            Self::Lookup => "/v1/identities:lookup",
        }
    }

    /// The most octets in a request's body.
    pub const fn max_body_len(self) -> usize {
        let envelope = r#"{"callerAgentId":"","request":}"#.len() + AgentId::LEN;
        match self {
            Self::Send => envelope + SendRequest::MAX_LEN,
            Self::Poll => envelope + PollRequest::MAX_LEN,
            Self::Register | Self::Lookup => MAX_REGISTRY_BODY_LEN,
        }
    }
}

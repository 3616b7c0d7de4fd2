//! Calls a Router and a Registry over HTTP, and believes only what it can check.

mod inbox;
mod kept_cards;
mod origin;
mod position;
mod registry;
mod router;
mod transport;

pub use inbox::{Delivery, Inbox, InboxError};
pub use origin::Origin;
pub use position::Position;
pub use registry::RegistryClient;
pub use router::{PublishError, RouterClient};

use crate::{Refusal, SigningError};

/// The ways a call can fail. Each asks for another recovery; causes are logged at debug level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// The server said no, in one of the protocol's own forms.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The server, or the one behind a gateway, is out of reach. The request may have arrived.
    #[error("the connection failed")]
    Connection,
    /// The call's deadline passed. The request may have arrived.
    #[error("no answer came in time")]
    Timeout,
    /// The answer is outside the protocol, does not fit the request, or has a false signature.
    #[error("the answer is not a valid one")]
    InvalidResponse,
    /// Nothing was sent.
    #[error(transparent)]
    Signing(#[from] SigningError),
}

impl ClientError {
    /// Whether the same call may succeed later.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Connection
                | Self::Timeout
                | Self::Refused(Refusal::Overloaded | Refusal::Unavailable)
        )
    }
}

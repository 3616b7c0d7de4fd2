//! Why something was turned down: a stable code, and a message that names the cause.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use crate::RecordId;

/// Why a record is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    /// A sweep evicted it.
    RetentionExpired,
    /// The operator erased it.
    RemovedByPolicy,
    /// Its author withdrew it.
    Superseded,
}

impl Removal {
    /// Whether the record's bytes must leave every file, and its id is refused for ever.
    pub fn is_for_good(self) -> bool {
        self != Self::RetentionExpired
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// The stable name of a refusal's cause, as the `error` member of an answer gives it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)*
        }

        impl Code {
            /// The name on the wire.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    MalformedJson = "malformed_json",
    InvalidQuery = "invalid_query",
    InvalidCursor = "invalid_cursor",
    InvalidTopicKey = "invalid_topic_key",
    Unauthorized = "unauthorized",
    /// The relay is not meant to be called under that host name, or from that web page.
    OriginDenied = "origin_denied",
    /// The request lies outside a named token's limits.
    TokenDenied = "token_denied",
    TopicAclDenied = "topic_acl_denied",
    DisclosureDenied = "disclosure_denied",
    PrivateNamespace = "topic-namespace/private-not-on-agora",
    LocalNamespace = "topic-namespace/local-not-federated",
    OwnerMismatch = "topic-namespace/owner-mismatch",
    RecordUnknown = "record_unknown",
    NotFound = "not_found",
    MethodNotAllowed = "method_not_allowed",
    RequestTimeout = "request_timeout",
    /// The request is sound, but does not fit the present state of what it would change.
    Conflict = "conflict",
    RecordGone = "record_gone",
    RecordTooLarge = "record_too_large",
    PayloadTooLarge = "payload_too_large",
    UnsupportedMediaType = "unsupported_media_type",
    InvalidEnvelope = "invalid_envelope",
    NumberNotInteroperable = "number_not_interoperable",
    TopicMismatch = "topic_mismatch",
    RecordIdMismatch = "record_id_mismatch",
    SignatureInvalid = "signature_invalid",
    AuthorSignatureBindingFailed = "author_signature_binding_failed",
    DelegationInvalid = "delegation_invalid",
    NymProofInvalid = "nym_proof_invalid",
    ContentSchemaViolation = "content_schema_violation",
    DanglingParent = "dangling_parent",
    DanglingSupersedes = "dangling_supersedes",
    ScopedClaimExpired = "scoped_claim_expired",
    ScopedClaimReplayed = "scoped_claim_replayed",
    /// The same request may succeed once the operator has brought the revocations up to date.
    RevocationsStale = "revocations_stale",
    VaultEntryInvalid = "vault_entry_invalid",
    VaultConflict = "vault_conflict",
    /// The signer's key needs an unlock token.
    SignerLocked = "signer_locked",
    /// The signer will not sign.
    SignerRefused = "signer_refused",
    /// The signer cannot be reached, or its answer makes no sense.
    SignerFailed = "signer_failed",
    /// The same request may succeed later.
    RateLimited = "rate_limited",
    /// The same request may succeed later.
    Overloaded = "overloaded",
    /// The record is gone, but its bytes are still in a file. The relay removes them by itself.
    ErasurePending = "erasure_pending",
    /// The same request may succeed once there is room.
    StorageFull = "storage_full",
    /// A fault of the relay. Its log has the cause.
    Internal = "internal",
}

impl Code {
    /// A refusal for this cause.
    pub fn because(self, message: impl fmt::Display) -> Refusal {
        Refusal { code: self, message: message.to_string(), gone: None, deferred: false }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A refusal. It serializes as the body of an error answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Refusal {
    #[serde(rename = "error")]
    code: Code,
    message: String,
    #[serde(flatten)]
    gone: Option<Box<Gone>>,
    #[serde(skip)]
    deferred: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
struct Gone {
    #[serde(rename = "record/id")]
    id: RecordId,
    reason: Removal,
}

impl Refusal {
    pub(crate) fn gone(id: RecordId, reason: Removal) -> Self {
        let cause = match reason {
            Removal::RetentionExpired => "the record was evicted by this relay's retention rules",
            Removal::RemovedByPolicy => "the record was erased by this relay's operator",
            Removal::Superseded => "the record was withdrawn by its author",
        };
        Self { gone: Some(Box::new(Gone { id, reason })), ..Code::RecordGone.because(cause) }
    }

    /// Marks a refusal that rests on the relay's present state and not on the record.
    #[must_use]
    pub fn for_now(self) -> Self {
        Self { deferred: true, ..self }
    }

    /// Whether a transport should keep the record and offer it again later.
    pub fn is_deferred(&self) -> bool {
        self.deferred
    }

    /// The cause, for programs.
    pub fn code(&self) -> Code {
        self.code
    }

    /// The cause, for people.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Somebody's text as a message may show it: quoted, escaped and short.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 80;
    match text.char_indices().nth(SHOWN) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}

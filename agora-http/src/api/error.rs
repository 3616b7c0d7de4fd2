//! Refusals as HTTP answers.

use std::time::Duration;

use agora_core::ports::StoreError;
use agora_core::{Code, Refusal};
use axum::Json;
use axum::http::header::{ACCEPT_ENCODING, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

pub(super) type Answer<T = Response> = Result<T, ApiError>;

#[derive(Debug)]
pub(super) struct ApiError {
    refusal: Refusal,
    retry_after: Duration,
}

impl ApiError {
    pub(super) fn retry_after(refusal: Refusal, retry_after: Duration) -> Self {
        Self { refusal, retry_after }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, retry_after: Duration::ZERO }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Refusal::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = self.refusal.code();
        let mut response = (status_of(code), Json(&self.refusal)).into_response();
        let headers = response.headers_mut();
        match code {
            Code::RateLimited
            | Code::Overloaded
            | Code::RevocationsStale
            | Code::ErasurePending => {
                headers.insert(RETRY_AFTER, (self.retry_after.as_secs() + 1).into());
            }
            Code::Unauthorized => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            Code::UnsupportedMediaType => {
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            }
            _ => {}
        }
        // For the gate, which notes the refusals that admission never saw.
        response.extensions_mut().insert(self.refusal);
        response
    }
}

pub(super) fn status_of(code: Code) -> StatusCode {
    match code {
        Code::MalformedJson | Code::InvalidQuery | Code::InvalidCursor | Code::InvalidTopicKey => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::OriginDenied
        | Code::TokenDenied
        | Code::TopicAclDenied
        | Code::DisclosureDenied
        | Code::PrivateNamespace
        | Code::LocalNamespace
        | Code::OwnerMismatch
        | Code::SignerRefused => StatusCode::FORBIDDEN,
        Code::RecordUnknown | Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        Code::Conflict | Code::VaultConflict => StatusCode::CONFLICT,
        Code::RecordGone => StatusCode::GONE,
        Code::RecordTooLarge | Code::PayloadTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Code::InvalidEnvelope
        | Code::NumberNotInteroperable
        | Code::TopicMismatch
        | Code::RecordIdMismatch
        | Code::SignatureInvalid
        | Code::AuthorSignatureBindingFailed
        | Code::DelegationInvalid
        | Code::NymProofInvalid
        | Code::ContentSchemaViolation
        | Code::DanglingParent
        | Code::DanglingSupersedes
        | Code::ScopedClaimExpired
        | Code::ScopedClaimReplayed
        | Code::VaultEntryInvalid => StatusCode::UNPROCESSABLE_ENTITY,
        Code::SignerLocked => StatusCode::LOCKED,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        Code::SignerFailed => StatusCode::BAD_GATEWAY,
        Code::Overloaded | Code::RevocationsStale | Code::ErasurePending => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Code::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

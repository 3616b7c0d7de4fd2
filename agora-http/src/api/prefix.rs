//! The path under which a proxy serves the relay.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::visitor::Visitor;

/// A trusted proxy's `X-Forwarded-Prefix`, with no slash at its end. Otherwise it is empty.
pub(super) struct Prefix(pub(super) String);

impl<S: Sync> FromRequestParts<S> for Prefix {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let is_proxied = parts.extensions.get().is_some_and(|visitor: &Visitor| visitor.is_proxied);
        let shown = parts.headers.get("x-forwarded-prefix").filter(|_| is_proxied);
        let path = shown.and_then(|path| path.to_str().ok()).filter(|path| is_plain_path(path));
        Ok(Self(path.unwrap_or_default().trim_end_matches('/').to_owned()))
    }
}

/// A proxy may pass on a client's own header, which must not make a link lead to another site.
fn is_plain_path(path: &str) -> bool {
    path.starts_with('/')
        && !path.contains("//")
        && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~%".contains(&byte))
}

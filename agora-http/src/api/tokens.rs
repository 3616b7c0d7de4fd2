//! The tokens that give rights.

use agora_core::{Digest, Rights};
use axum::http::header::{AUTHORIZATION, InvalidHeaderName};
use axum::http::{HeaderMap, HeaderName};
use subtle::ConstantTimeEq;

/// A token's digest. Comparing digests takes the same time whatever the lengths.
pub(super) struct Secret(Digest);

impl Secret {
    pub(super) fn new(token: &str) -> Self {
        Self(Digest::of(token))
    }

    pub(super) fn matches(&self, shown: &[u8]) -> bool {
        self.0.0.ct_eq(&Digest::of(shown).0).into()
    }
}

/// A token that every client must show.
pub struct ClientToken {
    secret: Secret,
    pub(super) header: HeaderName,
}

impl ClientToken {
    /// `token`, as a bearer or in `header`, which is `X-Orbiplex-Agora-Authtok` by default.
    pub fn new(token: &str, header: Option<&str>) -> Result<Self, InvalidHeaderName> {
        let header = header.unwrap_or("x-orbiplex-agora-authtok").parse()?;
        Ok(Self { secret: Secret::new(token), header })
    }
}

/// The tokens that give rights.
pub struct Tokens {
    operator: Secret,
    pub(super) client: Option<ClientToken>,
}

impl Tokens {
    /// With a `client` token, the API is closed to those who have neither.
    pub fn new(operator: &str, client: Option<ClientToken>) -> Self {
        Self { operator: Secret::new(operator), client }
    }

    pub(super) fn rights(&self, headers: &HeaderMap) -> Rights {
        let bearer = bearer(headers);
        if bearer.is_some_and(|shown| self.operator.matches(shown)) {
            return Rights::Operator;
        }
        let Some(ClientToken { secret, header }) = &self.client else { return Rights::Anonymous };
        let mut shown = bearer.into_iter().chain(headers.get(header).map(AsRef::as_ref));
        if shown.any(|shown| secret.matches(shown)) { Rights::Client } else { Rights::Anonymous }
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

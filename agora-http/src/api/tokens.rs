//! The tokens that give rights.

use agora_core::{Digest, NamedTokens, Rights, TokenTable};
use axum::http::header::{AUTHORIZATION, InvalidHeaderName};
use axum::http::{HeaderMap, HeaderName};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

const CLIENT_HEADER: HeaderName = HeaderName::from_static("x-orbiplex-agora-authtok");

/// A secret that can be replaced while the relay runs. Clones share it.
#[derive(Clone)]
pub struct Token(watch::Sender<Digest>);

impl Token {
    /// Keeps only a digest of `secret`.
    pub fn new(secret: &str) -> Self {
        Self(watch::Sender::new(Digest::of(secret)))
    }

    /// From now on only `secret` counts. Streams that another one opened end.
    pub fn replace(&self, secret: &str) {
        self.0.send_replace(Digest::of(secret));
    }

    /// Comparing digests takes the same time whatever the lengths.
    pub(super) fn matches(&self, shown: &[u8]) -> bool {
        let shown = Digest::of(shown);
        self.0.borrow().0.ct_eq(&shown.0).into()
    }
}

/// A token that every client must show.
pub struct ClientToken {
    token: Token,
    pub(super) header: HeaderName,
}

impl ClientToken {
    /// `token`, as a bearer or in `header`, which is `X-Orbiplex-Agora-Authtok` by default.
    pub fn new(token: Token, header: Option<&str>) -> Result<Self, InvalidHeaderName> {
        Ok(Self { token, header: header.map_or(Ok(CLIENT_HEADER), str::parse)? })
    }
}

/// Puts the named tokens on disk, whole or not at all. It may block.
pub(super) type SaveTokens = Box<dyn Fn(&TokenTable) -> Result<(), String> + Send>;

/// The tokens that give rights.
pub struct Tokens {
    operator: Token,
    pub(super) client: Option<ClientToken>,
    named: NamedTokens,
    /// Locked while the named ones change.
    pub(super) save: Mutex<Option<SaveTokens>>,
}

impl Tokens {
    /// With a `client` token, the API is closed to those who have no token.
    pub fn new(operator: Token, client: Option<ClientToken>) -> Self {
        Self { operator, client, named: NamedTokens::default(), save: Mutex::default() }
    }

    /// Takes the relay's `named` tokens too, and has `save` put each change of them on disk.
    #[must_use]
    pub fn with_named(
        self,
        named: NamedTokens,
        save: impl Fn(&TokenTable) -> Result<(), String> + Send + 'static,
    ) -> Self {
        Self { named, save: Mutex::new(Some(Box::new(save))), ..self }
    }

    pub(super) fn rights(&self, headers: &HeaderMap) -> Rights {
        // The time that a look-up takes tells of a digest at most, and so nothing of a secret.
        let is_known = |digest: &Digest| self.named.name(*digest).is_some();
        let named = || self.shown(headers).map(Digest::of).find(is_known).map(Rights::Named);
        self.recognize(headers)
            .map(|(rights, ..)| rights)
            .or_else(named)
            .unwrap_or(Rights::Anonymous)
    }

    /// Whether the request shows a token, be it known or not.
    pub(super) fn is_shown(&self, headers: &HeaderMap) -> bool {
        self.shown(headers).next().is_some()
    }

    /// Ends once the token in `headers` gives `rights` no more.
    pub(super) fn lapse(&self, headers: &HeaderMap, rights: Rights) -> BoxFuture<'static, ()> {
        match rights {
            Rights::Anonymous => return std::future::pending().boxed(),
            Rights::Named(digest) => return self.named.clone().revocation(digest).boxed(),
            Rights::Client | Rights::Operator => {}
        }
        let known = self.recognize(headers).filter(|(now, ..)| *now == rights);
        let watched = known.map(|(_, token, shown)| (token.0.subscribe(), Digest::of(shown)));
        Box::pin(async move {
            if let Some((mut token, shown)) = watched {
                let _ = token.wait_for(|current| *current != shown).await;
            }
        })
    }

    fn recognize<'a>(&'a self, headers: &'a HeaderMap) -> Option<(Rights, &'a Token, &'a [u8])> {
        if let Some(shown) = bearer(headers).filter(|shown| self.operator.matches(shown)) {
            return Some((Rights::Operator, &self.operator, shown));
        }
        let token = &self.client.as_ref()?.token;
        Some((Rights::Client, token, self.shown(headers).find(|shown| token.matches(shown))?))
    }

    fn shown<'a>(&self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let in_header = match &self.client {
            Some(client) => headers.get(&client.header),
            None => headers.get(CLIENT_HEADER),
        };
        let shown = bearer(headers).into_iter().chain(in_header.map(AsRef::as_ref));
        shown.filter(|shown| !shown.is_empty())
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}

//! Who reaches a relay: under which host names, and from the pages of which origins.

use std::net::IpAddr;
use std::time::Duration;

use agora_core::{Code, Refusal, quoted};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::{Deserialize, Deserializer, Serialize, de};
use tower_http::cors::{AllowOrigin, Any, CorsLayer};
use url::Url;

/// How a relay stands toward the network.
#[derive(Debug, Clone, Copy)]
pub struct Exposure {
    /// It listens on loopback and trusts no proxy, so it is meant for this machine alone.
    pub is_private: bool,
    /// Anyone may read `/metrics`.
    pub public_metrics: bool,
}

/// The `limits.cors` setting: the origins, besides its own, whose pages may call a relay.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "give true, false or a list of origins without paths, as [\"https://app.example\"]"
)]
pub enum Cors {
    /// All, or none.
    All(bool),
    /// These.
    Listed(Vec<WebOrigin>),
}

/// A scheme, a host and a port, spelt as a browser sends them.
#[derive(Debug, Clone, Serialize)]
pub struct WebOrigin(String);

impl<'de> Deserialize<'de> for WebOrigin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let url = Url::deserialize(deserializer)?;
        let host = url.host_str().filter(|host| !host.contains('*'));
        let host = host.filter(|_| ["", "/"].contains(&&url[url::Position::BeforePath..]));
        let host = host.ok_or_else(|| de::Error::custom("not an origin"))?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Self(format!("{}://{host}{port}", url.scheme())))
    }
}

pub(super) struct Reach {
    is_private: bool,
    /// Unset on a private relay, which then allows loopback origins.
    allowed: Option<Cors>,
    /// Tells browsers what [`Reach::check`] has let through.
    pub(super) cors: CorsLayer,
}

impl Reach {
    pub(super) fn new(Exposure { is_private, .. }: Exposure, setting: Option<Cors>) -> Self {
        let allowed = setting.or((!is_private).then_some(Cors::All(true)));
        // No cookie gives rights here, so a page can do only what its own token allows.
        let cors = CorsLayer::new()
            .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
            .allow_headers([AUTHORIZATION, HeaderName::from_static("*")])
            .expose_headers(Any)
            .max_age(Duration::from_hours(24));
        let cors = match allowed {
            Some(Cors::All(true)) => cors.allow_origin(Any).vary([]),
            _ => cors.allow_origin(AllowOrigin::mirror_request()).vary([ORIGIN]),
        };
        Self { is_private, allowed, cors }
    }

    /// A browser sends some writes, and every WebSocket handshake, without asking first. So a
    /// request is refused here, and not only left without CORS headers.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        if self.is_private
            && let Some(host) = headers.get_all(HOST).iter().find(|host| !is_loopback(text(host)))
        {
            return Err(Code::OriginDenied.because(format!(
                "this relay answers to loopback names only, and not to {}; \
                 to serve through a proxy, set trusted_proxies",
                quoted(text(host))
            )));
        }
        match headers.get(ORIGIN).map(text) {
            Some(origin) if !self.allows(origin, headers) => {
                Err(Code::OriginDenied.because(format!(
                    "pages from {} may not call this relay; to allow them, set limits.cors",
                    quoted(origin)
                )))
            }
            _ => Ok(()),
        }
    }

    fn allows(&self, origin: &str, headers: &HeaderMap) -> bool {
        let is_allowed = match &self.allowed {
            Some(Cors::All(all)) => *all,
            Some(Cors::Listed(origins)) => origins.iter().any(|listed| listed.0 == origin),
            None => is_loopback(authority_of(origin)),
        };
        // Behind a proxy that rewrites `Host`, only the browser knows the relay's own origin.
        let is_same = headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin");
        is_allowed || is_same || headers.get(HOST).is_some_and(|host| is_own(origin, text(host)))
    }
}

/// A silent proxy passes on a public host name, and so does a web page that has pointed its own
/// name at this machine. Any other page gives itself away by its `Origin`.
pub(super) fn is_addressed_locally(headers: &HeaderMap) -> bool {
    headers.get(HOST).map(text).is_some_and(|host| {
        is_loopback(host) && headers.get(ORIGIN).is_none_or(|origin| is_own(text(origin), host))
    })
}

fn is_own(origin: &str, host: &str) -> bool {
    !host.is_empty() && authority_of(origin).eq_ignore_ascii_case(host)
}

fn authority_of(origin: &str) -> &str {
    origin.split_once("://").map_or("", |(_, authority)| authority)
}

fn is_loopback(authority: &str) -> bool {
    authority.parse().is_ok_and(|authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
    })
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or_default()
}

//! Where a server is.

use std::fmt;
use std::str::FromStr;

use http::HeaderValue;
use url::{Position, Url};

use crate::{InvalidValue, Route};

/// An HTTP or HTTPS origin as a browser writes it, such as `https://router.example:8443`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(Url);

impl Origin {
    pub(super) fn url(&self, route: Route) -> Url {
        let mut url = self.0.clone();
        url.set_path(route.path());
        url
    }

    pub(super) fn host(&self) -> HeaderValue {
        HeaderValue::from_str(&self.0[Position::BeforeHost..Position::AfterPort])
            .expect("the host of an HTTP URL is visible ASCII")
    }
}

impl FromStr for Origin {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        (Url::parse(text).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .map(Self)
            .filter(|origin| origin.to_string() == text.strip_suffix('/').unwrap_or(text))
            .ok_or(InvalidValue(
                "http(s)://HOST[:PORT] in lower case, with no default port, user, path or query",
            ))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_has_a_scheme_and_a_host_and_no_more() {
        for (text, host) in [("https://a.example/", "a.example"), ("http://[::1]:81", "[::1]:81")] {
            assert_eq!(text.parse::<Origin>().unwrap().host(), host);
        }
        for text in
            ["a:1", "ftp://a", "http://u@a", "http://a/b", "http://a?", "http://a#", " http://a"]
        {
            assert!(text.parse::<Origin>().is_err(), "{text}");
        }
    }
}

//! Who a request is from, and what that lets it do.

use std::net::{IpAddr, SocketAddr};

use agora_core::{Caller, Claimant, Code, Permission, Rights};
use axum::http::{HeaderMap, HeaderName, Method, Request, Version};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Api;
use super::error::Answer;
use super::limits::Network;
use super::reach::is_addressed_locally;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// What the gate found out about a request. Handlers take it as an `Extension`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Visitor {
    pub(super) caller: Caller,
    /// Whether it comes through a trusted proxy.
    pub(super) is_proxied: bool,
}

impl Visitor {
    pub(super) fn identify<B>(
        peer: IpAddr,
        request: &Request<B>,
        rights: Rights,
        proxies: &[Network],
    ) -> Self {
        let (peer, headers) = (peer.to_canonical(), request.headers());
        // A bare `proxy_pass` in nginx adds no header, but speaks HTTP/1.0.
        let is_local = peer.is_loopback()
            && request.version() >= Version::HTTP_11
            && !headers.keys().any(is_from_a_proxy)
            && is_addressed_locally(headers);
        let address = client_address(peer, headers, proxies);
        Self {
            caller: Caller { rights, is_local, address: Some(address) },
            is_proxied: proxies.iter().any(|proxy| proxy.contains(peer)),
        }
    }

    pub(super) fn claimant(self) -> Claimant {
        self.caller.into()
    }
}

impl Api {
    /// Totals cover protected topics and the vault, so they are not for strangers.
    pub(super) fn shows_totals(&self, Visitor { caller, .. }: Visitor) -> bool {
        let is_local_stranger = caller.is_local && caller.rights == Rights::Anonymous;
        is_local_stranger || self.relay.tokens().trusts(caller.rights)
    }

    /// Holds a named token to what the route alone shows. The core judges topics.
    pub(super) fn check_limits(&self, rights: Rights, method: &Method, route: &str) -> Answer<()> {
        let tokens = self.relay.tokens();
        let mut segments = route.split('/');
        match (segments.next(), segments.next()) {
            (Some("vaults"), Some(subject)) => {
                let subject = percent_decode_str(subject).decode_utf8_lossy().parse();
                let subject = subject.map_err(|error| Code::InvalidQuery.because(error))?;
                let actions: &[_] = match *method {
                    Method::GET | Method::HEAD => &[Permission::VaultRead],
                    Method::DELETE => &[Permission::VaultDelete],
                    Method::POST => &[Permission::VaultWrite],
                    // Replacing an entry, or undoing its deletion.
                    _ => &[Permission::VaultWrite, Permission::VaultDelete],
                };
                actions
                    .iter()
                    .try_for_each(|action| tokens.check_vault(rights, *action, &subject))?;
            }
            (Some("status" | "schemas" | "vault-artifacts"), _) => {}
            // A list would otherwise come back empty, as if there were nothing to read.
            _ if method.is_safe() => tokens.check_action(rights, Permission::Read)?,
            _ => {}
        }
        Ok(())
    }

    /// The status's `caller`.
    pub(super) fn introduce(&self, Visitor { caller, .. }: Visitor) -> Value {
        let mut told = json!({ "rights": caller.rights.as_str() });
        if let Rights::Named(digest) = caller.rights {
            told["name"] = json!(self.relay.tokens().name(digest));
        }
        told
    }
}

fn is_from_a_proxy(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("x-forwarded-") || ["forwarded", "via", "x-real-ip"].contains(&name)
}

/// Each trusted proxy vouches for the entry before its own. Those further left are anybody's.
fn client_address(peer: IpAddr, headers: &HeaderMap, proxies: &[Network]) -> IpAddr {
    let lines = headers.get_all(FORWARDED_FOR).into_iter();
    let entries = lines.flat_map(|line| line.to_str().unwrap_or_default().split(','));
    let mut addresses = entries.rev().map(str::trim).map_while(|entry| {
        entry.parse().or_else(|_| entry.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
    });
    let mut client = peer;
    while proxies.iter().any(|proxy| proxy.contains(client))
        && let Some(address) = addresses.next()
    {
        client = IpAddr::to_canonical(&address);
    }
    client
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visitor(peer: &str, headers: &[(&'static str, &str)]) -> Visitor {
        let request =
            headers.iter().fold(Request::get("/"), |to, (name, value)| to.header(*name, *value));
        let request = request.body(()).unwrap();
        let proxies: Vec<Network> = serde_json::from_str(r#"["127.0.0.1", "10.0.0.0/8"]"#).unwrap();
        Visitor::identify(peer.parse().unwrap(), &request, Rights::Anonymous, &proxies)
    }

    #[test]
    fn forwarding_is_believed_only_from_trusted_proxies() {
        for (peer, forwarded, client) in [
            ("127.0.0.1", "198.51.100.1", "198.51.100.1"),
            ("::ffff:10.1.1.1", "203.0.113.9, 198.51.100.1:80, 10.2.2.2", "198.51.100.1"),
            ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
            ("127.0.0.2", "198.51.100.1", "127.0.0.2"),
            ("10.1.1.1", "198.51.100.1, unknown", "10.1.1.1"),
            ("10.1.1.1", "2001:db8:1:2:3:4:5:6", "2001:db8:1:2::"),
        ] {
            let found = visitor(peer, &[("x-forwarded-for", forwarded)]);
            assert_eq!(
                found.claimant().client,
                client.parse().ok(),
                "{peer} forwarding {forwarded}"
            );
            assert!(!found.caller.is_local);
        }
    }

    #[test]
    fn only_a_direct_request_to_a_loopback_name_is_local() {
        let is_local = |peer, headers: &[_]| visitor(peer, headers).caller.is_local;
        assert!(is_local("::1", &[("host", "[::1]:1")]));
        assert!(is_local(
            "127.0.0.1",
            &[("host", "localhost:1"), ("origin", "http://localhost:1")]
        ));
        assert!(!is_local(
            "127.0.0.1",
            &[("host", "localhost:1"), ("origin", "https://a.example")]
        ));
        assert!(!is_local("127.0.0.1", &[("host", "a.example")]));
        assert!(!is_local("127.0.0.1", &[("host", "localhost"), ("via", "1.1 proxy")]));
        assert!(!is_local("192.0.2.1", &[("host", "localhost")]));
        assert!(!is_local("127.0.0.1", &[]));
    }
}

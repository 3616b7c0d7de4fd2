//! The log of who removed or changed what.

use std::net::IpAddr;

use agora_core::Rights;
use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri};

use super::visitor::Visitor;
use super::{Api, is_for_the_operator};

/// A request that may destroy something. It is logged when this is dropped, since its work can
/// be done although its caller has gone away.
pub(super) struct Act {
    by: String,
    address: Option<IpAddr>,
    method: Method,
    uri: Uri,
    /// `None` until it is answered.
    status: Option<StatusCode>,
}

impl Act {
    pub(super) fn of(api: &Api, visitor: Visitor, request: &Request) -> Option<Self> {
        let is_daemon = || api.host.is_daemon(request.headers());
        is_destructive(request).then(|| Self {
            by: match visitor.caller.rights {
                Rights::Anonymous if is_daemon() => "daemon".to_owned(),
                Rights::Named(digest) if let Some(name) = api.relay.tokens().name(digest) => {
                    name.to_string()
                }
                rights => rights.as_str().to_owned(),
            },
            address: visitor.caller.address,
            method: request.method().clone(),
            uri: request.uri().clone(),
            status: None,
        })
    }

    pub(super) fn answered(mut self, status: StatusCode) {
        self.status = Some(status);
    }
}

impl Drop for Act {
    fn drop(&mut self) {
        // Otherwise anyone could fill the log.
        let has_failed = !self.status.is_some_and(|status| status.is_success());
        if self.status == Some(StatusCode::TOO_MANY_REQUESTS)
            || (has_failed && self.by == Rights::Anonymous.as_str())
        {
            return;
        }
        tracing::info!(
            target: "audit",
            by = self.by,
            address = self.address.map(tracing::field::display),
            request = format!("{} {:.1000}", self.method, self.uri.to_string()),
            status = self.status.map(|status| status.as_u16()),
            "audit"
        );
    }
}

fn is_destructive(request: &Request) -> bool {
    let path = request.uri().path();
    match *request.method() {
        Method::DELETE | Method::PUT => true,
        Method::POST => is_for_the_operator(path) || path.ends_with("/agora.vault.delete"),
        _ => false,
    }
}

//! The log of who removed or changed what.

use std::net::IpAddr;

use agora_core::vault::{ArtifactId, VaultSubject};
use agora_core::{Author, Rights};
use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use super::extract::key_proof;
use super::visitor::Visitor;
use super::{Api, is_for_the_operator};

/// A request that may destroy something. It is logged when this is dropped, since its work can
/// be done although its caller has gone away.
pub(super) struct Act {
    by: String,
    /// Without a token, only a passport's holder succeeds, and that proves who `by` is.
    is_unproved: bool,
    address: Option<IpAddr>,
    method: Method,
    uri: Uri,
    /// `None` until it is answered.
    status: Option<StatusCode>,
}

impl Act {
    pub(super) fn of(api: &Api, visitor: Visitor, request: &Request) -> Option<Self> {
        is_destructive(request).then(|| Self {
            is_unproved: visitor.caller.rights == Rights::Anonymous,
            by: match visitor.caller.rights {
                Rights::Anonymous if let Ok(Some(proof)) = key_proof(request.headers()) => {
                    Author::participant(proof.key()).to_string()
                }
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
        if self.status == Some(StatusCode::TOO_MANY_REQUESTS) || (has_failed && self.is_unproved) {
            return;
        }
        // Decoded, so that a search for a subject or an id finds the line.
        let uri = self.uri.to_string();
        let uri = percent_decode_str(&uri).decode_utf8_lossy();
        tracing::info!(
            target: "audit",
            by = self.by,
            address = self.address.map(tracing::field::display),
            request = format!("{} {uri:.1000}", self.method),
            status = self.status.map(|status| status.as_u16()),
            "audit"
        );
    }
}

/// The daemon names the entry in its request's body, which the gate does not see.
pub(super) fn daemon_deletes(subject: &VaultSubject, artifact: &ArtifactId) {
    let request = format!("agora.vault.delete {subject} {artifact}");
    tracing::info!(target: "audit", by = "daemon", request, "audit");
}

fn is_destructive(request: &Request) -> bool {
    match *request.method() {
        Method::DELETE | Method::PUT => true,
        Method::POST => is_for_the_operator(request.uri().path()),
        _ => false,
    }
}

//! Certifying a nym, and writing as one.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::nym::{CERTIFICATE, CERTIFICATE_SHAPE, CONTEXT, PROOF};
use super::{AUTHOR, Draft};
use crate::shape::{self, Violation};
use crate::{Author, Code, Council, PublicKey, Refusal, SecretKey, TopicPattern, json, time};

/// A council's word that a key is a pseudonym of somebody it knows. It is displayed as its
/// canonical JSON.
#[derive(Debug, Clone)]
pub struct NymCertificate {
    terms: Value,
    nym: Author,
}

impl NymCertificate {
    /// Certifies `nym` from `now` until `expires_at`: in `topics`, or everywhere if there are none.
    pub fn issue(
        council: &SecretKey,
        nym: PublicKey,
        topics: &[TopicPattern],
        now: Timestamp,
        expires_at: Timestamp,
    ) -> Result<Self, Refusal> {
        let mut terms = json!({
            "schema/v": 1,
            "nym/id": format!("nym:{}", nym.did()),
            "epoch": 1,
            "issued-at": time::format(now),
            "expires-at": time::format(expires_at),
            "leniency-until": time::format(expires_at),
            "issuer/id": Council(council.public()),
        });
        if !topics.is_empty() {
            terms["scope/topic-patterns"] = json!(topics);
        }
        let signature = council.sign(json::canonical(&terms));
        terms["signature"] = json!({ "alg": "ed25519", "value": signature });
        Self::read(terms)
    }

    /// Reads a certificate's JSON. Its signature is checked with each record that carries it.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        Self::read(super::parse_bounded(text)?)
    }

    fn read(terms: Value) -> Result<Self, Refusal> {
        let invalid = |wrong: Violation| Code::NymProofInvalid.because(wrong.under(CERTIFICATE));
        CERTIFICATE_SHAPE.check(&terms).map_err(invalid)?;
        Ok(Self { nym: shape::parsed(&terms, "nym/id").map_err(invalid)?, terms })
    }

    /// The pseudonym.
    pub fn nym(&self) -> &Author {
        &self.nym
    }
}

impl fmt::Display for NymCertificate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&json::canonical(&self.terms))
    }
}

impl Draft {
    /// Makes the certificate's nym the author, whose key must then sign. Set the topic, the kind
    /// and the content schema first, since the proof repeats them.
    #[must_use]
    pub fn by_nym(self, certificate: &NymCertificate) -> Self {
        let context: json::Object = ["topic/key", "record/kind", "content/schema"]
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), self.member(name)?.clone())))
            .collect();
        let proof = json!({
            "schema": "nym-authorship-proof.v1",
            "schema/v": 1,
            "proof/suite": "orbiplex.nym-ed25519-cert.v1",
            "proof/mode": "inline-certificate",
            "proof/audience": "agora-ingest",
            CONTEXT: context,
            CERTIFICATE: certificate.terms,
        });
        self.with(AUTHOR, certificate.nym.as_str()).with(PROOF, proof)
    }
}

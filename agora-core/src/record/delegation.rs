//! One key signing for another.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Record;
use crate::shape::{
    self, ANY_OBJECT, Pattern, Shape, UNBOUNDED, Violation, ensure, object, required, text_like,
};
use crate::{Code, PublicKey, Refusal, SecretKey, Signature, Topic, b64, json, random_bytes, time};

const ID_PREFIX: &str = "delegation:key:";
const GRANT: &str = "signing/agora-record";
const PRINCIPAL_SIGNATURE: &str = "principal_signature";
pub(super) const MEMBERS: [&str; 6] =
    ["delegation_id", "proxy_key", "principal_key", "grants", "expires_at", PRINCIPAL_SIGNATURE];

const ID: Pattern =
    Pattern { description: "starting with delegation:key:", matches: Delegation::is_id };
const SHAPE: Shape = object(&[
    required("delegation_id", text_like(1, UNBOUNDED, &ID)),
    required("grants", ANY_OBJECT),
]);

/// A principal's signed permission for a proxy key to write in some topics until some time.
/// It is displayed as its canonical JSON.
#[derive(Debug, Clone)]
pub struct Delegation {
    members: json::Object,
    principal: PublicKey,
    proxy: PublicKey,
    expires_at: Timestamp,
    signature: Signature,
}

impl Delegation {
    /// Lets `proxy` sign for `principal` in `topics`, or everywhere if that is `None`.
    pub fn issue(
        principal: &SecretKey,
        proxy: PublicKey,
        topics: Option<&[Topic]>,
        expires_at: Timestamp,
    ) -> Self {
        let grants = topics.map_or(vec!["*".to_owned()], |all| all.iter().map(grant).collect());
        let mut terms = json!({
            "delegation_id": format!("{ID_PREFIX}{}", b64::encode(random_bytes::<12>())),
            "proxy_key": proxy.did(),
            "principal_key": principal.public().did(),
            "grants": { GRANT: grants },
            "expires_at": time::format(expires_at),
        });
        terms[PRINCIPAL_SIGNATURE] = json!(principal.sign(json::canonical(&terms)));
        Self::from_value(&terms).expect("the terms were just written in this form")
    }

    /// Reads a delegation's JSON. Its signature is checked with each record that carries it.
    pub fn parse(text: &[u8]) -> Result<Self, Refusal> {
        Self::from_value(&super::parse_bounded(text)?)
    }

    pub(super) fn from_value(terms: &Value) -> Result<Self, Refusal> {
        let read = || {
            SHAPE.check(terms)?;
            Ok(Self {
                principal: shape::read_text(terms, "principal_key", PublicKey::from_did)?,
                proxy: shape::read_text(terms, "proxy_key", PublicKey::from_did)?,
                expires_at: shape::parsed_time(terms, "expires_at")?,
                signature: shape::parsed(terms, PRINCIPAL_SIGNATURE)?,
                members: terms.as_object().cloned().unwrap_or_default(),
            })
        };
        read().map_err(invalid)
    }

    pub(crate) fn is_id(text: &str) -> bool {
        text.starts_with(ID_PREFIX)
    }

    /// The id by which an operator revokes it.
    pub fn id(&self) -> &str {
        self.members["delegation_id"].as_str().unwrap_or_default()
    }

    /// The key that it speaks for.
    pub fn principal(&self) -> PublicKey {
        self.principal
    }

    pub(super) fn to_value(&self) -> Value {
        Value::Object(self.members.clone())
    }

    pub(crate) fn check_unexpired(&self, now: Timestamp) -> Result<(), Refusal> {
        ensure(now < self.expires_at, "expires_at", "has passed").map_err(invalid)
    }

    pub(super) fn verify_for(&self, record: &Record) -> Result<(), Refusal> {
        let wanted = grant(&record.topic);
        let mut grants = self.members["grants"][GRANT].as_array().into_iter().flatten();
        let covered = grants.any(|granted| granted == "*" || *granted == wanted);
        let terms = json::canonical_without(&self.members, &[PRINCIPAL_SIGNATURE]);
        let check = || {
            ensure(self.principal == record.author.key(), "principal_key", "is not the author's")?;
            ensure(self.proxy == record.signer, "proxy_key", "is not the key that signed")?;
            ensure(covered, "grants", "do not let the proxy sign in this topic")?;
            ensure(record.authored_at < self.expires_at, "expires_at", "is before authored/at")?;
            let genuine = self.principal.verifies(terms, &self.signature);
            ensure(genuine, PRINCIPAL_SIGNATURE, "is not the principal's signature of these terms")
        };
        check().map_err(invalid)
    }
}

impl fmt::Display for Delegation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&json::canonical_without(&self.members, &[]))
    }
}

fn grant(topic: &Topic) -> String {
    format!("topic:{topic}")
}

fn invalid(violation: Violation) -> Refusal {
    Code::DelegationInvalid.because(violation.under(super::DELEGATION))
}

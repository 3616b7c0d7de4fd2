//! Whether a relay takes a claim at this moment.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Policy;
use crate::scoped_claim::ScopedClaim;
use crate::{Code, Fingerprint, Record, Refusal, time};

/// The `[scoped_claims]` table of the configuration.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScopedClaimPolicy {
    /// Whether records with a scoped claim are taken at all.
    pub enabled: bool,
    /// When the list of revocations was last brought up to date with the councils'.
    #[serde(deserialize_with = "time_in_toml")]
    pub revocations_as_of: Option<Timestamp>,
    /// For how long after that the list is believed to be complete.
    #[serde(with = "humantime_serde")]
    pub max_revocation_age: Duration,
    /// The longest that a claim may be valid.
    #[serde(with = "humantime_serde")]
    pub max_lifetime: Duration,
}

impl Default for ScopedClaimPolicy {
    fn default() -> Self {
        Self {
            enabled: false,
            revocations_as_of: None,
            max_revocation_age: Duration::from_hours(24),
            max_lifetime: Duration::from_hours(24),
        }
    }
}

impl Policy {
    /// Whether scoped claims are on, but must wait for a fresher list of revocations. A list from
    /// the future counts as stale.
    pub fn defers_claims(&self, now: Timestamp) -> bool {
        let ScopedClaimPolicy { enabled, revocations_as_of, max_revocation_age, .. } =
            self.scoped_claims;
        let is_fresh = |as_of| {
            as_of <= time::after(now, self.clock_skew)
                && now < time::after(as_of, max_revocation_age)
        };
        enabled && !revocations_as_of.is_some_and(is_fresh)
    }
}

/// What a store needs in order to take a claim once. It spends the nonce in the transaction that
/// stores the record, and not if it refuses the record.
#[derive(Debug)]
#[non_exhaustive]
pub(crate) struct ClaimNonce {
    /// Stands for the nym and the nonce.
    pub(crate) key: Fingerprint,
    /// The nonce must be remembered until then at least.
    pub(crate) expires_at: Timestamp,
    /// The outcome unless the record is stored already. What was admitted once is not judged again.
    pub(crate) if_new: Option<Refusal>,
}

impl ClaimNonce {
    /// The outcome when another record has spent the nonce.
    pub(crate) fn replayed() -> Refusal {
        Code::ScopedClaimReplayed.because("another record has used the scoped claim's nonce")
    }
}

impl ScopedClaim {
    /// Judges a verified claim. Unlike a certificate it is judged by this relay's clock even when
    /// another relay sent it; only the operator's import of history is excused from that.
    pub(crate) fn judge(
        &self,
        record: &Record,
        certified_until: Timestamp,
        policy: &Policy,
        now: Timestamp,
        is_import: bool,
    ) -> Result<ClaimNonce, Refusal> {
        let rules = &policy.scoped_claims;
        let expires_at = self.expires_at.min(certified_until);
        let invalid = |problem: &str| {
            Some(Code::NymProofInvalid.because(format!("the scoped claim {problem}")))
        };
        let if_new = if self.expires_at > time::after(self.issued_at, rules.max_lifetime) {
            invalid("is valid for longer than this relay's scoped_claims.max_lifetime")
        } else if self.issued_at > time::after(now, policy.clock_skew) {
            invalid("has an issued/at in the future")
        } else if policy.revoked.covers(record.author()) {
            invalid("is made by a nym that is revoked")
        } else if expires_at <= now && !is_import {
            let message = format!("the scoped claim or its certificate expired at {expires_at:.0}");
            Some(Code::ScopedClaimExpired.because(message))
        } else if policy.defers_claims(now) {
            let message = "this relay's list of revocations is not known to be up to date, \
                           so it cannot judge a scoped claim; try again later";
            return Err(Code::RevocationsStale.because(message).for_now());
        } else {
            None
        };
        Ok(ClaimNonce { key: self.nonce_key(record.author()), expires_at, if_new })
    }
}

/// TOML lets a time go without quotes, and its reader then hands over a table of one string.
fn time_in_toml<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Timestamp>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(reader)? else { return Ok(None) };
    let text = value.as_object().and_then(|table| table.values().next()).unwrap_or(&value);
    text.as_str().and_then(time::parse).map(Some).ok_or_else(|| {
        serde::de::Error::custom(format!("{text} is not a time such as 2026-04-11T09:00:00Z"))
    })
}

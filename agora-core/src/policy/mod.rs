//! What an operator decides: who may write and read what, and how long it stays.

mod acl;
pub(crate) mod age;
mod claims;
mod content;
mod contracts;
mod marker;
mod namespace;
mod protection;
mod retention;
mod revocation;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::acl::{AclRule, Readers};
pub(crate) use self::claims::ClaimNonce;
pub use self::claims::ScopedClaimPolicy;
pub use self::contracts::{ContractError, Contracts};
pub(crate) use self::marker::verdict_of;
pub use self::protection::{Protection, Protections};
pub(crate) use self::retention::Bound;
pub use self::retention::{Cohort, Retention, RetentionRule, Size, Tally, TopicRetention};
pub use self::revocation::{Revocations, RevokedId};
pub use self::rules::Rules;
use crate::vault::VaultPolicy;
use crate::{Author, Code, Council, Record, Refusal, Topic, TopicPattern, quoted};

/// The rules in force. A relay can swap them while it runs.
#[derive(Debug)]
pub struct Policy {
    /// How far ahead of the relay's clock a record may be dated without being held back.
    pub clock_skew: Duration,
    /// Refuses submissions whose parent or superseded record is missing.
    pub strict_parent_refs: bool,
    /// Keeps `participant:…` and `node:…` topics for their owners.
    pub enforce_namespaces: bool,
    /// Authors and delegations whose records are flagged.
    pub revoked: Revocations,
    /// Authors whose moderation markers hide and unhide records.
    pub trusted_moderators: Vec<Author>,
    /// Which pseudonyms may write.
    pub nym: NymPolicy,
    /// Whether, and on what terms, their scoped claims are taken.
    pub scoped_claims: ScopedClaimPolicy,
    /// The first rule whose topic matches decides. No match allows.
    pub acl: Rules<AclRule>,
    /// Protected topics that are sent to other relays all the same.
    pub share_protected_topics: Rules<TopicPattern>,
    /// Authors whose records are refused.
    pub blocked_authors: HashSet<Author>,
    /// Whether authors can take their records back.
    pub withdrawals: Withdrawals,
    /// The keys of the relays whose logs this one cosigns.
    pub witness_for: Vec<crate::PublicKey>,
    /// What is evicted.
    pub retention: Retention,
    /// The content schemas that are checked.
    pub contracts: Contracts,
    /// The vault's quotas and passports.
    pub vault: VaultPolicy,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            clock_skew: Duration::from_mins(10),
            strict_parent_refs: false,
            enforce_namespaces: true,
            revoked: Revocations::default(),
            trusted_moderators: Vec::new(),
            nym: NymPolicy::default(),
            scoped_claims: ScopedClaimPolicy::default(),
            acl: Rules::default(),
            share_protected_topics: Rules::default(),
            blocked_authors: HashSet::new(),
            withdrawals: Withdrawals::Erase,
            witness_for: Vec::new(),
            retention: Retention::default(),
            contracts: Contracts::default(),
            vault: VaultPolicy::default(),
        }
    }
}

/// What a withdrawal does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Withdrawals {
    /// It erases the records that it takes back.
    Erase,
    /// It is stored like any record, as an archive wants.
    Ignore,
}

/// Which pseudonyms may write.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NymPolicy {
    /// The councils whose certificates count.
    pub trusted_councils: Vec<Council>,
    /// The kinds of record that a nym may write.
    pub kinds: Vec<String>,
}

impl Default for NymPolicy {
    fn default() -> Self {
        Self { trusted_councils: Vec::new(), kinds: vec!["whisper".to_owned()] }
    }
}

impl Policy {
    /// The rules that hold wherever a record comes from.
    pub(crate) fn check(&self, record: &Record) -> Result<(), Refusal> {
        if self.blocked_authors.contains(record.author()) {
            return Err(Code::TopicAclDenied.because("this relay takes no records of this author"));
        }
        let rule = self.rule_for(record.topic());
        namespace::check(record.topic(), Some(record.author()), rule, self.enforce_namespaces)?;
        rule.map_or(Ok(()), |rule| rule.check_write(record))?;
        self.nym.check(record, self.scoped_claims.enabled)?;
        if record.content()["disclosure/scope"] == "private-correlation" {
            return Err(Code::DisclosureDenied
                .because("content with the disclosure/scope private-correlation is not relayed"));
        }
        self.contracts.check(record)
    }

    /// Refuses a topic that takes no record at all.
    pub(crate) fn check_topic(&self, topic: &Topic) -> Result<(), Refusal> {
        let rule = self.rule_for(topic);
        namespace::check(topic, None, rule, self.enforce_namespaces)?;
        if rule.and_then(|rule| rule.authors.as_ref()).is_some_and(Vec::is_empty) {
            return Err(Code::TopicAclDenied.because("this topic's rules allow no author"));
        }
        Ok(())
    }

    fn rule_for(&self, topic: &Topic) -> Option<&AclRule> {
        self.acl.matching(topic).next()
    }
}

impl NymPolicy {
    fn check(&self, record: &Record, takes_claims: bool) -> Result<(), Refusal> {
        let Some(proof) = record.nym_proof() else { return Ok(()) };
        let is_listed = self.kinds.iter().any(|kind| kind == record.kind());
        let problem = if !is_listed && !record.is_withdrawal() {
            format!("a nym may not write the record/kind {} here", quoted(record.kind()))
        } else if !self.trusted_councils.contains(&proof.council) {
            format!("the certificate's issuer/id, {}, is not trusted here", proof.council)
        } else if proof.scoped_claim.is_some() && !takes_claims {
            "this relay takes no scoped-claim/request or scoped-claim/presentation".to_owned()
        } else {
            return Ok(());
        };
        Err(Code::NymProofInvalid.because(problem))
    }
}

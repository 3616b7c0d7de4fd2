//! The settings that a running relay can take anew.

use std::fs;
use std::path::Path;

use agora_core::json;
use agora_core::policy::{Contracts, Policy};
use anyhow::Context;

use super::Settings;
use crate::files;

impl Settings {
    /// The keys that [`Settings::policy`] reads.
    pub(crate) const POLICY_KEYS: &[&str] = &[
        "acl",
        "blocked_authors",
        "clock_skew",
        "enforce_namespaces",
        "nym",
        "retention",
        "revoked",
        "schemas_dir",
        "scoped_claims",
        "share_protected_topics",
        "strict_parent_refs",
        "trusted_moderators",
        "vault",
        "witness_for",
        "withdrawals",
    ];

    pub(crate) fn policy(&self) -> anyhow::Result<Policy> {
        let contracts = self.schemas_dir.as_deref().map(|folder| {
            read_contracts(folder)
                .with_context(|| format!("schemas_dir = \"{}\"", folder.display()))
        });
        Ok(Policy {
            clock_skew: self.clock_skew,
            strict_parent_refs: self.strict_parent_refs,
            enforce_namespaces: self.enforce_namespaces,
            revoked: self.revoked.iter().collect(),
            trusted_moderators: self.trusted_moderators.clone(),
            nym: self.nym.clone(),
            acl: self.acl.clone(),
            share_protected_topics: self.share_protected_topics.clone(),
            blocked_authors: self.blocked_authors.iter().cloned().collect(),
            withdrawals: self.withdrawals,
            witness_for: self.witness_for.clone(),
            retention: self.retention.clone(),
            vault: self.vault.clone(),
            scoped_claims: self.scoped_claims.clone(),
            contracts: contracts.transpose()?.unwrap_or_default(),
        })
    }
}

/// Every `.json` file in `folder`, but for the hidden ones that editors leave.
fn read_contracts(folder: &Path) -> anyhow::Result<Contracts> {
    let mut schemas = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().display().to_string();
        if !name.starts_with('.')
            && path.extension().is_some_and(|e| e.eq_ignore_ascii_case("json"))
        {
            let schema = json::parse(files::read_text(&path)?.as_bytes()).context(name.clone())?;
            schemas.push((name, schema));
        }
    }
    schemas.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(Contracts::compile(schemas)?)
}

//! Keeping what is stored in line with the policy and the clock, in batches that let writes pass.

use std::time::Duration;

use super::Relay;
use crate::plan::Write;
use crate::policy::{Protection, Readers};
use crate::ports::{Listed, Shelf, StoreError, Which};
use crate::{Cause, Fingerprint, time};

const INTERVAL: Duration = Duration::from_secs(1);
const TOPICS_AT_ONCE: usize = 500;

impl Relay {
    pub(super) async fn keep_reviewing(&self) {
        loop {
            self.review().await;
            // The store tells of an erasure that is still pending.
            let _ = self.store.scrub().await;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Shows the premature records whose time has come, and brings what is stored into line with
    /// a new policy. A failure is reported in the status, and the next call goes on.
    pub async fn review(&self) {
        let work = "Applying the policy to stored records";
        self.health.report(Cause::ReviewFailed, work, &self.try_review().await);
    }

    async fn try_review(&self) -> Result<(), StoreError> {
        let mut protects_all = self.reviewing.lock().await;
        if !*protects_all {
            self.remember_protection().await?;
            self.hold_back_protected().await?;
            *protects_all = true;
        }
        let now = self.now();
        let due = Shelf::Due(time::after(now, self.policy.load().clock_skew));
        let mut last = None;
        loop {
            let listed = self.store.list(due, 0).await?;
            // The same again, if the clock was set back meanwhile.
            if std::mem::replace(&mut last, listed.last().map(|one| one.key)) == last {
                break;
            }
            self.review_listed(&listed).await?;
        }
        let signers = self.store.unsettled().await?;
        for signer in &signers {
            self.review_signer(*signer).await?;
        }
        if signers.is_empty() { Ok(()) } else { self.store.settled(signers).await }
    }

    async fn review_signer(&self, signer: Fingerprint) -> Result<(), StoreError> {
        // What is past the head was planned under the new policy, or has been moved there.
        let (mut after, head) = (0, self.store.head());
        while after < head {
            let listed = self.store.list(Shelf::Signer(signer), after).await?;
            after = listed.last().map_or(head, |last| last.place);
            self.review_listed(&listed).await?;
        }
        let mut after = None;
        loop {
            let targets = self.store.judged_by(signer, after).await?;
            let Some(last) = targets.last() else { return Ok(()) };
            after = Some(*last);
            self.store.write(Write::Review(targets, self.now()), None).await?;
        }
    }

    async fn review_listed(&self, listed: &[Listed]) -> Result<(), StoreError> {
        if !listed.is_empty() {
            let ids = self.store.ids(&listed.iter().map(|one| one.key).collect::<Vec<_>>()).await?;
            self.store.write(Write::Review(ids, self.now()), None).await?;
        }
        Ok(())
    }

    /// So that the topics which hold records under a rule stay protected if it goes missing.
    async fn remember_protection(&self) -> Result<(), StoreError> {
        let (policy, kept) = (self.policy(), self.store.protections());
        for rule in policy.acl.iter().filter(|rule| rule.read == Some(Readers::Token)) {
            let mut after = None;
            loop {
                let found =
                    self.store.topics(&rule.topic, Which::All, after.as_ref(), TOPICS_AT_ONCE);
                let found = found.await?;
                after = found.get(TOPICS_AT_ONCE - 1).map(|last| last.topic.clone());
                let new: Vec<_> = (found.into_iter())
                    .map(|summary| summary.topic)
                    .filter(|topic| policy.protection_by_rule(topic) == Protection::RULED)
                    .filter(|topic| !kept.of(topic).has(Protection::RULED))
                    .map(|topic| (topic, Protection::RULED))
                    .collect();
                if !new.is_empty() {
                    self.store.write(Write::Protect(new), None).await?;
                }
                if after.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }
}

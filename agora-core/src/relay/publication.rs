//! Whether a record may go to other relays, and whether it has.

use super::Relay;
use crate::ports::{Publication, PublicationState, StoreError};
use crate::{Caller, Code, Permission, RecordId, Refusal, Rights, Topic};

impl Relay {
    /// How the publication of a record stands.
    pub async fn publication(&self, id: RecordId, caller: Caller) -> Result<Publication, Refusal> {
        self.fetch(id, caller).await?;
        let mut publication = self.store.publication(id).await?;
        if publication.state == PublicationState::Withheld {
            let reason = Some("withheld-while-flagged".to_owned());
            publication = Publication { reason, ..Publication::default() };
        }
        // It quotes the other side, and may name its hosts and rooms.
        publication.message.take_if(|_| !self.tokens.trusts(caller.rights));
        Ok(publication)
    }

    /// Puts a blocked record back into the queue. It does nothing to one that is on its way.
    pub async fn retry_publication(
        &self,
        id: RecordId,
        caller: Caller,
    ) -> Result<Publication, Refusal> {
        if caller.rights == Rights::Anonymous {
            return Err(Code::Unauthorized.because("retrying a publication needs a token"));
        }
        let record = self.fetch(id, caller).await?;
        self.tokens.check_topic(caller.rights, Permission::Write, &record.topic)?;
        self.store.requeue(id).await?;
        self.lanes.values().for_each(|lanes| lanes.retry(&record.topic));
        let publication = self.publication(id, caller).await?;
        match publication.state {
            PublicationState::NotRequested => {
                Err(Code::Conflict.because("this relay is not to publish this record"))
            }
            PublicationState::RejectedPermanent => Err(Code::Conflict.because(format!(
                "no retry can publish this record: {}",
                publication.reason.unwrap_or_default()
            ))),
            _ => Ok(publication),
        }
    }

    /// Puts the blocked records of `topic` back into the queue, and ends the topic's rest.
    pub async fn retry_topic(&self, topic: &Topic) -> Result<(), StoreError> {
        for (destination, lanes) in &self.lanes {
            let pending = PublicationState::Pending.into();
            self.store.restate(destination, topic, PublicationState::Blocked, pending).await?;
            lanes.retry(topic);
        }
        Ok(())
    }

    /// Whether records of `topic`, and its name, may be sent to other relays.
    pub fn lets_leave(&self, topic: &Topic) -> bool {
        self.policy.load().lets_leave(topic, self.store.protections().of(topic))
    }

    /// Takes what waits in topics that may not leave out of the outbox.
    pub(super) async fn hold_back_protected(&self) -> Result<(), StoreError> {
        for destination in self.lanes.keys() {
            for state in [PublicationState::Pending, PublicationState::Blocked] {
                let mut after = None;
                loop {
                    let waiting =
                        self.store.waiting_topics(destination, state, after.as_ref(), 500);
                    let mut topics = waiting.await?;
                    for topic in topics.iter().filter(|topic| !self.lets_leave(topic)) {
                        self.store
                            .restate(destination, topic, state, Publication::default())
                            .await?;
                    }
                    let Some(last) = topics.pop() else { break };
                    after = Some(last);
                }
            }
        }
        Ok(())
    }
}

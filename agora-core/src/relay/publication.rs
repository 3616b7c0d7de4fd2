//! Whether a record has reached other relays.

use super::Relay;
use crate::ports::{Publication, PublicationState};
use crate::{Caller, Code, RecordId, Refusal, Rights};

impl Relay {
    /// How the publication of a record stands.
    pub async fn publication(&self, id: RecordId, caller: Caller) -> Result<Publication, Refusal> {
        self.fetch(id, caller).await?;
        let mut publication = self.store.publication(id).await?;
        // It quotes the other side, and may name its hosts and rooms.
        publication.message.take_if(|_| caller.rights == Rights::Anonymous);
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
        if self.store.requeue(id).await?
            && let Some(transport) = &self.transport
        {
            transport.wake(&[record.topic]);
        }
        let publication = self.store.publication(id).await?;
        match publication.state {
            PublicationState::NotRequested => {
                Err(Code::Conflict.because("this relay was never to publish this record"))
            }
            PublicationState::RejectedPermanent => Err(Code::Conflict.because(format!(
                "no retry can publish this record: {}",
                publication.reason.unwrap_or_default()
            ))),
            _ => Ok(publication),
        }
    }
}

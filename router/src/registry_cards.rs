//! Lets a Router learn its callers' cards through a Registry's client.

use async_trait::async_trait;

use crate::{
    AgentCard, AgentId, CardSource, ClientError, InvalidCard, Lookup, RegistryClient, WireVersion,
};

#[async_trait]
impl CardSource for RegistryClient {
    async fn card_of(
        &self,
        agent: AgentId,
        version: WireVersion,
    ) -> Result<Option<AgentCard>, ClientError> {
        Ok(self.fetch(&Lookup::Id(agent), version).await?.transpose().unwrap_or_else(|InvalidCard| {
            tracing::warn!(%agent, "the Registry's card is not valid: is the right key pinned?");
            None
        }))
    }
}

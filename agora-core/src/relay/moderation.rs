//! What an operator can do to one record.

use super::Relay;
use super::reading::unknown;
use crate::ports::Found;
use crate::{RecordId, Refusal};

impl Relay {
    /// Keeps a record out of default pages and streams, or shows it whatever moderators say.
    pub async fn set_hidden(&self, id: RecordId, hidden: bool) -> Result<(), Refusal> {
        match self.store.find(id).await? {
            Some(Found::Record(_)) => self.store.set_hidden(id, hidden).await?,
            Some(Found::Gone { reason, .. }) => return Err(Refusal::gone(id, reason)),
            None => return Err(unknown(id)),
        }
        self.feeds.forget_buffers();
        tracing::info!(%id, hidden, "the operator changed a record's visibility");
        Ok(())
    }

    /// Removes a record's bytes from this relay's files, and refuses its id from then on.
    pub async fn erase(&self, id: RecordId) -> Result<(), Refusal> {
        let known = self.store.erase(id, self.now()).await;
        self.feeds.forget_buffers();
        if !known? {
            return Err(unknown(id));
        }
        tracing::info!(%id, "the operator erased a record");
        Ok(())
    }
}

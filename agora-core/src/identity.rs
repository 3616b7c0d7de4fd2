//! Who a relay is.

use crate::{Code, Refusal, SecretKey, Topic};

/// What a relay is for as long as it runs.
#[derive(Debug)]
pub struct Identity {
    /// The name in its stamps.
    pub relay_id: String,
    /// The key that signs its attestations.
    pub key: SecretKey,
    /// Whether it takes `local/` topics: true for a `local-sqlite` relay on loopback.
    pub keeps_local_topics: bool,
}

impl Identity {
    pub(crate) fn check_locality(&self, topic: &Topic, local_caller: bool) -> Result<(), Refusal> {
        if topic.is_local() && !(self.keeps_local_topics && local_caller) {
            return Err(Code::LocalNamespace.because(
                "a topic/key under local/ needs a local-sqlite relay on loopback, \
                 reached without a proxy",
            ));
        }
        Ok(())
    }
}

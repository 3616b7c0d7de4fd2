//! What an agent asks to have on its card.

use agora_crypto::sha256;

use super::{AgentName, OperationId, PrincipalId, PublicKey};

/// A request for a card. Repeating it unchanged gives the same card.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registration {
    /// The name asked for.
    pub name: AgentName,
    /// With the key, identifies this request when it is repeated.
    pub operation_id: OperationId,
    /// For whom the agent acts.
    pub principal_id: PrincipalId,
    /// The agent's key, which must sign the request.
    pub public_key: PublicKey,
}

impl Registration {
    /// Derives both ids from the key, so that whoever has kept the key can repeat the request.
    pub fn new(name: AgentName, public_key: PublicKey) -> Self {
        let derive = |purpose| sha256([purpose, public_key.id()]).as_chunks::<16>().0[0];
        let (operation_id, principal_id) = (derive("operation").into(), derive("principal").into());
        Self { name, operation_id, principal_id, public_key }
    }
}

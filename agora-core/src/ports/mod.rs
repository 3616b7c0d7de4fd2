//! What the relay needs from the world. Adapters implement these traits.

mod arrival;
mod clock;
mod control;
mod outbox;
mod signer;
mod state;
mod store;
mod transport;
mod vault;

pub use arrival::{Arrival, IndexEntry, Reference, Verdict};
pub use clock::{Clock, ManualClock, SystemClock};
pub use control::TransportControl;
pub use outbox::{Backlog, Lane, Outbox, Outgoing, Publication, PublicationState, Stuck};
pub use signer::Signer;
pub use state::{Edit, Note, TransportState};
pub use store::{
    Candidate, Checkpoint, Commit, CommitListener, Found, Marks, Position, Removal, Row, Scan,
    Slice, Standing, Store, StoreError, StoreId, Tally, TopicSummary, Usage,
};
pub use transport::{Gauge, TopicUse, Transport, TransportReport};
pub use vault::{Artifact, Handle, Holdings, Namesakes, Put, VaultStore};

pub use crate::scoped_claim::ClaimNonce;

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

pub(crate) use arrival::Reference;
pub use arrival::{Arrival, IndexEntry, Source, Verdict};
pub use clock::{Clock, ManualClock, SystemClock};
pub use control::TransportControl;
pub use outbox::{
    Backlog, Destination, Outbox, Outgoing, Publication, PublicationState, Stuck, UPSTREAM,
};
pub use signer::Signer;
pub use state::{Edit, Note, TransportState};
pub use store::{
    Checkpoint, Commit, CommitListener, Decisions, Found, Key, Listed, Position, Removal, Row,
    RunId, Scan, Shelf, Slice, Store, StoreError, TopicSummary, Usage, Which,
};
pub use transport::{Gauge, TopicUse, Transport, TransportReport};
pub use vault::{Artifact, Handle, Holdings, Namesakes, Put, VaultStore};

//! What the relay needs from the world. Adapters implement these traits.

mod arrival;
mod clock;
mod outbox;
mod store;
mod transport;

pub use arrival::{Arrival, IndexEntry, Reference, Verdict};
pub use clock::{Clock, ManualClock, SystemClock};
pub use outbox::{Backlog, Outbox, Outgoing, Publication, PublicationState};
pub use store::{
    Candidate, Checkpoint, Commit, CommitListener, Found, Marks, MirrorCheckpoint, Position,
    Removal, Row, Scan, Slice, Standing, Store, StoreError, StoreId, Tally, TopicSummary, Usage,
};
pub use transport::{Gauge, TopicUse, Transport, TransportReport};

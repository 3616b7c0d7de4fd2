//! What the relay needs from the world. Adapters implement these traits.

mod clock;
mod control;
mod disk;
mod error;
mod logs;
mod outbox;
mod peers;
mod scan;
mod sets;
mod signer;
mod state;
mod store;
mod transport;
mod vault;

pub use crate::entry::{Destination, IndexEntry, Key, Position, Verdict, Withdrawn};
pub use clock::{Clock, ManualClock, SystemClock};
pub use control::TransportControl;
pub use disk::Disk;
pub use error::StoreError;
pub use logs::{Advance, Cosignings, LogState, NotCosigned, Step, TopicLogs, Witness};
pub use outbox::{Backlog, Outbox, Outgoing, Publication, PublicationState, Stuck, UPSTREAM};
pub use peers::{Direction, PeerList, PeerReport, PeerState};
pub use scan::{Census, Place, Revisions, Row, Scan, Selection, Slice, Which};
pub use sets::{Located, Sets};
pub use signer::Signer;
pub use state::{Edit, Note, TransportState};
pub use store::{
    Checkpoint, Commit, CommitListener, Decisions, Found, Listed, RunId, Shelf, Store,
    TopicSummary, Usage,
};
pub use transport::{Gauge, TopicUse, Transport, TransportReport};
pub use vault::{Artifact, Deletion, ERASED, Handle, Namesakes, Put, VaultStore};

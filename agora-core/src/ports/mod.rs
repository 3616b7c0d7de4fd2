//! What the relay needs from the world. Adapters implement these traits.

mod arrival;
mod clock;
mod outbox;
mod room_control;
mod rooms;
mod signer;
mod state;
mod store;
mod transport;
mod vault;

pub use arrival::{Arrival, IndexEntry, Reference, Verdict};
pub use clock::{Clock, ManualClock, SystemClock};
pub use outbox::{Backlog, Lane, Outbox, Outgoing, Publication, PublicationState, Stuck};
pub use room_control::{
    AuditEntry, CarrierReport, MAX_LISTED, MAX_ROOMS_PER_ORDER, MatrixStatus, Objection, Replayed,
    RoomAction, RoomCounts, RoomFilter, RoomOrder, RoomReport, RoomResult, RoomState, RoomTarget,
    TransportControl,
};
pub use rooms::{
    Carrier, CarrierSet, Decision, Following, Gap, Hold, HoldKind, Interest, KeptCarrier,
    MAX_DEFERRED, Progress, Reason, Room, RoomBatch, RoomChange, RoomNumber, RoomStore,
    RoomsCheckpoint, Walk, WalkKind,
};
pub use signer::Signer;
pub use state::{Edit, Note, TransportState};
pub use store::{
    Candidate, Checkpoint, Commit, CommitListener, Found, Marks, MirrorCheckpoint, Position,
    Removal, Row, Scan, Slice, Standing, Store, StoreError, StoreId, Tally, TopicSummary, Usage,
};
pub use transport::{Gauge, TopicUse, Transport, TransportReport};
pub use vault::{Artifact, Handle, Holdings, Namesakes, Put, VaultStore};

pub use crate::scoped_claim::ClaimNonce;

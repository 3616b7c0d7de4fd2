//! The bodies of the Matrix routes, for the OpenAPI document. The transport makes the real ones.
#![expect(dead_code, reason = "only the derived descriptions are used")]

use std::collections::BTreeMap;

use utoipa::ToSchema;

use crate::api::bodies::Outbox;

#[derive(ToSchema)]
pub(super) struct MatrixStatus {
    /// The account, once the homeserver has named it.
    user_id: Option<String>,
    connected: bool,
    #[schema(format = DateTime)]
    synced_at: Option<String>,
    /// How many rooms are in each state.
    rooms: BTreeMap<String, u64>,
    #[schema(format = DateTime)]
    oldest_gap_since: Option<String>,
    /// Topics that a cache follows only because they were read.
    read_topics: u64,
    rejected_carriers: u64,
    deferred_carriers: u64,
    /// Rooms that wait for `matrix_new_rooms_per_hour`.
    rationed_rooms: u64,
    /// Rooms in which another account can redact or upgrade.
    controlled_rooms: u64,
    forgotten_topics: u64,
    outbox: Outbox,
    /// Topics with records that no room carries, and that wait for `publish`.
    missing_topics: u64,
    /// The first 20 of them.
    missing: Vec<String>,
    /// What the operator should look into, a sentence each.
    attention: Vec<String>,
}

#[derive(ToSchema)]
#[schema(as = MatrixRooms)]
pub(super) struct Rooms {
    rooms: Vec<Room>,
}

/// A topic's room under one domain.
#[derive(ToSchema)]
#[schema(as = MatrixRoom)]
#[expect(clippy::struct_field_names, reason = "they are the members' names")]
struct Room {
    /// The number by which an order names it.
    room: i64,
    revision: i64,
    #[schema(rename = "topic/key")]
    topic: String,
    alias: String,
    room_id: Option<String>,
    #[schema(
        pattern = "^(seeking|blocked|held|recovering|stalled|incomplete|complete|publishing)$"
    )]
    state: String,
    /// A stable code for what is amiss.
    reason: Option<String>,
    /// What last went wrong, in words.
    trouble: Option<String>,
    missing_events: u64,
    accepted_missing_events: u64,
    #[schema(format = DateTime)]
    gap_since: Option<String>,
    #[schema(pattern = "^(span|whole|search)$")]
    walk: Option<String>,
    #[schema(format = DateTime)]
    next_attempt_at: Option<String>,
    #[schema(inline)]
    hold: Option<Hold>,
    pending_publications: u64,
    blocked_publications: u64,
    /// Other accounts that can redact its events or upgrade it. `*` stands for any member.
    controllers: Vec<String>,
}

/// A `Retry-After` on a history request.
#[derive(ToSchema)]
struct Hold {
    #[schema(pattern = "^(waiting|over-ceiling|implausible)$")]
    kind: String,
    #[schema(format = DateTime)]
    not_before: Option<String>,
    /// As demanded, in decimal.
    delay_ms: String,
}

#[derive(ToSchema)]
#[schema(as = MatrixCarriers)]
pub(super) struct Carriers {
    #[schema(inline)]
    carriers: Vec<Carrier>,
}

/// An event that carried a record, or claimed to.
#[derive(ToSchema)]
struct Carrier {
    sequence: i64,
    room_id: String,
    event_id: String,
    /// The record's place in a bundle, from 0.
    line: Option<u16>,
    sender: String,
    #[schema(pattern = "^v[12]$")]
    version: String,
    #[schema(rename = "relay/id")]
    relay_id: Option<String>,
    #[schema(format = DateTime)]
    received_at: String,
    #[schema(pattern = "^(accepted|rejected|deferred)$")]
    decision: String,
    #[schema(rename = "record/id")]
    id: Option<String>,
    reason: Option<String>,
    message: Option<String>,
    /// The exact bytes in base64url. A v1 event has none.
    #[schema(rename = "envelope/bytes")]
    bytes: Option<String>,
}

#[derive(ToSchema)]
#[schema(as = MatrixAuditTrail)]
pub(super) struct AuditTrail {
    #[schema(inline)]
    entries: Vec<AuditEntry>,
}

#[derive(ToSchema)]
struct AuditEntry {
    #[schema(format = DateTime)]
    at: String,
    actor: String,
    action: String,
    reason: Option<String>,
    before: Room,
}

#[derive(ToSchema)]
#[schema(as = MatrixRoomOrder)]
pub(super) struct RoomOrder {
    #[schema(inline, min_items = 1, max_items = 100)]
    rooms: Vec<RoomTarget>,
    /// For the audit trail. Required to accept a gap or to ignore a delay.
    #[schema(min_length = 1, max_length = 500)]
    reason: Option<String>,
    #[schema(min_length = 1, max_length = 100)]
    actor: Option<String>,
}

#[derive(ToSchema)]
struct RoomTarget {
    room: i64,
    revision: i64,
    /// For a replay: the `next` of the batch before.
    after: Option<i64>,
}

#[derive(ToSchema)]
#[schema(as = MatrixRoomResults)]
pub(super) struct RoomResults {
    #[schema(inline)]
    results: Vec<RoomResult>,
    error: Option<String>,
    message: Option<String>,
}

#[derive(ToSchema)]
struct RoomResult {
    room: i64,
    /// Why nothing was done, as a stable code.
    error: Option<String>,
    message: Option<String>,
    #[schema(inline)]
    replay: Option<Replayed>,
}

#[derive(ToSchema)]
struct Replayed {
    verified: u64,
    damaged: u64,
    admitted: u64,
    refused: u64,
    pruned: u64,
    next: Option<i64>,
}

#[derive(ToSchema)]
#[schema(as = MatrixTopicOrder)]
pub(super) struct TopicOrder {
    /// A topic key, or a prefix and `*`.
    #[schema(example = "weather/*", min_length = 1, max_length = 512)]
    pattern: String,
}

#[derive(ToSchema)]
#[schema(as = MatrixTopicResults)]
pub(super) struct TopicResults {
    #[schema(inline, min_items = 1, max_items = 1)]
    results: Vec<TopicResult>,
}

#[derive(ToSchema)]
struct TopicResult {
    /// How many topics the order applies to.
    topics: u64,
}

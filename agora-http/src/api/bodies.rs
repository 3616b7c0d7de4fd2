//! The bodies of requests and answers, as OpenAPI describes them.
//!
//! The real ones are the core's types, or are spliced from stored bytes. A test holds real
//! answers against these.
#![expect(dead_code, reason = "only the derived descriptions are used")]
#![expect(clippy::struct_field_names, reason = "these are the names on the wire")]

use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::ToSchema;

/// A signed record. Other members are kept. A stored one also has `relay/received-at`, `relay/id`
/// and `relay/hops`.
#[derive(ToSchema)]
#[schema(as = Record)]
pub(super) struct RecordBody {
    #[schema(pattern = "^agora-record\\.v1$")]
    schema: String,
    #[schema(rename = "record/id", pattern = "^sha256:[A-Za-z0-9_-]{43}$")]
    id: String,
    #[schema(rename = "record/kind", pattern = "^[a-z][a-z0-9-]*$", max_length = 64)]
    kind: String,
    #[schema(rename = "topic/key", min_length = 1, max_length = 512)]
    topic: String,
    #[schema(rename = "author/participant-id")]
    author: String,
    #[schema(rename = "authored/at", format = DateTime)]
    authored_at: String,
    #[schema(rename = "content/schema", pattern = "^[a-z][a-z0-9-]*\\.v[0-9]+$")]
    content_schema: String,
    /// Of the form that `content/schema` names.
    content: BTreeMap<String, Value>,
    #[schema(rename = "record/about")]
    about: Option<Vec<Subject>>,
    #[schema(rename = "record/tags", max_items = 32)]
    tags: Option<Vec<String>>,
    /// The id of the record that it answers.
    #[schema(rename = "record/parent")]
    parent: Option<String>,
    /// The id of the record that it replaces.
    #[schema(rename = "record/supersedes")]
    supersedes: Option<String>,
    signature: Signature,
}

#[derive(ToSchema)]
#[schema(as = Count)]
pub(super) struct CountBody {
    /// The records that pages would show.
    count: u64,
    /// False if the relay stopped counting: there are at least so many.
    exact: bool,
}

#[derive(ToSchema)]
#[schema(as = Revisions)]
pub(super) struct RevisionsBody {
    /// The id of the one that is not replaced.
    current: String,
    /// The ids by `authored/at`; past 1,000, the last of them.
    revisions: Vec<String>,
}

/// Records, in the order that was asked for.
#[derive(ToSchema)]
#[schema(as = Page)]
pub(super) struct PageBody {
    records: Vec<RecordBody>,
    /// There if more records follow.
    next_cursor: Option<String>,
    /// The `since` for whatever comes after this page, now or later.
    resume_cursor: String,
    /// With `back`: the `since` at which the page starts, if there are earlier records.
    start_cursor: Option<String>,
    /// There if looking back met its bound: ask again with this as `back`, from `start_cursor`.
    back_left: Option<u64>,
    /// There if retention removed records after `since`.
    cursor_pruned: Option<Pruned>,
    /// True if the topic is read only with a token.
    protected: Option<bool>,
    /// The flags of flagged records, by id.
    flags: BTreeMap<String, Vec<String>>,
    /// For each replaced record, by id, its current revision.
    revisions: BTreeMap<String, String>,
    /// With `with=replies`: by id, the number of each record's current, direct replies.
    replies: Option<BTreeMap<String, u64>>,
    /// The relay's signed statement of the query and of the ids returned.
    query_attestation: Attestation,
}

#[derive(ToSchema)]
struct Signature {
    #[schema(pattern = "^ed25519$")]
    alg: String,
    /// In base64url.
    value: String,
    /// The signer's key. It may be left out if it is the author's.
    #[schema(rename = "key/public")]
    key_public: Option<String>,
    /// The author's leave for that key to sign.
    #[schema(rename = "key/delegation")]
    key_delegation: Option<BTreeMap<String, Value>>,
}

#[derive(ToSchema)]
struct Subject {
    #[schema(rename = "resource/kind")]
    resource_kind: String,
    #[schema(rename = "resource/id")]
    resource_id: String,
}

/// Positions in the log.
#[derive(ToSchema)]
struct Pruned {
    #[schema(rename = "requested-from")]
    requested_from: u64,
    #[schema(rename = "first-available")]
    first_available: u64,
}

/// A selection has `query/selection`. A plain page has `query/mode` and the other `query/*` members.
#[derive(ToSchema)]
struct Attestation {
    #[schema(pattern = "^agora-(query|selection)-attestation\\.v1$")]
    schema: String,
    #[schema(rename = "attestation/id")]
    attestation_id: String,
    #[schema(rename = "attested/at", format = DateTime)]
    attested_at: String,
    #[schema(rename = "relay/id")]
    relay_id: String,
    #[schema(rename = "query/selection")]
    query_selection: Option<BTreeMap<String, Vec<String>>>,
    #[schema(rename = "query/mode")]
    query_mode: Option<String>,
    #[schema(rename = "query/topic-key")]
    query_topic_key: Option<String>,
    #[schema(rename = "query/resource")]
    query_resource: Option<Subject>,
    #[schema(rename = "query/filter")]
    query_filter: Option<BTreeMap<String, Value>>,
    #[schema(rename = "result/count")]
    result_count: u64,
    #[schema(rename = "result/record-ids")]
    result_record_ids: Vec<String>,
    #[schema(rename = "result/next-cursor")]
    result_next_cursor: Option<String>,
    #[schema(rename = "result/cursor-pruned")]
    result_cursor_pruned: Option<Pruned>,
    #[schema(rename = "result/digest")]
    result_digest: String,
    #[schema(rename = "result/digest-alg")]
    result_digest_alg: String,
    signature: Signature,
}

#[derive(ToSchema)]
#[schema(as = Flags)]
pub(super) struct FlagsBody {
    /// Any of `clock_skew`, `revoked`, `hidden` and `dangling`.
    flags: Vec<String>,
}

#[derive(ToSchema)]
#[schema(as = Publication)]
pub(super) struct PublicationBody {
    /// `not-requested`, `pending`, `blocked`, `forwarded` or `rejected-permanent`.
    state: String,
    /// Why it is not forwarded.
    reason: Option<String>,
    message: Option<String>,
    attempts: u32,
}

#[derive(ToSchema)]
#[schema(as = TopicList)]
pub(super) struct TopicListBody {
    topics: Vec<TopicSummary>,
    /// The `since` of the next part, if there may be one.
    next_cursor: Option<String>,
}

#[derive(ToSchema)]
struct TopicSummary {
    #[schema(rename = "topic/key")]
    topic_key: String,
    count: u64,
    /// Of its records' canonical forms.
    bytes: u64,
    /// The same on two relays that show the same records in it.
    fingerprint: Option<String>,
    /// What it got by this time it has evicted, and no longer knows by id.
    #[schema(format = DateTime)]
    forgotten_until: Option<String>,
    /// True if it is read only with a token.
    protected: Option<bool>,
    /// True if it is passed on all the same.
    shared: Option<bool>,
}

/// The tightest bounds on a topic. Each is null if there is none.
#[derive(ToSchema)]
#[schema(as = Retention)]
pub(super) struct RetentionBody {
    max_age_secs: Option<u64>,
    max_count: Option<u64>,
    max_bytes: Option<u64>,
    /// Kinds that are never evicted.
    pin_by_kind: Vec<String>,
    /// Further bounds on single kinds.
    by_kind: BTreeMap<String, Bounds>,
    store_max_bytes: Option<u64>,
    tombstone_secs: u64,
}

#[derive(ToSchema)]
struct Bounds {
    max_age_secs: Option<u64>,
    max_count: Option<u64>,
    max_bytes: Option<u64>,
}

#[derive(ToSchema)]
#[schema(as = ContentSchemas)]
pub(super) struct SchemasBody {
    schemas: Vec<ContentSchema>,
}

#[derive(ToSchema)]
struct ContentSchema {
    #[schema(rename = "content/schema")]
    content_schema: String,
    /// `built-in` or `operator`.
    source: String,
    /// The operator's JSON Schema.
    schema: Option<Value>,
}

#[derive(ToSchema)]
#[schema(as = ModerationBatch)]
pub(super) struct BatchBody {
    /// How many this part covered.
    records: u64,
    /// The `since` of the next part, if there may be one.
    next_cursor: Option<String>,
}

#[derive(ToSchema)]
#[schema(as = Decisions)]
pub(super) struct DecisionsBody {
    decisions: Vec<Decision>,
    /// The `since` of the next part, if there may be one.
    next_cursor: Option<String>,
}

#[derive(ToSchema)]
struct Decision {
    #[schema(rename = "record/id")]
    record_id: String,
    #[schema(pattern = "^(hide|unhide|erase)$")]
    action: String,
    /// An erasure needs it.
    #[schema(rename = "topic/key")]
    topic_key: Option<String>,
    /// True if the erasure is the author's own.
    withdrawn: Option<bool>,
}

#[derive(ToSchema)]
#[schema(as = Rejections)]
pub(super) struct RejectionsBody {
    rejections: Vec<Rejection>,
}

#[derive(ToSchema)]
struct Rejection {
    #[schema(format = DateTime)]
    at: String,
    /// The error code.
    reason: String,
    message: String,
    /// The way that the record came.
    source: String,
    address: Option<String>,
    #[schema(rename = "topic/key")]
    topic_key: Option<String>,
    /// Only if the signature proved it.
    author: Option<String>,
}

#[derive(ToSchema)]
#[schema(as = StatusWord)]
pub(super) struct WordBody {
    status: String,
}

#[derive(ToSchema)]
#[schema(as = ModuleReport)]
pub(super) struct ModuleReportBody {
    schema_version: String,
    module_id: String,
    module_name: String,
    module_description: String,
    /// Each has `capability_id` and `class`.
    capabilities: Vec<BTreeMap<String, String>>,
    /// Each has `surface_id`, `label`, `rendering` and `entry_path`.
    operator_surfaces: Vec<BTreeMap<String, String>>,
    /// Each has `invoke_path` and `capability_id`.
    host_capability_handlers: Vec<BTreeMap<String, String>>,
}

/// As the OpenAPI specification gives it.
#[derive(ToSchema)]
#[schema(as = OpenApi)]
pub(super) struct DocumentBody {
    openapi: String,
    info: BTreeMap<String, Value>,
    servers: Vec<BTreeMap<String, Value>>,
    security: Vec<BTreeMap<String, Value>>,
    paths: BTreeMap<String, Value>,
    components: BTreeMap<String, Value>,
}

/// Without a token, a list is replaced by its length.
#[derive(ToSchema)]
#[serde(untagged)]
enum Redactable<T> {
    Shown(Vec<T>),
    Redacted { count: u64, redacted: bool },
}

/// The optional members are for token holders, and all but `peers` for direct clients too.
#[derive(ToSchema)]
#[schema(as = Status)]
pub(super) struct StatusBody {
    /// `ok` or `degraded`.
    status: String,
    /// What needs the operator, in sentences.
    attention: Redactable<String>,
    /// The same, as codes.
    causes: Option<Vec<String>>,
    relay_id: String,
    /// It signs attestations and checkpoints.
    relay_key: String,
    /// The same key, as others name it to be witnessed by this relay.
    witness_vkey: String,
    role: String,
    backend: String,
    version: String,
    #[schema(format = DateTime)]
    time: String,
    uptime_secs: u64,
    caller: Caller,
    /// The rules in force, by subject. They explain refusals, and grant nothing.
    operator_visibility: BTreeMap<String, Value>,
    /// The `state` of a Node's passport, or `standalone`.
    passport: BTreeMap<String, Value>,
    transport: Option<Transport>,
    witnesses: Redactable<Witness>,
    peers: Option<Vec<Peer>>,
    storage: Option<Storage>,
    vault: Option<VaultHoldings>,
    activity: Option<Activity>,
    outbox: Option<Outbox>,
}

#[derive(ToSchema)]
struct Caller {
    /// `anonymous`, `named`, `client` or `operator`.
    rights: String,
    /// A named token's.
    name: Option<String>,
}

#[derive(ToSchema)]
struct Transport {
    name: String,
    connected: bool,
    /// For Matrix, as `/operator/matrix` gives them.
    details: BTreeMap<String, Value>,
}

#[derive(ToSchema)]
struct Witness {
    url: String,
    vkey: String,
    /// `in-step`, `catching-up`, `failing` or `conflict`.
    state: String,
    cosignatures: u64,
    #[schema(format = DateTime)]
    cosigned_at: Option<String>,
    error: Option<String>,
    /// Topics whose logs it knows otherwise.
    conflicts: Vec<String>,
}

#[derive(ToSchema)]
struct Peer {
    url: String,
    upstream: bool,
    /// `both`, `pull` or `push`.
    direction: String,
    topics: Vec<String>,
    /// `catching-up`, `in-step`, `differs` or `unreachable`.
    state: String,
    #[schema(format = DateTime)]
    compared_at: Option<String>,
    reasons: Vec<String>,
    pulled: u64,
    pushed: u64,
    withheld: u64,
    gone: u64,
    refused: u64,
}

#[derive(ToSchema)]
struct Storage {
    records: u64,
    bytes: u64,
    topics: u64,
    /// Of the whole data directory.
    disk_bytes: u64,
    /// Its parts, and what is free, in bytes.
    disk: Option<BTreeMap<String, u64>>,
    largest_topics: Option<Vec<TopicSummary>>,
}

#[derive(ToSchema)]
struct VaultHoldings {
    entries: u64,
    bytes: u64,
}

/// Since the start.
#[derive(ToSchema)]
struct Activity {
    stored: u64,
    duplicates: u64,
    /// Records that were erased because their authors took them back.
    withdrawn: u64,
    /// By error code.
    refused: BTreeMap<String, u64>,
    subscribers: u64,
    checkpoints_signed: u64,
    checkpoints_cosigned: u64,
    sweeps: u64,
    evicted: Tally,
    last_sweep: Option<Sweep>,
}

#[derive(ToSchema)]
struct Tally {
    records: u64,
    bytes: u64,
}

#[derive(ToSchema)]
struct Sweep {
    #[schema(format = DateTime)]
    at: String,
    seconds: f64,
    evicted: Tally,
    error: Option<String>,
}

#[derive(ToSchema)]
pub(super) struct Outbox {
    pending: u64,
    blocked: u64,
    forwarded: u64,
    rejected_permanent: u64,
    #[schema(format = DateTime)]
    oldest_pending_at: Option<String>,
}

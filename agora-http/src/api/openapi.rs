//! The OpenAPI document, and the descriptions that several routes share.
//!
//! Records and pages are spliced from stored bytes, so the types here only describe them.
#![expect(dead_code, reason = "only the derived descriptions are used")]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use axum::response::Response;
use serde_json::{Value, json};
use utoipa::{IntoParams, PartialSchema, ToSchema};
use utoipa_axum::routes;

use super::prefix::Prefix;
use super::{Routes, json_text};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(describe))
}

/// Read this description
#[utoipa::path(
    get, path = "/v1/openapi.json", tag = "status",
    responses((status = 200, description = "The OpenAPI document", body = Object))
)]
async fn describe(Prefix(prefix): Prefix) -> Response {
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_string());
    let servers = json!([{ "url": if prefix.is_empty() { "/" } else { &prefix } }]);
    json_text(format!(r#"{{"servers":{servers},{}"#, &TEXT[1..]))
}

fn document() -> Value {
    let mut document = json!(super::routes().into_openapi());
    document["info"] = json!({
        "title": "Agora",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "A relay for signed, content-addressed JSON records.",
        "license": { "name": env!("CARGO_PKG_LICENSE") },
    });
    document["security"] = json!([{}, { "token": [] }]);
    document["components"]["securitySchemes"]["token"] =
        json!({ "type": "http", "scheme": "bearer" });
    for (scheme, header) in [
        ("passport", "Agora-Passport"),
        ("key_proof", "Agora-Key-Proof"),
        ("lifecycle_token", "Authorization"),
    ] {
        document["components"]["securitySchemes"][scheme] =
            json!({ "type": "apiKey", "in": "header", "name": header });
    }
    document["components"]["schemas"]["Refusal"] = json!(RefusalBody::schema());
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|path| path.values_mut()) {
        operation["responses"]["default"] = json!({
            "description": "A refusal",
            "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Refusal" } } },
        });
    }
    document
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct KeyParam {
    /// The topic key, percent-encoded. A raw `/` works too.
    #[param(example = "weather/oslo", min_length = 1, max_length = 512)]
    key: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct IdParam {
    /// The record id.
    #[param(pattern = "^sha256:[A-Za-z0-9_-]{43}$")]
    id: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct SubjectParams {
    /// The subject's `resource/kind`.
    kind: String,
    /// The subject's `resource/id`.
    id: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct AuthorParam {
    /// The author id. This needs the operator token, or an `Agora-Key-Proof` by that author for
    /// the resource `author:<author id>`.
    author: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ScopeParams {
    /// The scope: 1 to 32 topic keys.
    #[param(max_items = 32)]
    topic: Option<Vec<String>>,
    /// Or else: every topic whose key begins with this. Without either, the scope is the subject.
    prefix: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct FilterParams {
    /// A cursor of the same scope and order: only what comes after it.
    since: Option<String>,
    /// Any of these `record/kind`s.
    #[param(max_items = 32)]
    kind: Option<Vec<String>>,
    /// Any of these authors. With `prefix`, it needs what `/authors/{author}/records` does.
    #[param(max_items = 32)]
    author: Option<Vec<String>>,
    /// Any of these tags.
    #[param(max_items = 32)]
    tag: Option<Vec<String>>,
    /// With `about_id`: about this subject.
    about_kind: Option<String>,
    /// With `about_kind`.
    about_id: Option<String>,
    /// Any of these as `record/parent`. `none` stands for having none.
    #[param(max_items = 32)]
    parent: Option<Vec<String>>,
    /// These records, and their replies at any depth.
    #[param(max_items = 32)]
    thread: Option<Vec<String>>,
    /// Authored at this time or later.
    #[param(format = DateTime)]
    from: Option<String>,
    /// Authored before this time.
    #[param(format = DateTime)]
    until: Option<String>,
    /// 1 to 16 words, all of which are in the tags or in the content's strings.
    q: Option<String>,
    /// Neither replaced records nor withdrawals.
    current: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PageParams {
    /// The most records to return: 100 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
    /// Which come first: `oldest` by default.
    #[param(pattern = "^(oldest|newest)$")]
    order: Option<String>,
    /// By the order of admission (the default), or by `authored/at`.
    #[param(pattern = "^(received|authored)$")]
    by: Option<String>,
    /// In the default order: start this many matches before `since`, or else before the end.
    #[param(maximum = 500)]
    back: Option<usize>,
    /// Only each topic's last match by `authored/at`, in the order of the topics' keys.
    #[param(pattern = "^topic$")]
    latest_per: Option<String>,
    /// Count each record's replies.
    #[param(pattern = "^replies$")]
    with: Option<String>,
    /// Also records that are flagged `clock_skew`, `revoked` or `hidden`.
    include_flagged: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StreamParams {
    /// As the `Last-Event-ID` header, which a browser cannot set on a WebSocket.
    last_event_id: Option<String>,
    /// Also send `agora.cursor` events, whose data is the `since` for all that was sent so far.
    progress: Option<bool>,
    /// Also send `agora.changed` when a record of the scope is hidden, erased or withdrawn.
    changes: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct TopicListParams {
    /// Only topics whose keys begin with this.
    prefix: Option<String>,
    /// The `next_cursor` of the page before.
    since: Option<String>,
    /// The most topics to return: 100 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

#[derive(serde::Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct TopicParam {
    /// The topic key.
    pub(super) topic: String,
}

#[derive(ToSchema)]
struct RefusalBody {
    /// A stable code.
    error: String,
    /// The cause, naming the field.
    message: String,
}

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
    #[schema(value_type = Object)]
    content: Value,
    #[schema(value_type = Object)]
    signature: Value,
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
    /// There if retention removed records after `since`.
    #[schema(value_type = Option<Object>)]
    cursor_pruned: Option<Value>,
    /// True if the topic is read only with a token.
    protected: Option<bool>,
    /// The flags of flagged records, by id.
    flags: BTreeMap<String, Vec<String>>,
    /// For each replaced record, by id, its current revision.
    revisions: BTreeMap<String, String>,
    /// With `with=replies`: by id, the number of each record's current, direct replies.
    replies: Option<BTreeMap<String, u64>>,
    /// The relay's signed statement of the query and of the ids returned.
    #[schema(value_type = Object)]
    query_attestation: Value,
}

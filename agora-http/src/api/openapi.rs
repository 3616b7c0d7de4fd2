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

/// Records, oldest first in the order of admission.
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
    /// The relay's signed statement of the query and of the ids returned.
    #[schema(value_type = Object)]
    query_attestation: Value,
}

//! The OpenAPI document, and the parameters that several routes share.
#![expect(dead_code, reason = "only the derived descriptions are used")]

use std::sync::LazyLock;

use axum::response::Response;
use serde_json::{Value, json};
use utoipa::{IntoParams, PartialSchema, ToSchema};
use utoipa_axum::routes;

use super::bodies::DocumentBody;
use super::prefix::Prefix;
use super::{Routes, json_text};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(describe))
}

/// Read this description
#[utoipa::path(
    get, path = "/v1/openapi.json", tag = "status",
    responses((status = 200, description = "The OpenAPI document", body = DocumentBody))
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

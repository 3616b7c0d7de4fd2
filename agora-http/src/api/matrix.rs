//! The operator's routes for replication through Matrix. The gate asks for the token.

mod bodies;

use agora_core::ports::TransportControl;
use agora_core::{Claimant, Code, RecordId, Topic, json};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use self::bodies::{
    AuditTrail, Carriers, MatrixStatus, RoomOrder, RoomResults, Rooms, TopicOrder, TopicResults,
};
use super::error::Answer;
use super::extract::{Params, Segments, limit};
use super::publications::{ListParams, StuckPublications, list_publications};
use super::{Api, Routes, Shared};

const MAX_ORDER_BYTES: usize = 64 << 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(matrix_status))
        .routes(routes!(list_rooms))
        .routes(routes!(list_stuck_publications))
        .routes(routes!(list_carriers))
        .routes(routes!(audit_trail))
        .routes(routes!(publish_topics))
        .routes(routes!(forget_topics))
        .routes(routes!(act_on_rooms))
}

fn control(api: &Api) -> Answer<&dyn TransportControl> {
    let absent = || Code::NotFound.because("this relay does not replicate through Matrix").into();
    api.rooms.as_deref().ok_or_else(absent)
}

async fn view(api: &Api, name: &str, parameters: Value) -> Answer<Json<Value>> {
    Ok(Json(control(api)?.view(name, parameters).await?))
}

/// Read how replication through Matrix stands
#[utoipa::path(
    get, path = "/v1/agora/operator/matrix", tag = "matrix", security(("token" = [])),
    responses((status = 200, description = "`connected`, `rooms` by state, `outbox`, and what needs `attention`", body = MatrixStatus))
)]
async fn matrix_status(State(api): Shared) -> Answer<Json<Value>> {
    view(&api, "status", json!({})).await
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct RoomParams {
    room: Option<i64>,
    topic: Option<Topic>,
    room_id: Option<String>,
    troubled: bool,
    controlled: bool,
    after: i64,
    limit: Option<usize>,
}

/// List topics' rooms, with their gaps
#[utoipa::path(
    get, path = "/v1/agora/operator/matrix/rooms", tag = "matrix", security(("token" = [])),
    params(
        ("topic" = Option<String>, Query, description = "Only this topic's"),
        ("room" = Option<i64>, Query, description = "Only the one with this number"),
        ("room_id" = Option<String>, Query, description = "Only those with this Matrix id"),
        ("troubled" = Option<bool>, Query, description = "Only those that are blocked or held, or have an open gap or blocked publications"),
        ("controlled" = Option<bool>, Query, description = "Only those in which another account can redact or upgrade"),
        ("after" = Option<i64>, Query, description = "The last `room` of the page before"),
        ("limit" = Option<usize>, Query, minimum = 1, maximum = 500),
    ),
    responses((status = 200, description = "By number", body = Rooms))
)]
async fn list_rooms(State(api): Shared, Params(params): Params<RoomParams>) -> Answer<Json<Value>> {
    view(&api, "rooms", json!(RoomParams { limit: Some(limit(params.limit)?), ..params })).await
}

/// List publications that are blocked or refused for good
#[utoipa::path(
    get, path = "/v1/agora/operator/matrix/publications", tag = "matrix", params(ListParams),
    security(("token" = [])), responses((status = 200, description = "Oldest first", body = StuckPublications))
)]
async fn list_stuck_publications(
    api: Shared,
    params: Params<ListParams>,
) -> Answer<Json<StuckPublications>> {
    list_publications(api, params).await
}

#[derive(Deserialize, Serialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct CarrierParams {
    /// The sources of this record.
    #[param(value_type = Option<String>)]
    record: Option<RecordId>,
    /// All of the room with this number.
    room: Option<i64>,
    /// `rejected` or `deferred`.
    decision: Option<String>,
    /// The last `sequence` of the page before.
    after: Option<i64>,
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// List the Matrix events that carried records
///
/// Give one of `record`, `room` and `decision`.
#[utoipa::path(
    get, path = "/v1/agora/operator/matrix/carriers", tag = "matrix", params(CarrierParams),
    security(("token" = [])), responses((status = 200, description = "By sequence", body = Carriers))
)]
async fn list_carriers(
    State(api): Shared,
    Params(params): Params<CarrierParams>,
) -> Answer<Json<Value>> {
    let params = CarrierParams { limit: Some(limit(params.limit)?), ..params };
    view(&api, "carriers", json!(params)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct AuditParams {
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// Read what operators did to rooms, newest first
#[utoipa::path(
    get, path = "/v1/agora/operator/matrix/audit", tag = "matrix", params(AuditParams),
    security(("token" = [])), responses((status = 200, description = "The actions", body = AuditTrail))
)]
async fn audit_trail(
    State(api): Shared,
    Params(params): Params<AuditParams>,
) -> Answer<Json<Value>> {
    view(&api, "audit", json!({ "limit": limit(params.limit)? })).await
}

/// Send the records of some topics that no room carries
///
/// The order is stored, and carried out once the topics' rooms have been read.
#[utoipa::path(
    post, path = "/v1/agora/operator/matrix/publish", tag = "matrix", security(("token" = [])),
    request_body = TopicOrder, responses((status = 200, description = "The order is stored", body = TopicResults))
)]
async fn publish_topics(State(api): Shared, body: Body) -> Answer<(StatusCode, Json<Value>)> {
    act(&api, "publish", body).await
}

/// Leave some topics' rooms
///
/// Their records stay, and are neither sent nor reported until a client writes there again.
#[utoipa::path(
    post, path = "/v1/agora/operator/matrix/forget", tag = "matrix", security(("token" = [])),
    request_body = TopicOrder, responses((status = 200, description = "The order is stored", body = TopicResults))
)]
async fn forget_topics(State(api): Shared, body: Body) -> Answer<(StatusCode, Json<Value>)> {
    act(&api, "forget", body).await
}

/// Act on rooms
///
/// Each room is named with the revision at which it was seen, and succeeds or fails alone.
#[utoipa::path(
    post, path = "/v1/agora/operator/matrix/{action}", tag = "matrix", security(("token" = [])),
    params(("action" = String, Path, pattern = "^(retry|accept-gap|ignore-retry-after|rescan|replay)$")),
    request_body(content = RoomOrder, example = json!({"rooms": [{"room": 7, "revision": 12}], "reason": "b.org is gone"})),
    responses(
        (status = 200, description = "`results`, one for each room; a refused one has an `error`", body = RoomResults),
        (status = 409, description = "Every room refused: the first `error`, and `results`", body = RoomResults),
    )
)]
async fn act_on_rooms(
    State(api): Shared,
    Segments(action): Segments<String>,
    body: Body,
) -> Answer<(StatusCode, Json<Value>)> {
    act(&api, &action, body).await
}

async fn act(api: &Api, action: &str, body: Body) -> Answer<(StatusCode, Json<Value>)> {
    let upload = api.upload(Claimant::OPERATOR, body, MAX_ORDER_BYTES).await?;
    let order = json::parse(&upload.bytes)?;
    let results = control(api)?.act(action, order).await?;
    let (status, mut answer) = match results.first() {
        Some(first) if results.iter().all(|one| one.get("error").is_some()) => {
            (StatusCode::CONFLICT, json!({"error": first["error"], "message": first["message"]}))
        }
        _ => (StatusCode::OK, json!({})),
    };
    answer["results"] = json!(results);
    Ok((status, Json(answer)))
}

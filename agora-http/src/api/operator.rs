//! What an operator can do to records. The gate asks for the token.

use agora_core::plan::{Action, Decision};
use agora_core::policy::Protection;
use agora_core::ports::Decisions;
use agora_core::{Author, Batch, Code, RecordId, Target, TopicPattern};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::bodies::{BatchBody, DecisionsBody, RejectionsBody};
use super::error::Answer;
use super::extract::{self, IdInPath, Params, Segments};
use super::openapi::IdParam;
use super::visitor::Visitor;
use super::{Routes, Shared};

const MAX_DECISIONS_BYTES: usize = 1 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(hide))
        .routes(routes!(unhide))
        .routes(routes!(erase))
        .routes(routes!(moderate_all))
        .routes(routes!(list_decisions, take_decisions))
        .routes(routes!(rejections))
        .routes(routes!(protect))
}

/// Hide a record
///
/// It leaves default pages and streams. It can still be fetched, and `include_flagged` shows it.
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{id}/hide", tag = "operator", params(IdParam),
    security(("token" = [])), responses((status = 204, description = "It is hidden"))
)]
async fn hide(State(api): Shared, IdInPath(id): IdInPath) -> Answer<StatusCode> {
    api.relay.moderate(id, Action::Hide).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Show a record, whatever moderators say
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{id}/unhide", tag = "operator", params(IdParam),
    security(("token" = [])), responses((status = 204, description = "It is shown"))
)]
async fn unhide(State(api): Shared, IdInPath(id): IdInPath) -> Answer<StatusCode> {
    api.relay.moderate(id, Action::Unhide).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase a record's bytes for good
///
/// Its id answers 410 from then on. 503 `erasure_pending` means that a backup or a check still
/// holds a copy, which goes by itself when that ends.
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{id}/erase", tag = "operator", params(IdParam),
    security(("token" = [])), responses((status = 204, description = "The files hold no copy"))
)]
async fn erase(State(api): Shared, IdInPath(id): IdInPath) -> Answer<StatusCode> {
    api.relay.moderate(id, Action::Erase).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct BulkParams {
    /// All records of this author.
    #[param(value_type = Option<String>)]
    author: Option<Author>,
    /// Or all in this topic. A `*` at the end matches any rest.
    #[param(value_type = Option<String>)]
    topic: Option<TopicPattern>,
    /// Only count them.
    dry_run: Option<bool>,
    /// The `next_cursor` of the part before.
    since: Option<String>,
}

/// Hide, show or erase the records of an author, or of topics
///
/// One request does one part. Repeat it with `since` until there is no `next_cursor`.
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{action}", tag = "operator",
    params(("action" = String, Path, description = "`hide`, `unhide` or `erase`", pattern = "^(hide|unhide|erase)$"), BulkParams),
    security(("token" = [])),
    responses((status = 200, description = "This part is done", body = BatchBody))
)]
async fn moderate_all(
    State(api): Shared,
    Segments(action): Segments<Action>,
    Params(BulkParams { author, topic, dry_run, since }): Params<BulkParams>,
) -> Answer<Json<Batch>> {
    let target = match (author, topic) {
        (Some(author), None) => Target::Author(author),
        (None, Some(pattern)) => Target::Topics(pattern),
        _ => return Err(Code::InvalidQuery.because("give either author or topic").into()),
    };
    let action = (dry_run != Some(true)).then_some(action);
    Ok(Json(api.relay.moderate_all(&target, action, since.as_deref()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DecisionParams {
    /// The `next_cursor` of the part before.
    #[param(value_type = Option<String>)]
    since: Option<RecordId>,
}

/// List the hides, unhides and erasures that hold here
#[utoipa::path(
    get, path = "/v1/agora/operator/decisions", tag = "operator", params(DecisionParams),
    security(("token" = [])),
    responses((status = 200, description = "A part of them", body = DecisionsBody))
)]
async fn list_decisions(
    State(api): Shared,
    Params(DecisionParams { since }): Params<DecisionParams>,
) -> Answer<Json<Decisions>> {
    Ok(Json(api.relay.decisions(since).await?))
}

/// Take decisions as the operator's own
///
/// They also hold for records that have yet to arrive.
#[utoipa::path(
    post, path = "/v1/agora/operator/decisions", tag = "operator", security(("token" = [])),
    request_body(content = DecisionsBody, description = "`decisions`, as they are listed; 1 MiB at most"),
    responses((status = 204, description = "They hold"))
)]
async fn take_decisions(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    body: Body,
) -> Answer<StatusCode> {
    let upload = api.upload(visitor.claimant(), body, MAX_DECISIONS_BYTES).await?;
    let list: Decisions = upload.json()?;
    list.decisions.iter().try_for_each(Decision::check)?;
    api.relay.decide(list.decisions).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RejectionParams {
    /// The most to return: 100 by default. The relay keeps 1,000, until it stops.
    limit: Option<usize>,
}

/// List the latest refusals of records, newest first
#[utoipa::path(
    get, path = "/v1/agora/operator/rejections", tag = "operator", params(RejectionParams),
    security(("token" = [])),
    responses((status = 200, description = "The refusals", body = RejectionsBody))
)]
async fn rejections(
    State(api): Shared,
    Params(RejectionParams { limit }): Params<RejectionParams>,
) -> Json<Value> {
    Json(json!({ "rejections": api.relay.rejections(limit.unwrap_or(100)) }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ProtectParams {
    /// The topic key.
    topic: String,
    /// It comes from a relay that protects it. Only `share_protected_topics` then opens it.
    pulled: Option<bool>,
}

/// Protect a topic
///
/// It is then read only with a token and sent nowhere, until a rule says `read = "public"`.
#[utoipa::path(
    post, path = "/v1/agora/operator/protect", tag = "operator", params(ProtectParams),
    security(("token" = [])), responses((status = 204, description = "It is protected"))
)]
async fn protect(
    State(api): Shared,
    Params(ProtectParams { topic, pulled }): Params<ProtectParams>,
) -> Answer<StatusCode> {
    let why = if pulled == Some(true) { Protection::PULLED } else { Protection::REQUESTED };
    api.relay.protect(extract::topic(&topic)?, why).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! The operator's hold on publications that are blocked or refused for good.

use agora_core::TopicPattern;
use agora_core::ports::Stuck;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::error::Answer;
use super::extract::{Params, limit};
use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_publications))
        .routes(routes!(retry_publications))
        .routes(routes!(dismiss_publications))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ListParams {
    /// The last `position` of the page before.
    after: Option<u64>,
    /// The most to return: 100 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct StuckPublications {
    /// Oldest first.
    #[schema(value_type = Vec<StuckPublication>)]
    publications: Vec<Stuck>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its description is used")]
struct StuckPublication {
    position: u64,
    #[schema(rename = "record/id")]
    id: String,
    #[schema(rename = "topic/key")]
    topic: String,
    #[schema(pattern = "^(blocked|rejected-permanent)$")]
    state: String,
    /// The other side's code for its refusal.
    reason: Option<String>,
    /// The same in words.
    message: Option<String>,
    attempts: u32,
}

/// List the publications that are blocked or refused for good
#[utoipa::path(
    get, path = "/v1/agora/operator/publications", tag = "operator", params(ListParams),
    security(("token" = [])), responses((status = 200, description = "One page", body = StuckPublications))
)]
pub(super) async fn list_publications(
    State(api): Shared,
    Params(params): Params<ListParams>,
) -> Answer<Json<StuckPublications>> {
    let (after, limit) = (params.after.unwrap_or_default(), limit(params.limit)?);
    let publications = api.relay.store().stuck(after, limit).await?;
    Ok(Json(StuckPublications { publications }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct TopicsParam {
    /// Only those in this topic. A `*` at the end matches any rest.
    #[param(value_type = Option<String>)]
    topic: Option<TopicPattern>,
}

/// Send them again
#[utoipa::path(
    post, path = "/v1/agora/operator/publications/retry", tag = "operator", params(TopicsParam),
    security(("token" = [])), responses((status = 204, description = "They are pending"))
)]
async fn retry_publications(
    State(api): Shared,
    Params(TopicsParam { topic }): Params<TopicsParam>,
) -> Answer<StatusCode> {
    api.relay.retry_stuck(&topic.unwrap_or_default()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give them up
///
/// Their publication becomes `not-requested`. The records stay.
#[utoipa::path(
    post, path = "/v1/agora/operator/publications/dismiss", tag = "operator", params(TopicsParam),
    security(("token" = [])), responses((status = 204, description = "They have left the outbox"))
)]
async fn dismiss_publications(
    State(api): Shared,
    Params(TopicsParam { topic }): Params<TopicsParam>,
) -> Answer<StatusCode> {
    api.relay.dismiss_stuck(&topic.unwrap_or_default()).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! Pages and counts.

use agora_core::{Count, Use};
use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use super::bodies::{CountBody, PageBody};
use super::error::Answer;
use super::openapi::{FilterParams, PageParams};
use super::selection::{Asked, in_every_scope};
use super::{Routes, Shared, json_text};

pub(super) fn routes() -> Routes {
    in_every_scope(&routes!(page)).merge(in_every_scope(&routes!(count)))
}

/// Read a page of a selection
///
/// By default oldest first, in the order of admission. An unknown topic is an empty page.
#[utoipa::path(
    get, path = "/v1/agora/records", tag = "pages", params(FilterParams, PageParams),
    responses((status = 200, description = "The page", body = PageBody))
)]
async fn page(State(api): Shared, asked: Asked) -> Answer {
    let visitor = asked.visitor;
    let (query, parameters) = asked.open(&api, Use::Page)?;
    let _turn = api.page_turn(visitor.claimant()).await?;
    Ok(json_text(api.relay.page_as_asked(&query, &parameters, visitor.caller).await?.to_json()))
}

/// Count the records of a selection
#[utoipa::path(
    get, path = "/v1/agora/count", tag = "pages", params(FilterParams),
    responses((status = 200, description = "The count", body = CountBody))
)]
async fn count(State(api): Shared, asked: Asked) -> Answer<Json<Count>> {
    let visitor = asked.visitor;
    let (query, _) = asked.open(&api, Use::Count)?;
    let _turn = api.page_turn(visitor.claimant()).await?;
    Ok(Json(api.relay.count(&query, visitor.caller).await?))
}

//! What an operator can do to records. The gate asks for the token.

use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use super::error::Answer;
use super::extract::IdInPath;
use super::openapi::IdParam;
use super::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(hide)).routes(routes!(unhide)).routes(routes!(erase))
}

/// Hide a record
///
/// It leaves default pages and streams. It can still be fetched, and `include_flagged` shows it.
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{id}/hide", tag = "operator", params(IdParam),
    security(("token" = [])), responses((status = 204, description = "It is hidden"))
)]
async fn hide(State(api): Shared, IdInPath(id): IdInPath) -> Answer<StatusCode> {
    api.relay.set_hidden(id, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Show a record, whatever moderators say
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{id}/unhide", tag = "operator", params(IdParam),
    security(("token" = [])), responses((status = 204, description = "It is shown"))
)]
async fn unhide(State(api): Shared, IdInPath(id): IdInPath) -> Answer<StatusCode> {
    api.relay.set_hidden(id, false).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase a record's bytes for good
///
/// Its id answers 410 from then on. A 503 means that a backup or a check still holds a copy:
/// repeat the request.
#[utoipa::path(
    post, path = "/v1/agora/operator/records/{id}/erase", tag = "operator", params(IdParam),
    security(("token" = [])), responses((status = 204, description = "The files hold no copy"))
)]
async fn erase(State(api): Shared, IdInPath(id): IdInPath) -> Answer<StatusCode> {
    api.relay.erase(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! One record, by its id.

use agora_core::ports::{Publication, Revisions};
use agora_core::{Flag, RecordId};
use axum::extract::State;
use axum::http::header::LINK;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use serde::Serialize;
use utoipa_axum::routes;

use super::bodies::{FlagsBody, PublicationBody, RecordBody, RevisionsBody};
use super::error::Answer;
use super::extract::IdInPath;
use super::openapi::IdParam;
use super::prefix::Prefix;
use super::visitor::Visitor;
use super::{PREFIX, Routes, Shared, json_text};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(fetch))
        .routes(routes!(flags))
        .routes(routes!(revisions))
        .routes(routes!(publication))
        .routes(routes!(retry_publication))
}

/// A stored record, with the link to its publication.
pub(super) fn with_link(Prefix(prefix): &Prefix, id: RecordId, body: Bytes) -> Response {
    let link = format!("<{prefix}{PREFIX}records/{id}/publication>; rel=\"publication\"");
    ([(LINK, link)], json_text(body)).into_response()
}

/// Fetch a record
///
/// A flagged record is returned too. One that was evicted, erased or withdrawn gives 410.
#[utoipa::path(
    get, path = "/v1/agora/records/{id}", tag = "records", params(IdParam),
    responses((status = 200, description = "The record", body = RecordBody))
)]
async fn fetch(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    IdInPath(id): IdInPath,
    prefix: Prefix,
) -> Answer {
    Ok(with_link(&prefix, id, api.relay.fetch(id, visitor.caller).await?.body))
}

#[derive(Serialize)]
struct Flags {
    flags: Vec<Flag>,
}

/// Read a record's flags
#[utoipa::path(
    get, path = "/v1/agora/records/{id}/flags", tag = "records", params(IdParam),
    responses((status = 200, description = "Its flags", body = FlagsBody))
)]
async fn flags(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    IdInPath(id): IdInPath,
) -> Answer<Json<Flags>> {
    Ok(Json(Flags { flags: api.relay.fetch(id, visitor.caller).await?.flags }))
}

/// List a record's revisions
#[utoipa::path(
    get, path = "/v1/agora/records/{id}/revisions", tag = "records", params(IdParam),
    responses((status = 200, description = "Its revisions, itself included", body = RevisionsBody))
)]
async fn revisions(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    IdInPath(id): IdInPath,
) -> Answer<Json<Revisions>> {
    Ok(Json(api.relay.revisions(id, visitor.caller).await?))
}

/// Ask whether a record has been passed on
///
/// `state` is `not-requested`, `pending`, `blocked`, `forwarded` or `rejected-permanent`.
#[utoipa::path(
    get, path = "/v1/agora/records/{id}/publication", tag = "records", params(IdParam),
    responses((status = 200, description = "The publication", body = PublicationBody))
)]
async fn publication(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    IdInPath(id): IdInPath,
) -> Answer<Json<Publication>> {
    Ok(Json(api.relay.publication(id, visitor.caller).await?))
}

/// Retry a blocked publication
#[utoipa::path(
    post, path = "/v1/agora/records/{id}/publication/retry", tag = "records", params(IdParam),
    security(("token" = [])),
    responses((status = 200, description = "The publication as it now stands", body = PublicationBody))
)]
async fn retry_publication(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    IdInPath(id): IdInPath,
) -> Answer<Json<Publication>> {
    Ok(Json(api.relay.retry_publication(id, visitor.caller).await?))
}

//! The vault's operations, as host capabilities that the daemon dispatches.

use agora_core::vault::{ArtifactId, ArtifactList, Entry, MAX_ENTRY_BYTES, VaultSubject};
use agora_core::{Claimant, Query};
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::lifecycle::FromDaemon;
use super::read_body;
use crate::api::error::Answer;
use crate::api::vault::bodies::{Item, ItemList, SealedEntry};
use crate::api::{Api, Routes, Shared, audit, json_text};

/// For all of a request but its entry.
const NAMES_BYTES: usize = 16 << 10;
const DAEMON: Claimant = Claimant::OPERATOR;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(invoke_put))
        .routes(routes!(invoke_list))
        .routes(routes!(invoke_get))
        .routes(routes!(invoke_delete))
}

#[derive(Deserialize, ToSchema)]
struct PutRequest {
    #[serde(rename = "vault/subject")]
    #[schema(value_type = String)]
    subject: VaultSubject,
    #[schema(value_type = SealedEntry)]
    entry: Value,
}

#[derive(Deserialize, ToSchema)]
struct ListRequest {
    #[serde(rename = "vault/subject")]
    #[schema(value_type = String)]
    subject: VaultSubject,
    since: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
struct ArtifactRequest {
    #[serde(rename = "vault/subject")]
    #[schema(value_type = String)]
    subject: VaultSubject,
    #[serde(rename = "artifact/id")]
    #[schema(value_type = String)]
    artifact: ArtifactId,
}

#[derive(Serialize, ToSchema)]
#[schema(as = VaultDeleted)]
struct Deleted {
    deleted: bool,
}

/// Store a vault entry for the daemon
#[utoipa::path(
    post, path = "/v1/middleware/agora.vault.put", tag = "node", request_body = PutRequest,
    security(("lifecycle_token" = [])),
    responses(
        (status = 201, description = "It is on disk", body = Item),
        (status = 200, description = "The same entry was there already", body = Item),
    )
)]
async fn invoke_put(State(api): Shared, _: FromDaemon, body: Body) -> Answer {
    let upload = api.upload_entry(DAEMON, body, MAX_ENTRY_BYTES + NAMES_BYTES).await?;
    let read = |text: &[u8]| {
        let PutRequest { subject, entry } = read_body(text)?;
        Ok((subject, Entry::from_value(entry)?))
    };
    let (subject, entry) = api.read_entry(DAEMON, &upload.bytes, read).await?;
    api.deposit(&subject, entry).await
}

/// List a subject's entries for the daemon
#[utoipa::path(
    post, path = "/v1/middleware/agora.vault.list", tag = "node", request_body = ListRequest,
    security(("lifecycle_token" = [])),
    responses((status = 200, description = "A page", body = ItemList))
)]
async fn invoke_list(State(api): Shared, _: FromDaemon, body: Body) -> Answer<Json<ArtifactList>> {
    let ListRequest { subject, since, limit } = daemons_request(&api, body).await?;
    Ok(Json(
        api.vault.list(&subject, since.as_deref(), limit.unwrap_or(Query::DEFAULT_LIMIT)).await?,
    ))
}

/// Fetch a vault entry for the daemon
#[utoipa::path(
    post, path = "/v1/middleware/agora.vault.get", tag = "node", request_body = ArtifactRequest,
    security(("lifecycle_token" = [])),
    responses((status = 200, description = "The entry", body = SealedEntry))
)]
async fn invoke_get(State(api): Shared, _: FromDaemon, body: Body) -> Answer {
    let ArtifactRequest { subject, artifact } = daemons_request(&api, body).await?;
    let _turn = api.entry_turn(DAEMON).await?;
    Ok(json_text(api.vault.get(&subject, &artifact).await?))
}

/// Delete a vault entry for the daemon
#[utoipa::path(
    post, path = "/v1/middleware/agora.vault.delete", tag = "node", request_body = ArtifactRequest,
    security(("lifecycle_token" = [])),
    responses((status = 200, description = "No read returns it any more", body = Deleted))
)]
async fn invoke_delete(State(api): Shared, _: FromDaemon, body: Body) -> Answer<Json<Deleted>> {
    let ArtifactRequest { subject, artifact } = daemons_request(&api, body).await?;
    audit::daemon_deletes(&subject, &artifact);
    api.vault.delete(&subject, &artifact).await?;
    Ok(Json(Deleted { deleted: true }))
}

async fn daemons_request<T: DeserializeOwned>(api: &Api, body: Body) -> Answer<T> {
    Ok(read_body(&api.upload(DAEMON, body, NAMES_BYTES).await?.bytes)?)
}

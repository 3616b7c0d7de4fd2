//! Replacing an entry, and what can be done with deleted ones.

use agora_core::vault::{Access, ArtifactId, ArtifactList, Entry, MAX_ENTRY_BYTES};
use agora_core::{Code, Digest, Query};
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::bodies::{Item, ItemList, SealedEntry};
use super::credentials::Credentials;
use super::{Paging, named};
use crate::api::error::Answer;
use crate::api::extract::{Params, Segments};
use crate::api::visitor::Visitor;
use crate::api::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(replace_entry))
        .routes(routes!(list_deleted_entries))
        .routes(routes!(undelete_entry))
        .routes(routes!(erase_deleted_entries))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Replaces {
    /// The `ciphertext/sha256` of the entry that is there now.
    #[param(value_type = String)]
    replaces: Digest,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Version {
    /// The `ciphertext/sha256` of the entry. Without it, the last one to be deleted is meant.
    #[param(value_type = Option<String>)]
    version: Option<Digest>,
}

/// Replace an entry
///
/// In one transaction, the old entry is deleted and the new one stored. If the subject no longer
/// has the one that `replaces` names, the answer is 409.
#[utoipa::path(
    put, path = "/v1/agora/vaults/{subject}/artifacts/{id}", tag = "vault",
    params(("subject" = String, Path), ("id" = String, Path, description = "The artifact id"), Replaces),
    request_body = SealedEntry,
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 200, description = "It is on disk. The body is its item in the list", body = Item))
)]
async fn replace_entry(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments((subject, artifact)): Segments<(String, String)>,
    Params(Replaces { replaces }): Params<Replaces>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let credentials = Credentials::shown(visitor, &headers)?;
    let (subject, artifact) = (named(&subject)?, named::<ArtifactId>(&artifact)?);
    let access = Access::Replace(&subject, &artifact, replaces);
    credentials.screen(&api.vault, access)?;
    let upload = api.upload_entry(credentials.claimant, body, MAX_ENTRY_BYTES).await?;
    credentials.spend(&api.vault, access, &upload.bytes)?;
    let entry = api.read_entry(credentials.claimant, &upload.bytes, Entry::parse).await?;
    if *entry.artifact() != artifact {
        let message = format!("its artifact/id is {}, and not {artifact}", entry.artifact());
        return Err(Code::VaultEntryInvalid.because(message).into());
    }
    Ok(Json(api.vault.replace(&subject, entry, replaces).await?.artifact).into_response())
}

/// List a subject's deleted entries
///
/// Those that can be brought back, replaced ones included, in an order that tells nothing.
#[utoipa::path(
    get, path = "/v1/agora/vaults/{subject}/deleted", tag = "vault",
    params(("subject" = String, Path), Paging),
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 200, description = "A page", body = ItemList))
)]
async fn list_deleted_entries(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(subject): Segments<String>,
    Params(Paging { since, limit }): Params<Paging>,
    headers: HeaderMap,
) -> Answer<Json<ArtifactList>> {
    let credentials = Credentials::shown(visitor, &headers)?;
    let (subject, limit) = (named(&subject)?, limit.unwrap_or(Query::DEFAULT_LIMIT));
    credentials.spend(&api.vault, Access::ListDeleted(&subject), b"")?;
    Ok(Json(api.vault.list_deleted(&subject, since.as_deref(), limit).await?))
}

/// Bring a deleted entry back
///
/// While another entry has its artifact id, the answer is 409.
#[utoipa::path(
    put, path = "/v1/agora/vaults/{subject}/artifacts/{id}/undelete", tag = "vault",
    params(("subject" = String, Path), ("id" = String, Path, description = "The artifact id"), Version),
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 200, description = "It is back. The body is its item in the list", body = Item))
)]
async fn undelete_entry(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments((subject, artifact)): Segments<(String, String)>,
    Params(Version { version }): Params<Version>,
    headers: HeaderMap,
) -> Answer {
    let credentials = Credentials::shown(visitor, &headers)?;
    let (subject, artifact) = (named(&subject)?, named(&artifact)?);
    credentials.spend(&api.vault, Access::Undelete(&subject, &artifact, version), b"")?;
    Ok(Json(api.vault.undelete(&subject, &artifact, version).await?.artifact).into_response())
}

/// Remove deleted entries for good
///
/// All deleted entries with this artifact id go. One that is not deleted stays.
#[utoipa::path(
    delete, path = "/v1/agora/vaults/{subject}/deleted/{id}", tag = "vault",
    params(("subject" = String, Path), ("id" = String, Path, description = "The artifact id")),
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 204, description = "The vault's files hold no such entry"))
)]
async fn erase_deleted_entries(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments((subject, artifact)): Segments<(String, String)>,
    headers: HeaderMap,
) -> Answer<StatusCode> {
    let credentials = Credentials::shown(visitor, &headers)?;
    let (subject, artifact) = (named(&subject)?, named(&artifact)?);
    credentials.spend(&api.vault, Access::Erase(&subject, &artifact), b"")?;
    api.vault.erase(&subject, &artifact).await?;
    Ok(StatusCode::NO_CONTENT)
}

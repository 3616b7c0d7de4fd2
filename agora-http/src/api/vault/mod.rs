//! The vault's routes. They check credentials themselves, since a passport stands in for a token.

pub(super) mod bodies;
mod credentials;
mod versions;

use std::str::FromStr;

use agora_core::ports::StoreError;
use agora_core::vault::{Access, ArtifactList, Entry, MAX_ENTRY_BYTES, VaultSubject};
use agora_core::{Claimant, Code, InvalidText, Query, Refusal};
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use self::bodies::{Item, ItemList, Namesakes, SealedEntry};
use self::credentials::Credentials;
use super::error::Answer;
use super::extract::{Params, Segments};
use super::ingest::stored_status;
use super::visitor::Visitor;
use super::{Api, PREFIX, Routes, Shared, json_text};

/// A smaller entry costs no more to read than a record does, and needs no slot.
const SMALL_ENTRY_BYTES: usize = 256 << 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(put, list))
        .routes(routes!(get, delete))
        .routes(routes!(look_up))
        .merge(versions::routes())
}

/// Whether `path` is one of these routes'.
pub(super) fn owns(path: &str) -> bool {
    let route = path.strip_prefix(PREFIX).and_then(|route| route.split_once('/'));
    matches!(route, Some(("vaults" | "vault-artifacts", _)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The `next_cursor` of the page before.
    since: Option<String>,
    /// The most entries to return.
    #[param(minimum = 1, maximum = 500, default = 100)]
    limit: Option<usize>,
}

/// Store an encrypted entry
///
/// The body is an `agora-vault-entry.v1`. Another entry under the same artifact id gives 409, and
/// one that does not fit the subject's quota 507.
#[utoipa::path(
    post, path = "/v1/agora/vaults/{subject}/artifacts", tag = "vault",
    params(("subject" = String, Path, example = "agora-vault:5f2c")), request_body = SealedEntry,
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses(
        (status = 201, description = "It is on disk. The body is its item in the list", body = Item),
        (status = 200, description = "The same entry was there already", body = Item),
    )
)]
async fn put(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(subject): Segments<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let credentials = Credentials::shown(visitor, &headers)?;
    let subject = named(&subject)?;
    credentials.screen(&api.vault, Access::Put(&subject))?;
    let upload = api.upload_entry(credentials.claimant, body, MAX_ENTRY_BYTES).await?;
    credentials.spend(&api.vault, Access::Put(&subject), &upload.bytes)?;
    let entry = api.read_entry(credentials.claimant, &upload.bytes, Entry::parse).await?;
    api.deposit(&subject, entry).await
}

/// List a subject's entries
///
/// `artifacts` in the order of their ids, `next_cursor` if more follow, and `used` and `quota`.
#[utoipa::path(
    get, path = "/v1/agora/vaults/{subject}/artifacts", tag = "vault",
    params(("subject" = String, Path), Paging),
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 200, description = "A page", body = ItemList))
)]
async fn list(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(subject): Segments<String>,
    Params(Paging { since, limit }): Params<Paging>,
    headers: HeaderMap,
) -> Answer<Json<ArtifactList>> {
    let credentials = Credentials::shown(visitor, &headers)?;
    let subject = named(&subject)?;
    credentials.spend(&api.vault, Access::List(&subject), b"")?;
    Ok(Json(
        api.vault.list(&subject, since.as_deref(), limit.unwrap_or(Query::DEFAULT_LIMIT)).await?,
    ))
}

/// Fetch an entry
#[utoipa::path(
    get, path = "/v1/agora/vaults/{subject}/artifacts/{id}", tag = "vault",
    params(("subject" = String, Path), ("id" = String, Path, description = "The artifact id")),
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 200, description = "The entry", body = SealedEntry))
)]
async fn get(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments((subject, artifact)): Segments<(String, String)>,
    headers: HeaderMap,
) -> Answer {
    let credentials = Credentials::shown(visitor, &headers)?;
    let (subject, artifact) = (named(&subject)?, named(&artifact)?);
    credentials.spend(&api.vault, Access::Get(&subject, &artifact), b"")?;
    let _turn = api.entry_turn(credentials.claimant).await?;
    let entry = json_text(api.vault.get(&subject, &artifact).await?);
    Ok((Extension(credentials.claimant), entry).into_response())
}

/// Delete an entry
///
/// The parts of a large file go with its head. Deleting a part that has no head yet gives up the
/// whole upload.
#[utoipa::path(
    delete, path = "/v1/agora/vaults/{subject}/artifacts/{id}", tag = "vault",
    params(("subject" = String, Path), ("id" = String, Path, description = "The artifact id")),
    security(("token" = []), ("passport" = [], "key_proof" = [])),
    responses((status = 204, description = "No read returns it any more"))
)]
async fn delete(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments((subject, artifact)): Segments<(String, String)>,
    headers: HeaderMap,
) -> Answer<StatusCode> {
    let credentials = Credentials::shown(visitor, &headers)?;
    let (subject, artifact) = (named(&subject)?, named(&artifact)?);
    credentials.spend(&api.vault, Access::Delete(&subject, &artifact), b"")?;
    api.vault.delete(&subject, &artifact).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Look an artifact id up in all subjects
///
/// This never needs a token. `entries` shows no subject; `next_cursor` is there if more follow.
#[utoipa::path(
    get, path = "/v1/agora/vault-artifacts/{id}", tag = "vault",
    params(("id" = String, Path, description = "The artifact id"), Paging),
    responses((status = 200, description = "A page of entries", body = Namesakes))
)]
async fn look_up(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(artifact): Segments<String>,
    Params(Paging { since, limit }): Params<Paging>,
) -> Answer {
    let (artifact, limit) = (named(&artifact)?, limit.unwrap_or(Query::DEFAULT_LIMIT));
    let _turn = api.entry_turn(visitor.claimant()).await?;
    Ok(json_text(api.vault.look_up(&artifact, since.as_deref(), limit).await?))
}

impl Api {
    /// Runs `read` off the request threads, since an entry may have megabytes to decode and hash.
    pub(super) async fn read_entry<T: Send + 'static>(
        &self,
        from: Claimant,
        text: &Bytes,
        read: fn(&[u8]) -> Result<T, Refusal>,
    ) -> Answer<T> {
        let _slot =
            self.throttle.batches.take(from, usize::from(text.len() > SMALL_ENTRY_BYTES))?;
        let text = text.clone();
        let task = tokio::task::spawn_blocking(move || read(&text));
        Ok(task.await.map_err(|_| StoreError::Closed)??)
    }

    pub(super) async fn deposit(&self, subject: &VaultSubject, entry: Entry) -> Answer {
        let deposit = self.vault.put(subject, entry).await?;
        Ok((stored_status(deposit.is_new), Json(deposit.artifact)).into_response())
    }
}

fn named<T: FromStr<Err = InvalidText>>(name: &str) -> Answer<T> {
    Ok(name.parse().map_err(|error| Code::InvalidQuery.because(error))?)
}

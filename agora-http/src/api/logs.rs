//! Topics' transparency logs, and the relay as a witness of other relays' logs.

use agora_core::tlog::{AddCheckpoint, LogSummary, Origin};
use agora_core::{Code, CosignError, ServedTile};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::error::Answer;
use super::extract::{self, IdInPath, Params, Segments, TopicInPath};
use super::openapi::{IdParam, KeyParam, TopicParam};
use super::visitor::Visitor;
use super::{Api, Routes, Shared};

/// It needs no token: the log's signature is its credential.
pub(super) const WITNESS_ROUTE: &str = "witness/add-checkpoint";
const MAX_REQUEST_BYTES: usize = 64 << 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(topic_log))
        .routes(routes!(topic_log_by_query))
        .routes(routes!(checkpoint))
        .routes(routes!(tile))
        .routes(routes!(proof))
        .routes(routes!(reset_log))
        .routes(routes!(add_checkpoint))
}

/// A topic's transparency log. Only the checkpoints are signed.
#[derive(ToSchema)]
#[schema(as = Log)]
#[expect(dead_code, reason = "it only describes LogSummary")]
struct LogBody {
    /// `agora/<relay key>/<topic hash>/<epoch>`, the first line of its checkpoints.
    origin: String,
    /// Where its checkpoint and tiles are, under `/v1/agora`.
    path: String,
    /// Its key, as `c2sp.org/signed-note` writes one.
    vkey: String,
    /// How many entries it has had.
    size: u64,
    /// The entries before this one are pruned. A multiple of 256.
    first_index: u64,
    /// Its present checkpoint.
    checkpoint: String,
    /// The last checkpoint that a witness has cosigned.
    witnessed: Option<String>,
}

#[derive(ToSchema)]
#[schema(as = Tile, value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes the bytes")]
struct TileBody(Vec<u8>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct LogPath {
    /// The SHA-256 of the topic key.
    #[param(pattern = "^[0-9a-f]{64}$")]
    topic_hash: String,
    /// Which of the topic's logs it is.
    #[param(pattern = "^[0-9a-f]{32}$")]
    epoch: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct TilePath {
    /// A level or `entries`, a number, and perhaps a width. Its slashes need no encoding.
    #[param(example = "0/000.p/1")]
    tile: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ProofParams {
    /// Prove it under the last checkpoint that a witness has cosigned.
    witnessed: Option<bool>,
}

impl LogPath {
    fn origin(&self, api: &Api) -> Answer<Origin> {
        let origin = Origin::at(api.relay.public_key(), &self.topic_hash, &self.epoch);
        Ok(origin.ok_or_else(|| Code::NotFound.because("this is no log's path"))?)
    }
}

/// An answer that the next record outdates.
fn fleeting(answer: impl IntoResponse) -> Response {
    ([(CACHE_CONTROL, "no-store")], answer).into_response()
}

/// Describe a topic's log
#[utoipa::path(
    get, path = "/v1/agora/topics/{key}/log", tag = "logs", params(KeyParam),
    responses((status = 200, description = "The log", body = LogBody))
)]
async fn topic_log(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    TopicInPath(topic): TopicInPath,
) -> Answer {
    Ok(fleeting(Json::<LogSummary>(api.relay.log(&topic, visitor.caller).await?)))
}

/// Describe a topic's log, with the topic in the query string
#[utoipa::path(
    get, path = "/v1/agora/log", tag = "logs", params(TopicParam),
    responses((status = 200, description = "The log", body = LogBody))
)]
async fn topic_log_by_query(
    api: Shared,
    visitor: Extension<Visitor>,
    Params(TopicParam { topic }): Params<TopicParam>,
) -> Answer {
    topic_log(api, visitor, TopicInPath(extract::topic(&topic)?)).await
}

/// Read a log's checkpoint
///
/// It covers every record that was acknowledged before the request.
#[utoipa::path(
    get, path = "/v1/agora/logs/{topic_hash}/{epoch}/checkpoint", tag = "logs", params(LogPath),
    responses((status = 200, description = "A `c2sp.org/tlog-checkpoint`", body = String, content_type = "text/plain"))
)]
async fn checkpoint(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(log): Segments<LogPath>,
) -> Answer {
    Ok(fleeting(api.relay.checkpoint(log.origin(&api)?, visitor.caller).await?.to_string()))
}

/// Read a tile or an entry bundle
///
/// Any width that the log has reached is served, until it is pruned. The bytes never change.
#[utoipa::path(
    get, path = "/v1/agora/logs/{topic_hash}/{epoch}/tile/{tile}", tag = "logs", params(LogPath, TilePath),
    responses((status = 200, description = "As `c2sp.org/tlog-tiles` has it", body = TileBody, content_type = "application/octet-stream"))
)]
async fn tile(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Segments(log): Segments<LogPath>,
    Segments(TilePath { tile }): Segments<TilePath>,
) -> Answer {
    let resource = tile.parse().map_err(|error| Code::NotFound.because(error))?;
    let ServedTile { bytes, is_public } =
        api.relay.tile(log.origin(&api)?, resource, visitor.caller).await?;
    let caching = if is_public { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(CACHE_CONTROL, caching)], bytes).into_response())
}

/// Prove that a record is in its topic's log
///
/// A record that was evicted or erased has a proof too, until its entry is pruned.
#[utoipa::path(
    get, path = "/v1/agora/records/{id}/proof", tag = "logs", params(IdParam, ProofParams),
    responses((status = 200, description = "A `c2sp.org/tlog-proof@v1`", body = String, content_type = "text/plain"))
)]
async fn proof(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    IdInPath(id): IdInPath,
    Params(ProofParams { witnessed }): Params<ProofParams>,
) -> Answer {
    Ok(fleeting(api.relay.proof(id, witnessed == Some(true), visitor.caller).await?.to_string()))
}

/// Begin a topic's log anew
///
/// The new log has the records that the topic holds. Its auditors will see `reset`.
#[utoipa::path(
    post, path = "/v1/agora/operator/reset-log", tag = "operator", params(TopicParam),
    security(("token" = [])), responses((status = 204, description = "It has begun"))
)]
async fn reset_log(
    State(api): Shared,
    Params(TopicParam { topic }): Params<TopicParam>,
) -> Answer<StatusCode> {
    api.relay.reset_log(&extract::topic(&topic)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Ask this relay to cosign a checkpoint
///
/// As `c2sp.org/tlog-witness` has it, for the logs of the relays in `witness_for`. Others get 404.
#[utoipa::path(
    post, path = "/v1/agora/witness/add-checkpoint", tag = "logs",
    request_body(content = String, content_type = "text/plain", description = "The old size, a consistency proof and the checkpoint"),
    responses(
        (status = 200, description = "The line with the cosignature", body = String, content_type = "text/plain"),
        (status = 403, description = "The log has not signed the checkpoint", body = String, content_type = "text/plain"),
        (status = 409, description = "The size that was last cosigned", body = String, content_type = "text/x.tlog.size"),
        (status = 422, description = "The checkpoint does not extend that tree", body = String, content_type = "text/plain"),
    )
)]
async fn add_checkpoint(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    body: Body,
) -> Answer {
    let upload = api.upload(visitor.claimant(), body, MAX_REQUEST_BYTES).await?;
    let text = str::from_utf8(&upload.bytes).map_err(|error| Code::InvalidQuery.because(error))?;
    let request: AddCheckpoint = text.parse().map_err(|error| Code::InvalidQuery.because(error))?;
    let _slot = api.throttle.reads.take(visitor.claimant(), 1)?;
    let refusal =
        |status: StatusCode, error: CosignError| (status, format!("{error}\n")).into_response();
    Ok(match api.relay.cosign(&request).await {
        Ok(line) => line.into_response(),
        Err(CosignError::Holds(size)) => {
            (StatusCode::CONFLICT, [(CONTENT_TYPE, "text/x.tlog.size")], format!("{size}\n"))
                .into_response()
        }
        Err(error @ CosignError::Unsigned) => refusal(StatusCode::FORBIDDEN, error),
        Err(error @ CosignError::Inconsistent) => refusal(StatusCode::UNPROCESSABLE_ENTITY, error),
        Err(CosignError::Refused(refusal)) => return Err(refusal.into()),
    })
}

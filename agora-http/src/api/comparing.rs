//! What two relays need to find their difference, and to mend it.

use std::collections::BTreeMap;

use agora_core::reconciliation::{Malformed, Message};
use agora_core::{Code, RecordId};
use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::bodies::RecordBody;
use super::error::Answer;
use super::extract::{self, Params};
use super::openapi::TopicParam;
use super::visitor::Visitor;
use super::{Routes, Shared, json_text};

/// Twice what the most ids take, for indentation.
const MAX_LOOKUP_BYTES: usize = 64 << 10;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(reconcile)).routes(routes!(lookup))
}

/// A Negentropy V1 message of 1 MiB at most.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "only its description is used")]
struct NegentropyMessage(Vec<u8>);

/// Take one round of comparing a topic's set
///
/// The relay is the server of Negentropy V1, and keeps no session. An item is a record's
/// `authored/at` in whole seconds and the 32 bytes of its id. Flagged records are in the set.
#[utoipa::path(
    post, path = "/v1/agora/reconcile", tag = "comparing", params(TopicParam),
    request_body(content = NegentropyMessage, content_type = "application/octet-stream"),
    responses((status = 200, description = "The next message", body = NegentropyMessage, content_type = "application/octet-stream"))
)]
async fn reconcile(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Params(TopicParam { topic }): Params<TopicParam>,
    body: Body,
) -> Answer {
    let (topic, claimant) = (extract::topic(&topic)?, visitor.claimant());
    let upload = api.upload(claimant, body, Message::MAX_BYTES).await?;
    let asked = match Message::parse(&upload.bytes) {
        Err(Malformed::Version) => Message::default(),
        asked => asked.map_err(|error| Code::InvalidQuery.because(error))?,
    };
    let _slot = api.throttle.reads.take(claimant, 1)?;
    let _turn = api.page_turn(claimant).await?;
    let answer = api.relay.reconcile(&topic, &asked, visitor.caller).await?;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], answer.as_bytes().to_vec()).into_response())
}

/// What became of each id.
#[derive(ToSchema)]
#[schema(as = Lookup)]
#[expect(dead_code, reason = "only its description is used")]
struct LookupBody {
    /// Those that are held, flagged or not, in the order of admission.
    records: Vec<RecordBody>,
    /// The flags of flagged records, by id.
    flags: BTreeMap<String, Vec<String>>,
    /// Why each record that was removed is gone, by id.
    gone: BTreeMap<String, String>,
    /// Those that the relay does not have, or that the caller may not read.
    unknown: Vec<String>,
    /// Those that did not fit 2 MiB. Ask for them again.
    deferred: Vec<String>,
    /// The topics of held records that are read only with a token.
    protected: Option<Vec<String>>,
    /// Those of them that `share_protected_topics` names.
    shared: Option<Vec<String>>,
    /// If `brief`: where each held record stands in the order of admission, by id.
    positions: Option<BTreeMap<String, u64>>,
    /// If `brief`: when each was admitted, in Unix milliseconds, by position.
    received: Option<BTreeMap<String, i64>>,
    /// If `brief`: the last position that had been given out.
    head: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LookupRequest {
    /// Record ids.
    #[schema(value_type = Vec<String>, max_items = 500)]
    ids: Vec<RecordId>,
    /// Give `positions` and `head` in place of the records.
    #[serde(default)]
    brief: bool,
}

/// Ask what became of up to 500 records
#[utoipa::path(
    post, path = "/v1/agora/lookup", tag = "comparing", request_body = LookupRequest,
    responses((status = 200, description = "What became of each", body = LookupBody))
)]
async fn lookup(State(api): Shared, Extension(visitor): Extension<Visitor>, body: Body) -> Answer {
    let claimant = visitor.claimant();
    let upload = api.upload(claimant, body, MAX_LOOKUP_BYTES).await?;
    let LookupRequest { ids, brief } = serde_json::from_slice(&upload.bytes).map_err(|error| {
        let code = if error.is_data() { Code::InvalidQuery } else { Code::MalformedJson };
        code.because(format!("{:.300}", error.to_string()))
    })?;
    let _slot = api.throttle.reads.take(claimant, 1)?;
    let _turn = api.page_turn(claimant).await?;
    Ok(json_text(api.relay.lookup(&ids, brief, visitor.caller).await?.to_json()))
}

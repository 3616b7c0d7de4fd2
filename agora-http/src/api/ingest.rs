//! Submitting records.

use std::time::Instant;

use agora_core::{Code, Import, MAX_RECORD_TEXT_BYTES, Origin, Outcome, RecordId, Refusal, Topic};
use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, EXPECT};
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::bodies::RecordBody;
use super::error::{Answer, ApiError, status_of};
use super::extract::{Params, TopicInPath};
use super::openapi::KeyParam;
use super::prefix::Prefix;
use super::visitor::Visitor;
use super::{Api, PREFIX, Routes, Shared, records};
use crate::{MAX_BATCH_BYTES, MAX_BATCH_LINES};

/// A batch of so few records costs no more than single requests do, and counts as they do.
const SMALL_BATCH: usize = 16;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(submit)).routes(routes!(submit_batch)).routes(routes!(dry_run))
}

/// Whether a request is for one of these routes.
pub(super) fn owns(method: &Method, path: &str) -> bool {
    let route = path.strip_prefix(PREFIX).filter(|_| method == Method::POST).unwrap_or_default();
    route == "records" || (route.starts_with("topics/") && route.ends_with("/records"))
}

/// The topic that the path of one of these routes names.
pub(super) fn topic_in(path: &str) -> Option<Topic> {
    let key = path.strip_prefix(PREFIX)?.strip_prefix("topics/")?.strip_suffix("/records")?;
    percent_decode_str(key).decode_utf8().ok()?.parse().ok()
}

/// Submit a record
///
/// The answer is sent once the record is on disk. `Content-Type` is ignored.
#[utoipa::path(
    post, path = "/v1/agora/topics/{key}/records", tag = "records",
    params(KeyParam), request_body = RecordBody,
    responses(
        (status = 201, description = "The record as it was stored", body = RecordBody),
        (status = 200, description = "The copy that was stored before", body = RecordBody),
    )
)]
async fn submit(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    TopicInPath(topic): TopicInPath,
    prefix: Prefix,
    request: Request,
) -> Answer {
    api.throttle.records.charge(visitor, 1)?;
    // A record that is on its way anyhow is read, so that its refusal can name its author.
    if request.headers().contains_key(EXPECT) {
        api.relay.check_submission_to(&topic, visitor.caller)?;
    }
    let upload = api.upload(visitor.claimant(), request.into_body(), MAX_RECORD_TEXT_BYTES).await?;
    let _slot = api.throttle.submissions.take(visitor.claimant(), 1)?;
    let started = Instant::now();
    let origin = Origin::Submitted { topic: Some(topic), caller: visitor.caller };
    let receipt = match api.relay.ingest(&upload.bytes, &origin).await {
        Ok(receipt) => receipt,
        Err(refusal) => {
            let mut response = ApiError::from(refusal).into_response();
            // The relay has counted this one, so the gate must not.
            response.extensions_mut().remove::<Refusal>();
            return Ok(response);
        }
    };
    api.meters.time_ingest(started);
    let mut response = records::with_link(&prefix, receipt.id, receipt.body);
    *response.status_mut() = stored_status(receipt.is_new);
    Ok(response)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct BatchParams {
    /// With the operator token: take records that retention has evicted, too.
    revive: Option<bool>,
}

/// Submit a batch
///
/// JSON Lines of any topics in, and one line out for each: `line`, `status`, and then `record/id`,
/// or `error` and `message`. Blank lines are skipped but counted.
#[utoipa::path(
    post, path = "/v1/agora/records", tag = "records", params(BatchParams),
    request_body(content = String, content_type = "application/x-ndjson"),
    responses((status = 200, description = "The outcomes", body = String, content_type = "application/x-ndjson"))
)]
async fn submit_batch(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Params(BatchParams { revive }): Params<BatchParams>,
    body: Body,
) -> Answer {
    take_batch(&api, visitor, body, Import { revives: revive == Some(true), is_dry_run: false })
        .await
}

/// Try a batch
///
/// The answer is the one that submitting it would get, and nothing is stored. It has a route of
/// its own so that a relay which lacks it cannot take the records for real.
#[utoipa::path(
    post, path = "/v1/agora/dry-run", tag = "records", params(BatchParams),
    request_body(content = String, content_type = "application/x-ndjson"),
    responses((status = 200, description = "The outcomes", body = String, content_type = "application/x-ndjson"))
)]
async fn dry_run(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Params(BatchParams { revive }): Params<BatchParams>,
    body: Body,
) -> Answer {
    take_batch(&api, visitor, body, Import { revives: revive == Some(true), is_dry_run: true })
        .await
}

async fn take_batch(api: &Api, visitor: Visitor, body: Body, how: Import) -> Answer {
    let claimant = visitor.claimant();
    // So long a body all but surely needs one of these places.
    if (MAX_RECORD_TEXT_BYTES as u64..=MAX_BATCH_BYTES as u64).contains(&body.size_hint().lower()) {
        drop(api.throttle.batches.take(claimant, 1)?);
    }
    let upload = api.upload(claimant, body, MAX_BATCH_BYTES).await?;
    let (numbers, texts) = split_lines(&upload.bytes)?;
    let _slot = match texts.len() {
        few @ ..=SMALL_BATCH => api.throttle.submissions.take(claimant, few)?,
        _ => api.throttle.batches.take(claimant, 1)?,
    };
    api.throttle.records.charge(visitor, texts.len())?;
    let origin = Origin::Submitted { topic: None, caller: visitor.caller };
    let outcomes = api.relay.import(&texts, &origin, how).await;
    let mut answer = Vec::with_capacity(outcomes.len() * 96);
    for (line, outcome) in numbers.into_iter().zip(&outcomes) {
        serde_json::to_writer(&mut answer, &LineOutcome::new(line, outcome))
            .expect("an outcome is plain JSON");
        answer.push(b'\n');
    }
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], answer).into_response())
}

/// The lines that are not blank, and their numbers.
fn split_lines(body: &Bytes) -> Result<(Vec<usize>, Vec<Bytes>), Refusal> {
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let (mut numbers, mut lines) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
        if number > MAX_BATCH_LINES {
            let message = format!("a batch may have {MAX_BATCH_LINES} lines at most");
            return Err(Code::PayloadTooLarge.because(message));
        }
        if !line.trim_ascii().is_empty() {
            numbers.push(number);
            lines.push(body.slice_ref(line.trim_ascii_end()));
        }
    }
    Ok((numbers, lines))
}

#[derive(Serialize)]
struct LineOutcome<'a> {
    line: usize,
    status: u16,
    #[serde(rename = "record/id", skip_serializing_if = "Option::is_none")]
    id: Option<RecordId>,
    #[serde(flatten)]
    refusal: Option<&'a Refusal>,
}

impl<'a> LineOutcome<'a> {
    fn new(line: usize, outcome: &'a Outcome) -> Self {
        let (status, id, refusal) = match outcome {
            Ok(receipt) => (stored_status(receipt.is_new), Some(receipt.id), None),
            Err(refusal) => (status_of(refusal.code()), None, Some(refusal)),
        };
        Self { line, status: status.as_u16(), id, refusal }
    }
}

pub(super) fn stored_status(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

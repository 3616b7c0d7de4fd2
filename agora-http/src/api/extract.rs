//! Values from a request's path and query, refused in the API's own words.

use agora_core::{Code, KeyProof, Query, RecordId, Topic};
use axum::extract::{FromRequestParts, Path};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::error::{Answer, ApiError};
use crate::KEY_PROOF_HEADER;

/// The path's values.
pub(super) struct Segments<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let values = Path::from_request_parts(parts, state).await;
        Ok(Self(values.map_err(|rejection| Code::InvalidQuery.because(rejection.body_text()))?.0))
    }
}

/// The topic key in the path.
pub(super) struct TopicInPath(pub(super) Topic);

impl<S: Send + Sync> FromRequestParts<S> for TopicInPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let key = Path::<String>::from_request_parts(parts, state).await;
        let key = key.map_err(|_| Code::InvalidTopicKey.because("the topic key is not UTF-8"))?;
        topic(&key).map(Self)
    }
}

pub(super) fn topic(key: &str) -> Answer<Topic> {
    Ok(key.parse().map_err(|error| Code::InvalidTopicKey.because(error))?)
}

/// The record id in the path.
pub(super) struct IdInPath(pub(super) RecordId);

impl<S: Send + Sync> FromRequestParts<S> for IdInPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let Segments::<String>(id) = Segments::from_request_parts(parts, state).await?;
        Ok(Self(id.parse().map_err(|error| Code::RecordUnknown.because(error))?))
    }
}

/// The query string.
pub(super) struct Params<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let params =
            serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs(parts)));
        Ok(Self(
            params.map_err(|error| {
                Code::InvalidQuery.because(format!("{:.300}", error.to_string()))
            })?,
        ))
    }
}

pub(super) fn pairs(parts: &Parts) -> url::form_urlencoded::Parse<'_> {
    url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
}

/// How many items a listing gives.
pub(super) fn limit(asked: Option<usize>) -> Answer<usize> {
    let limit = asked.unwrap_or(Query::DEFAULT_LIMIT);
    Query::check_limit(limit)?;
    Ok(limit)
}

/// The key proof in the headers, if there is one.
pub(super) fn key_proof(headers: &HeaderMap) -> Answer<Option<KeyProof>> {
    let Some(value) = headers.get(KEY_PROOF_HEADER) else { return Ok(None) };
    let proof = value.to_str().unwrap_or_default().parse();
    Ok(Some(
        proof.map_err(|error| Code::Unauthorized.because(format!("Agora-Key-Proof: {error}")))?,
    ))
}

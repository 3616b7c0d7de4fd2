//! Reading a request's body, within a size, a time and a shared budget.

use std::time::Duration;

use agora_core::Code;
use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use http_body_util::{BodyExt, Limited};
use tokio::sync::SemaphorePermit;

use super::Api;
use super::error::Answer;

const DISCARD_BYTES: usize = 32 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// A body in memory. It counts against the budget until it is dropped.
pub(super) struct Upload<'a> {
    pub(super) bytes: Bytes,
    _budget: SemaphorePermit<'a>,
}

impl Api {
    pub(super) async fn upload(&self, mut body: Body, limit: usize) -> Answer<Upload<'_>> {
        let patience = self.limits.body_timeout;
        match tokio::time::timeout(patience, self.read_whole(&mut body, limit)).await {
            Ok(Ok(upload)) => Ok(upload),
            Ok(Err(refusal)) => {
                discard(body).await;
                Err(refusal)
            }
            Err(_) => {
                let message = format!("the body did not arrive within {patience:?}");
                Err(Code::RequestTimeout.because(message).into())
            }
        }
    }

    async fn read_whole(&self, body: &mut Body, limit: usize) -> Answer<Upload<'_>> {
        let too_large =
            || Code::PayloadTooLarge.because(format!("the body may take {limit} bytes"));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large().into());
        }
        // The budget is charged as bytes arrive, so that announcing a large body holds nothing.
        let mut budget = self.throttle.upload_bytes.take(0)?;
        let mut bytes = BytesMut::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Code::MalformedJson.because("the body was cut short"))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > limit {
                return Err(too_large().into());
            }
            budget.merge(self.throttle.upload_bytes.take(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok(Upload { bytes: bytes.freeze(), _budget: budget })
    }
}

/// Hands the body back if `check` passed, and discards it otherwise.
pub(super) async fn or_discard<T>(check: Answer<T>, body: Body) -> Answer<(T, Body)> {
    match check {
        Ok(passed) => Ok((passed, body)),
        Err(refusal) => {
            discard(body).await;
            Err(refusal)
        }
    }
}

/// Reads a refused body for a moment. Closing on a client that is still sending would reset the
/// connection, and it would never see the refusal.
pub(super) async fn discard(body: Body) {
    if body.size_hint().lower() <= DISCARD_BYTES as u64 {
        let mut body = Limited::new(body, DISCARD_BYTES);
        let drain = async { while let Some(Ok(_)) = body.frame().await {} };
        let _ = tokio::time::timeout(DISCARD_TIME, drain).await;
    }
}

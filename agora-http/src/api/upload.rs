//! Reading a request's body, within a size, a time and the budget of memory.

use agora_core::{Claim, Claimant, Code};
use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use super::Api;
use super::error::Answer;
use crate::shares::cost_of;

/// Records are held as they came, and in their canonical form.
const RECORD_COPIES: usize = 2;
/// A vault entry is also held parsed, and with its ciphertext decoded.
const ENTRY_COPIES: usize = 4;

/// A body in memory. It, and what will be made of it, count against the budget until it is dropped.
pub(super) struct Upload {
    pub(super) bytes: Bytes,
    _memory: Claim,
}

impl Upload {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Answer<T> {
        let parsed = serde_json::from_slice(&self.bytes);
        Ok(parsed
            .map_err(|error| Code::MalformedJson.because(format!("{:.300}", error.to_string())))?)
    }
}

impl Api {
    pub(super) async fn upload(&self, from: Claimant, body: Body, limit: usize) -> Answer<Upload> {
        self.receive(from, body, limit, RECORD_COPIES).await
    }

    pub(super) async fn upload_entry(
        &self,
        from: Claimant,
        body: Body,
        limit: usize,
    ) -> Answer<Upload> {
        self.receive(from, body, limit, ENTRY_COPIES).await
    }

    async fn receive(
        &self,
        from: Claimant,
        mut body: Body,
        limit: usize,
        copies: usize,
    ) -> Answer<Upload> {
        let cost = |length: usize| {
            (length <= limit).then(|| cost_of(length) * copies).ok_or_else(|| {
                Code::PayloadTooLarge.because(format!("the body may take {limit} bytes"))
            })
        };
        // What is announced must fit now, but only what has arrived holds any of the budget.
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        drop(self.throttle.memory.take(from, cost(announced)?)?);
        let mut memory = self.throttle.memory.take(from, 0)?;
        let reading = async {
            let mut bytes = BytesMut::new();
            while let Some(frame) = body.frame().await {
                let cut_short = |_| Code::MalformedJson.because("the body was cut short");
                let data = frame.map_err(cut_short)?.into_data().unwrap_or_default();
                memory.grow_to(cost(bytes.len() + data.len())?)?;
                bytes.extend_from_slice(&data);
            }
            Answer::Ok(bytes.freeze())
        };
        let patience = self.limits.body_timeout;
        let bytes = tokio::time::timeout(patience, reading).await.map_err(|_| {
            Code::RequestTimeout.because(format!("the body did not arrive within {patience:?}"))
        })??;
        Ok(Upload { bytes, _memory: memory })
    }
}

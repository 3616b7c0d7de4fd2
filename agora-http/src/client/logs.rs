//! Reading topics' logs.

use agora_core::tlog::{LogSummary, Origin, Proof, Resource};
use agora_core::{Code, RecordId, Topic};
use bytes::Bytes;
use reqwest::Method;

use super::{Client, ClientError, garbled};

impl Client {
    /// What the relay says of the log of `topic`, if it has one. The caller verifies its
    /// checkpoints, as [`Client::audit`] does.
    pub async fn log(&self, topic: &Topic) -> Result<Option<LogSummary>, ClientError> {
        let request = || self.request(Method::GET, &["log"]).query(&[("topic", topic)]);
        match self.call_json(request).await {
            Err(error) if error.has_code(Code::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }

    /// A verified proof that the relay has logged the record `id`: under its present checkpoint,
    /// or under the last `witnessed` one.
    pub async fn proof(&self, id: RecordId, witnessed: bool) -> Result<Proof, ClientError> {
        let request = || {
            let request = self.request(Method::GET, &["records", &id.to_string(), "proof"]);
            request.query(&[("witnessed", witnessed.then_some(true))])
        };
        let text = self.call(request).await?;
        let proof: Proof = str::from_utf8(&text).map_err(garbled)?.parse().map_err(garbled)?;
        let verified = proof.verify(id, None, self.relay_key().await?);
        verified.map_err(|error| Code::SignatureInvalid.because(error))?;
        Ok(proof)
    }

    /// The bytes of a tile or of an entry bundle, unverified.
    pub async fn tile(&self, log: &Origin, resource: Resource) -> Result<Bytes, ClientError> {
        let path = format!("{}/tile/{resource}", log.path());
        let segments: Vec<_> = path.split('/').collect();
        self.call(|| self.request(Method::GET, &segments)).await
    }

    /// Begins the log of `topic` anew. It needs the operator token, and is never repeated.
    pub async fn reset_log(&self, topic: &Topic) -> Result<(), ClientError> {
        let request = self.request(Method::POST, &["operator", "reset-log"]);
        self.attempt(request.query(&[("topic", topic)])).await.map(drop)
    }
}

//! Submitting records.

use agora_core::{RecordId, VerifiedRecord};
use bytes::Bytes;
use reqwest::Method;
use serde::Deserialize;

use super::{ATTEMPTS, Client, ClientError, RETRY, Refused, garbled};

/// A record that the relay has on disk.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Submitted {
    /// Its id.
    #[serde(rename = "record/id")]
    pub id: RecordId,
    status: u16,
}

impl Submitted {
    /// False if the relay had it before, if only from an attempt whose answer was lost.
    pub fn is_new(&self) -> bool {
        self.status == 201
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum LineOutcome {
    Refused(Refused),
    Stored(Submitted),
}

impl Client {
    /// Submits one record.
    pub async fn submit(&self, record: &VerifiedRecord) -> Result<Submitted, ClientError> {
        Ok(self.submit_all(&[record.canonical()]).await?.remove(0)?)
    }

    /// Submits records as one batch: each on one line, and within the limits of a batch together.
    /// One outcome for each. Lines that meet a transient refusal are sent again a few times.
    pub async fn submit_all(
        &self,
        lines: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Result<Submitted, Refused>>, ClientError> {
        let mut outcomes = self.submit_once(lines.iter().map(AsRef::as_ref).collect()).await?;
        for failures in 0..ATTEMPTS - 1 {
            let again = outcomes.iter().enumerate().filter_map(|(index, outcome)| {
                outcome
                    .as_ref()
                    .err()
                    .filter(|refused| refused.status == 503)
                    .map(|r| (index, r.clone()))
            });
            let (indexes, refusals): (Vec<_>, Vec<_>) = again.unzip();
            let Some(refused) = refusals.into_iter().next() else { break };
            tokio::time::sleep(ClientError::from(refused).pause(RETRY, failures)).await;
            let retried =
                self.submit_once(indexes.iter().map(|&index| lines[index].as_ref()).collect());
            for (index, outcome) in indexes.iter().zip(retried.await?) {
                outcomes[*index] = outcome;
            }
        }
        Ok(outcomes)
    }

    async fn submit_once(
        &self,
        lines: Vec<&[u8]>,
    ) -> Result<Vec<Result<Submitted, Refused>>, ClientError> {
        let body = Bytes::from(lines.join(&b'\n'));
        let answer =
            self.call(|| self.request(Method::POST, &["records"]).body(body.clone())).await?;
        let outcomes = serde_json::Deserializer::from_slice(&answer).into_iter().map(|outcome| {
            Ok(match outcome.map_err(garbled)? {
                LineOutcome::Stored(stored) => Ok(stored),
                LineOutcome::Refused(refused) => Err(refused),
            })
        });
        let outcomes = outcomes.collect::<Result<Vec<_>, ClientError>>()?;
        if outcomes.len() != lines.len() {
            return Err(garbled(format!(
                "{} outcomes for {} records",
                outcomes.len(),
                lines.len()
            )));
        }
        Ok(outcomes)
    }
}

//! Submitting records.

use agora_core::{Import, RecordId, Topic, VerifiedRecord};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use tokio::time::Instant;

use super::batch_size::SLOW;
use super::{ATTEMPTS, Client, ClientError, RETRY, Refused, garbled};

/// How often in a row a rate limit is waited out: for up to a quarter of an hour.
const MAX_WAITS: u32 = 30;

/// A record that the relay has on disk.
#[derive(Debug, Clone, Copy)]
pub struct Submitted {
    /// Its id.
    pub id: RecordId,
    status: u16,
}

impl Submitted {
    /// False if the relay had it before, if only from an attempt whose answer was lost.
    pub fn is_new(&self) -> bool {
        self.status == 201
    }
}

type Outcomes = Vec<Result<Submitted, Refused>>;

#[derive(Deserialize)]
struct LineOutcome {
    status: u16,
    #[serde(rename = "record/id")]
    id: Option<RecordId>,
    error: Option<String>,
    #[serde(default)]
    message: String,
}

impl Client {
    /// Submits in the manner of `import` from now on.
    #[must_use]
    pub fn importing(self, import: Import) -> Self {
        Self { import, ..self }
    }

    /// Submits one record.
    pub async fn submit(&self, record: &VerifiedRecord) -> Result<Submitted, ClientError> {
        Ok(self.submit_all(&[record.canonical()]).await?.remove(0)?)
    }

    /// Submits any number of records, each on one line, and gives one outcome for each.
    ///
    /// They go in order, in batches that fit themselves to the relay's limits, to a proxy's and to
    /// the link. Rate limits are waited out, and lines that find the relay busy are sent again a
    /// few times. After an error some may be stored, and it is safe to submit all again.
    pub async fn submit_all(
        &self,
        lines: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Result<Submitted, Refused>>, ClientError> {
        let lines: Vec<_> = lines.iter().map(AsRef::as_ref).collect();
        let mut outcomes = self.submit_in_batches(&lines).await?;
        for failures in 0..ATTEMPTS - 1 {
            let is_busy =
                |index: &usize| matches!(outcomes[*index], Err(Refused { status: 429 | 503, .. }));
            let indexes: Vec<_> = (0..lines.len()).filter(is_busy).collect();
            if indexes.is_empty() {
                break;
            }
            tokio::time::sleep(RETRY.delay(failures)).await;
            let again: Vec<_> = indexes.iter().map(|&index| lines[index]).collect();
            for (index, outcome) in indexes.into_iter().zip(self.submit_in_batches(&again).await?) {
                outcomes[index] = outcome;
            }
        }
        Ok(outcomes)
    }

    /// Has the relay show `topic` only to those with a token. This needs the operator token.
    pub async fn protect(&self, topic: &Topic) -> Result<(), ClientError> {
        let route = ["operator", "protect"];
        self.call(|| self.request(Method::POST, &route).query(&[("topic", topic)])).await.map(drop)
    }

    fn batch_request(&self) -> RequestBuilder {
        let route = if self.import.is_dry_run { "dry-run" } else { "records" };
        let revive = self.import.revives.then_some(true);
        self.request(Method::POST, &[route]).query(&[("revive", revive)])
    }

    async fn submit_in_batches(&self, lines: &[&[u8]]) -> Result<Outcomes, ClientError> {
        let mut outcomes = Vec::with_capacity(lines.len());
        while outcomes.len() < lines.len() {
            outcomes.extend(self.submit_leading(&lines[outcomes.len()..]).await?);
        }
        Ok(outcomes)
    }

    /// As [`Client::submit_some`], waiting out what may pass.
    async fn submit_leading(&self, lines: &[&[u8]]) -> Result<Outcomes, ClientError> {
        let (mut failures, mut waits) = (0, 0);
        loop {
            let error = match self.submit_some(lines).await {
                Ok(outcomes) => return Ok(outcomes),
                Err(error) => error,
            };
            let (tries, most) = match &error {
                ClientError::Refused(Refused { status: 429, .. }) => (&mut waits, MAX_WAITS),
                error if error.is_transient() => (&mut failures, ATTEMPTS - 1),
                _ => return Err(error),
            };
            if *tries == most {
                return Err(error);
            }
            tokio::time::sleep(error.pause(RETRY, *tries)).await;
            *tries += 1;
        }
    }

    /// Submits one batch from the start of `lines`, and gives its outcomes. It never waits to try
    /// again, so a caller can decide anew what is to be sent.
    pub async fn submit_some(&self, lines: &[&[u8]]) -> Result<Outcomes, ClientError> {
        loop {
            let batch = self.batch_size.lock().cut(lines);
            let (body, started) = (batch.join(&b'\n'), Instant::now());
            let bytes = body.len() + 1;
            match self.attempt(self.batch_request().body(body)).await {
                Ok(answer) => {
                    self.batch_size.lock().handle_answered(bytes, started.elapsed());
                    return read_outcomes(&answer, batch.len());
                }
                Err(ClientError::Refused(Refused { status: 413, .. })) if batch.len() > 1 => {
                    self.batch_size.lock().handle_too_large(bytes);
                }
                // As from a proxy. It is this record's refusal, and must not hold up the others.
                Err(ClientError::Refused(refused @ Refused { status: 413, .. })) => {
                    return Ok(vec![Err(refused)]);
                }
                Err(error) => {
                    if error.pause(RETRY, 0) > SLOW || may_be_a_timeout(&error) {
                        self.batch_size.lock().handle_too_slow(bytes);
                    }
                    return Err(error);
                }
            }
        }
    }
}

/// A proxy that gives up on an upload may say so, blame the relay, or just close the connection.
fn may_be_a_timeout(error: &ClientError) -> bool {
    matches!(
        error,
        ClientError::Unreachable { .. }
            | ClientError::Refused(Refused { status: 408 | 502 | 504, .. })
    )
}

fn read_outcomes(answer: &[u8], count: usize) -> Result<Outcomes, ClientError> {
    let lines = serde_json::Deserializer::from_slice(answer).into_iter().take(count + 1);
    let outcomes = lines.map(|line| match line.map_err(garbled)? {
        LineOutcome { status, error: Some(code), message, .. } => {
            Ok(Err(Refused::new(status, &code, &message)))
        }
        LineOutcome { status: status @ (200 | 201), id: Some(id), .. } => {
            Ok(Ok(Submitted { id, status }))
        }
        _ => Err(garbled("an outcome has neither an id nor an error")),
    });
    let outcomes = outcomes.collect::<Result<Outcomes, _>>()?;
    if outcomes.len() != count {
        return Err(garbled(format_args!("it has not one outcome for each of {count} records")));
    }
    Ok(outcomes)
}

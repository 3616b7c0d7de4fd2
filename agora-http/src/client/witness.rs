//! Asking any witness for a cosignature, by `c2sp.org/tlog-witness`.

use agora_core::ports::{NotCosigned, Witness};
use agora_core::tlog::{AddCheckpoint, NoteKey};
use async_trait::async_trait;
use url::Url;

use super::{Client, ClientError};

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// A witness at the other end of HTTP.
#[derive(Debug)]
pub struct RemoteWitness {
    client: Client,
    key: NoteKey,
}

impl RemoteWitness {
    /// The witness that cosigns with `key`, and takes requests at `add-checkpoint` under `url`.
    pub fn new(url: Url, tls: rustls::ClientConfig, key: NoteKey) -> Result<Self, ClientError> {
        Ok(Self { client: Client::new(url, tls, None)?, key })
    }

    async fn exchange(&self, request: &AddCheckpoint) -> Result<(u16, String), ClientError> {
        let Client { http, base, .. } = &self.client;
        let mut url = base.clone();
        url.set_path(&format!("{}/add-checkpoint", base.path().trim_end_matches('/')));
        let response =
            self.client.patiently(http.post(url).body(request.to_string()).send()).await?;
        let status = response.status().as_u16();
        let body = self.client.body(response, MAX_ANSWER_BYTES).await?;
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }
}

#[async_trait]
impl Witness for RemoteWitness {
    fn url(&self) -> &str {
        self.client.base.as_str()
    }

    fn key(&self) -> &NoteKey {
        &self.key
    }

    async fn add_checkpoint(&self, request: &AddCheckpoint) -> Result<String, NotCosigned> {
        let (status, body) =
            self.exchange(request).await.map_err(|error| NotCosigned::Away(error.to_string()))?;
        let answered = format!("it answered {status}");
        Err(match status {
            200 => return Ok(body),
            409 => {
                body.trim_end().parse().map_or(NotCosigned::Refused(answered), NotCosigned::Holds)
            }
            422 => NotCosigned::Inconsistent,
            403 | 404 => NotCosigned::Refused(format!(
                "{answered}: check its url, and that its witness_for has this relay's key"
            )),
            400 | 507 => NotCosigned::Refused(answered),
            _ => NotCosigned::Away(answered),
        })
    }
}

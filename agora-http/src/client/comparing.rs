//! Asking a relay what it holds.

use std::collections::HashSet;
use std::time::Duration;

use agora_core::reconciliation::Message;
use agora_core::{Lookup, PublicKey, Query, RawRecord, RecordId, Scope, Topic};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Client, ClientError, answer, garbled};

/// So that a peer that has hung is tried again within 30 seconds.
const MEETING_TIMEOUT: Duration = Duration::from_secs(25);

/// Records are cut out as text, so that only the strict reader ever interprets them.
#[derive(Deserialize)]
struct Texts<'a> {
    #[serde(borrow)]
    records: Vec<&'a RawValue>,
}

impl Client {
    /// The relay's address, with its path.
    pub fn url(&self) -> &str {
        self.base.as_str()
    }

    /// The key of the relay that is there now. It fails if that does not know this client's token,
    /// or cannot attest a page with the pinned key.
    pub async fn meet(&self) -> Result<PublicKey, ClientError> {
        *self.learnt_key.lock() = None;
        let meeting = async {
            self.check_token().await?;
            if self.pinned_key.is_some() {
                self.raw_page(&Query::new(Scope::Prefix("private/".to_owned()))).await?;
            }
            self.relay_key().await
        };
        let late = |_| self.unreachable(format!("it gave none within {MEETING_TIMEOUT:?}"));
        tokio::time::timeout(MEETING_TIMEOUT, meeting).await.map_err(late)?
    }

    /// As [`Client::protect`], for a topic that comes from a relay that protects it.
    pub async fn protect_pulled(&self, topic: &Topic) -> Result<(), ClientError> {
        let query = [("topic", topic.as_str()), ("pulled", "true")];
        let request = || self.request(Method::POST, &["operator", "protect"]).query(&query);
        self.call(request).await.map(drop)
    }

    /// One round of Negentropy on the set of `topic`.
    pub async fn reconcile(&self, topic: &Topic, asked: &Message) -> Result<Message, ClientError> {
        let request = || {
            (self.request(Method::POST, &["reconcile"]).query(&[("topic", topic)]))
                .header(CONTENT_TYPE, "application/octet-stream")
                .body(asked.as_bytes().to_vec())
        };
        Message::parse(&self.call(request).await?).map_err(garbled)
    }

    /// What became of up to [`Lookup::MAX_IDS`] records. The caller verifies those that it gets,
    /// and asks again for the deferred.
    pub async fn lookup(&self, ids: &[RecordId]) -> Result<Lookup, ClientError> {
        self.ask_of_ids(ids, json!({ "ids": ids })).await
    }

    /// As [`Client::lookup`], with positions in place of the records.
    pub async fn lookup_briefly(&self, ids: &[RecordId]) -> Result<Lookup, ClientError> {
        self.ask_of_ids(ids, json!({ "ids": ids, "brief": true })).await
    }

    async fn ask_of_ids(&self, ids: &[RecordId], request: Value) -> Result<Lookup, ClientError> {
        let text = self.call(|| self.request(Method::POST, &["lookup"]).json(&request)).await?;
        let Texts { records } = answer::read_outline(&text)?;
        let read = |one: &&RawValue| RawRecord::read(text.slice_ref(one.get().as_bytes()));
        let records = records.iter().map(read).collect::<Result<_, _>>().map_err(garbled)?;
        let found = Lookup { records, ..serde_json::from_slice(&text).map_err(garbled)? };

        let mut asked: HashSet<_> = ids.iter().collect();
        let is_stuck = !asked.is_empty() && found.deferred.len() == asked.len();
        let mut told = (found.records.iter().map(|record| &record.id))
            .chain(found.positions.keys())
            .chain(found.gone.keys())
            .chain(&found.unknown)
            .chain(&found.deferred);
        if is_stuck || !told.all(|id| asked.remove(id)) || !asked.is_empty() {
            return Err(garbled("it does not say once of each id what became of it"));
        }
        Ok(found)
    }
}

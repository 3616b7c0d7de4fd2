//! Reading records, pages and lists.

use std::collections::HashMap;

use agora_core::{
    Clock, Code, Flag, KeyProof, ProvenRequest, PublicKey, Query, RecordId, Scope, SecretKey,
    SystemClock, TopicList, VerifiedRecord, verify_attestation,
};
use bytes::Bytes;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Client, ClientError, fits_in_a_path, garbled};
use crate::KEY_PROOF_HEADER;

/// A page whose records and attestation were verified.
#[derive(Debug)]
pub struct VerifiedPage {
    /// The records, each of the topic, subject or author that was asked for.
    pub records: Vec<VerifiedRecord>,
    /// The flags of flagged records. Nothing signs these.
    pub flags: HashMap<RecordId, Vec<Flag>>,
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page, now or later.
    pub resume_cursor: String,
    /// Whether retention removed records after `since`.
    pub cursor_pruned: bool,
    /// The key that signed the attestation.
    pub attested_by: PublicKey,
}

/// A page as it came.
pub struct RawPage {
    /// The records' texts, not verified.
    pub records: Vec<Bytes>,
    /// Its other members.
    pub rest: PageMembers,
}

/// What a page says besides its records.
#[derive(Deserialize)]
pub struct PageMembers {
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page.
    pub resume_cursor: String,
    /// There if retention removed records after `since`.
    pub cursor_pruned: Option<Value>,
    #[serde(default)]
    flags: HashMap<RecordId, Vec<Flag>>,
    #[serde(default)]
    query_attestation: Value,
}

impl Client {
    /// The relay's status.
    pub async fn status(&self) -> Result<Value, ClientError> {
        self.call_json(|| self.request(Method::GET, &["status"])).await
    }

    /// The key that signs the relay's attestations, by its own account.
    pub async fn relay_key(&self) -> Result<PublicKey, ClientError> {
        PublicKey::deserialize(&self.status().await?["relay_key"]).map_err(garbled)
    }

    /// One page of the list of topics.
    pub async fn topics(&self, since: Option<&str>) -> Result<TopicList, ClientError> {
        let query = [("limit", Some("500")), ("since", since)];
        self.call_json(|| self.request(Method::GET, &["topics"]).query(&query)).await
    }

    /// The record with this id.
    pub async fn fetch(&self, id: RecordId) -> Result<VerifiedRecord, ClientError> {
        let text = self.call(|| self.request(Method::GET, &["records", &id.to_string()])).await?;
        let record = VerifiedRecord::parse(&text)?;
        if record.id() != id {
            let message = format!("it gave {} in place of {id}", record.id());
            return Err(Code::RecordIdMismatch.because(message).into());
        }
        Ok(record)
    }

    /// One page. An author's listing needs the operator token, or [`Client::own_page`].
    pub async fn page(&self, query: &Query) -> Result<VerifiedPage, ClientError> {
        verify_page(query, self.raw_page(query).await?)
    }

    /// One page of an author's listing, for the holder of that author's `key`.
    pub async fn own_page(
        &self,
        query: &Query,
        key: &SecretKey,
        relay: PublicKey,
    ) -> Result<VerifiedPage, ClientError> {
        let Scope::Author(author) = &query.scope else { return self.page(query).await };
        let resource = &author.listing_resource();
        let asked = ProvenRequest { relay, method: "GET", resource, body: b"" };
        let proof = || KeyProof::new(key, asked, SystemClock.now()).to_string();
        let text = self.call(|| self.page_request(query).header(KEY_PROOF_HEADER, proof())).await?;
        verify_page(query, split_page(&text)?)
    }

    /// One page, for a caller that verifies the records by itself.
    pub async fn raw_page(&self, query: &Query) -> Result<RawPage, ClientError> {
        split_page(&self.call(|| self.page_request(query)).await?)
    }

    fn page_request(&self, query: &Query) -> RequestBuilder {
        let Query { scope, filter, since, back, limit, include_flagged } = query;
        let get = |segments: &[&str]| self.request(Method::GET, segments);
        let mut about = filter.about.as_ref();
        let request = match scope {
            Scope::Topic(topic) if fits_in_a_path(topic.as_str()) => {
                get(&["topics", topic.as_str(), "records"])
            }
            Scope::Subject(subject) if fits_in_a_path(subject.id()) => {
                get(&["about", subject.kind(), subject.id(), "records"])
            }
            Scope::Subject(subject) => {
                about = Some(subject);
                get(&["records"])
            }
            Scope::Author(author) => get(&["authors", author.as_str(), "records"]),
            Scope::Topic(_) | Scope::Topics(_) => scope
                .topics()
                .iter()
                .fold(get(&["records"]), |get, key| get.query(&[("topic", key)])),
        };
        request.query(&[
            ("limit", Some(limit.to_string())),
            ("since", since.clone()),
            ("back", back.map(|count| count.to_string())),
            ("kind", filter.kind.clone()),
            ("about_kind", about.map(|subject| subject.kind().to_owned())),
            ("about_id", about.map(|subject| subject.id().to_owned())),
            ("author", filter.author.as_ref().map(ToString::to_string)),
            ("include_flagged", include_flagged.then(|| "true".to_owned())),
        ])
    }
}

/// Records are cut out as text, so that only the strict reader ever interprets them.
fn split_page(text: &Bytes) -> Result<RawPage, ClientError> {
    #[derive(Deserialize)]
    struct Records<'a> {
        #[serde(borrow)]
        records: Vec<&'a RawValue>,
    }
    let Records { records } = serde_json::from_slice(text).map_err(garbled)?;
    Ok(RawPage {
        records: records.iter().map(|record| text.slice_ref(record.get().as_bytes())).collect(),
        rest: serde_json::from_slice(text).map_err(garbled)?,
    })
}

fn verify_page(
    query: &Query,
    RawPage { records, rest }: RawPage,
) -> Result<VerifiedPage, ClientError> {
    let records = records.iter().map(|text| VerifiedRecord::parse(text));
    let records = records.collect::<Result<Vec<_>, _>>()?;
    if let Some(stray) = records.iter().find(|record| !query.matches(record)) {
        let message = format!("{} is not among the records that were asked for", stray.id());
        return Err(Code::TopicMismatch.because(message).into());
    }
    if rest.next_cursor.is_some() && rest.next_cursor == query.since && query.back.is_none() {
        return Err(garbled("its next_cursor leads back to the same page"));
    }
    let ids: Vec<_> = records.iter().map(|record| record.id()).collect();
    Ok(VerifiedPage {
        attested_by: verify_attestation(&rest.query_attestation, query, &ids)?,
        records,
        flags: rest.flags,
        next_cursor: rest.next_cursor,
        resume_cursor: rest.resume_cursor,
        cursor_pruned: rest.cursor_pruned.is_some(),
    })
}

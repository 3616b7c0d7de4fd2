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

use super::{Client, ClientError, answer, fits_in_a_path, garbled, paging};
use crate::KEY_PROOF_HEADER;

/// Half as much again as a relay puts on a page. Verified records are held as values, which can
/// take a hundred times their text.
const MAX_VERIFIED_BYTES: usize = 3 << 20;

/// A page whose records and attestation were verified.
#[derive(Debug)]
pub struct VerifiedPage {
    /// The records, each of the topic, subject or author that was asked for.
    pub records: Vec<VerifiedRecord>,
    /// The flags of flagged records. Nothing signs these.
    pub flags: HashMap<RecordId, Vec<Flag>>,
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page, now or later. On the last page, nothing signs it.
    pub resume_cursor: String,
    /// Whether retention removed records after `since`.
    pub cursor_pruned: bool,
    /// Whether its topic is read only with a token. Nothing signs this.
    pub protected: bool,
    /// The relay's key, which signed the attestation.
    pub attested_by: PublicKey,
}

/// A page whose attestation was verified.
pub struct RawPage {
    /// The records' texts. Each claims the id that was attested, and is not verified.
    pub records: Vec<Bytes>,
    /// Its other members.
    pub rest: PageMembers,
}

/// What a page says besides its records.
pub struct PageMembers {
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page. On the last page, nothing signs it.
    pub resume_cursor: String,
    /// There if retention removed records after `since`.
    pub cursor_pruned: Option<Value>,
    /// Whether its topic is read only with a token. Nothing signs this.
    pub protected: bool,
    flags: HashMap<RecordId, Vec<Flag>>,
    attested_by: PublicKey,
}

/// Records are cut out as text, so that only the strict reader ever interprets them.
#[derive(Deserialize)]
struct PageOutline<'a> {
    #[serde(borrow)]
    records: Vec<&'a RawValue>,
    next_cursor: Option<String>,
    resume_cursor: String,
    cursor_pruned: Option<&'a RawValue>,
    #[serde(default)]
    protected: bool,
    #[serde(default)]
    flags: HashMap<RecordId, Vec<Flag>>,
    query_attestation: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Claimed {
    #[serde(rename = "record/id")]
    id: RecordId,
}

impl Client {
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
        verify_records(query, self.raw_page(query).await?)
    }

    /// One page of an author's listing, for the holder of that author's `key`.
    pub async fn own_page(
        &self,
        query: &Query,
        key: &SecretKey,
    ) -> Result<VerifiedPage, ClientError> {
        let Scope::Author(author) = &query.scope else { return self.page(query).await };
        let (relay, resource) = (self.relay_key().await?, &author.listing_resource());
        let asked = ProvenRequest { relay, method: "GET", resource, body: b"" };
        let proof = || KeyProof::new(key, asked, SystemClock.now()).to_string();
        let text = self.call(|| self.page_request(query).header(KEY_PROOF_HEADER, proof())).await?;
        verify_records(query, self.attested(query, &text).await?)
    }

    /// One page, for a caller that verifies the records by itself.
    pub async fn raw_page(&self, query: &Query) -> Result<RawPage, ClientError> {
        self.attested(query, &self.call(|| self.page_request(query)).await?).await
    }

    async fn attested(&self, query: &Query, text: &Bytes) -> Result<RawPage, ClientError> {
        let page = read_page(query, text)?;
        self.check_signer(page.rest.attested_by).await?;
        Ok(page)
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

/// Checks all that the attestation covers, but not whose key signed it.
fn read_page(query: &Query, text: &Bytes) -> Result<RawPage, ClientError> {
    let page: PageOutline = answer::read_outline(text)?;
    if page.records.len() > query.limit {
        return Err(garbled("it has more records than were asked for"));
    }
    let records: Vec<_> =
        page.records.iter().map(|record| text.slice_ref(record.get().as_bytes())).collect();
    let ids = records.iter().map(|text| serde_json::from_slice(text).map(|Claimed { id }| id));
    let ids = ids.collect::<Result<Vec<_>, _>>().map_err(garbled)?;
    let value = |member: Option<&RawValue>| {
        member.map(|text| answer::read::<Value>(text.get().as_bytes())).transpose()
    };
    let (next_cursor, cursor_pruned) = (page.next_cursor, value(page.cursor_pruned)?);
    let attestation = value(page.query_attestation)?.unwrap_or_default();
    let attested_by = verify_attestation(
        &attestation,
        query,
        &ids,
        next_cursor.as_deref(),
        cursor_pruned.as_ref(),
    )?;
    if next_cursor.is_some() && next_cursor == query.since && query.back.is_none() {
        return Err(paging::stuck());
    }
    let rest = PageMembers {
        resume_cursor: next_cursor.clone().unwrap_or(page.resume_cursor),
        next_cursor,
        cursor_pruned,
        protected: page.protected,
        flags: page.flags,
        attested_by,
    };
    Ok(RawPage { records, rest })
}

fn verify_records(
    query: &Query,
    RawPage { records, rest }: RawPage,
) -> Result<VerifiedPage, ClientError> {
    if records.iter().map(Bytes::len).sum::<usize>() > MAX_VERIFIED_BYTES {
        return Err(garbled(format_args!("its records take more than {MAX_VERIFIED_BYTES} bytes")));
    }
    let records = records.iter().map(|text| VerifiedRecord::parse(text));
    let records = records.collect::<Result<Vec<_>, _>>()?;
    if let Some(stray) = records.iter().find(|record| !query.matches(record)) {
        let message = format!("{} is not among the records that were asked for", stray.id());
        return Err(Code::TopicMismatch.because(message).into());
    }
    Ok(VerifiedPage {
        records,
        flags: rest.flags,
        next_cursor: rest.next_cursor,
        resume_cursor: rest.resume_cursor,
        cursor_pruned: rest.cursor_pruned.is_some(),
        protected: rest.protected,
        attested_by: rest.attested_by,
    })
}

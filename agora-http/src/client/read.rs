//! Reading records, pages and lists.

use std::collections::HashMap;

use agora_core::ports::Revisions;
use agora_core::{
    Code, Count, Flag, Order, PublicKey, Query, RecordId, TopicList, Use, VerifiedRecord,
    verify_attestation,
};
use bytes::Bytes;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Client, ClientError, answer, garbled, paging};

/// Half as much again as a relay puts on a page. Verified records are held as values, which can
/// take a hundred times their text.
const MAX_VERIFIED_BYTES: usize = 3 << 20;
/// Each passes over 10,000 records.
const MAX_LOOKS_BACK: usize = 10_000;

/// A page whose records and attestation were verified.
#[derive(Debug)]
pub struct VerifiedPage {
    /// The records, each of which passes [`Query::matches`].
    pub records: Vec<VerifiedRecord>,
    /// The flags of flagged records. Nothing signs these.
    pub flags: HashMap<RecordId, Vec<Flag>>,
    /// The current revision of each record that is replaced. Nothing signs these.
    pub revisions: HashMap<RecordId, RecordId>,
    /// If they were asked for, the numbers of replies. Nothing signs these.
    pub replies: HashMap<RecordId, u64>,
    /// There if more records follow.
    pub next_cursor: Option<String>,
    /// For whatever comes after this page, now or later; in another order than the default, for
    /// what was admitted after the first page. It is signed only where it is `next_cursor`.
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

impl RawPage {
    /// Its first record, or without one, where it leads.
    fn beginning(&self) -> Option<&[u8]> {
        let onwards = self.rest.next_cursor.as_deref().map(str::as_bytes);
        self.records.first().map(|first| &first[..]).or(onwards)
    }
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
    /// The `since` and the `back` with which to look further back, if the relay stopped short.
    further_back: Option<(String, usize)>,
    flags: HashMap<RecordId, Vec<Flag>>,
    revisions: HashMap<RecordId, RecordId>,
    replies: HashMap<RecordId, u64>,
    attested_by: PublicKey,
}

/// Records are cut out as text, so that only the strict reader ever interprets them.
#[derive(Deserialize)]
struct PageOutline<'a> {
    #[serde(borrow)]
    records: Vec<&'a RawValue>,
    next_cursor: Option<String>,
    resume_cursor: String,
    start_cursor: Option<String>,
    back_left: Option<usize>,
    cursor_pruned: Option<&'a RawValue>,
    #[serde(default)]
    protected: bool,
    #[serde(default)]
    flags: HashMap<RecordId, Vec<Flag>>,
    #[serde(default)]
    revisions: HashMap<RecordId, RecordId>,
    #[serde(default)]
    replies: HashMap<RecordId, u64>,
    query_attestation: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Claimed {
    #[serde(rename = "record/id")]
    id: RecordId,
}

impl Client {
    /// One page of the list of topics whose keys begin with `prefix`.
    pub async fn topics(
        &self,
        prefix: &str,
        since: Option<&str>,
        limit: usize,
    ) -> Result<TopicList, ClientError> {
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let limit = limit.to_string();
        let query = [("limit", Some(&*limit)), ("prefix", prefix), ("since", since)];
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

    /// What is known against the record with this id. Nothing signs this.
    pub async fn flags(&self, id: RecordId) -> Result<Vec<Flag>, ClientError> {
        #[derive(Deserialize)]
        struct Flags {
            flags: Vec<Flag>,
        }
        let request = || self.request(Method::GET, &["records", &id.to_string(), "flags"]);
        Ok(self.call_json::<Flags>(request).await?.flags)
    }

    /// The revisions of the record with this id. Nothing signs this.
    pub async fn revisions(&self, id: RecordId) -> Result<Revisions, ClientError> {
        self.call_json(|| self.request(Method::GET, &["records", &id.to_string(), "revisions"]))
            .await
    }

    /// How many records the pages of `query` have. Nothing signs this.
    pub async fn count(&self, query: &Query) -> Result<Count, ClientError> {
        self.call_json(self.selecting(query, Use::Count).await?).await
    }

    /// One page. An author's records across topics need the operator token, or
    /// [`Client::with_author_key`].
    pub async fn page(&self, query: &Query) -> Result<VerifiedPage, ClientError> {
        let mut query = query.clone();
        for _ in 0..MAX_LOOKS_BACK {
            let mut page = self.raw_page(&query).await?;
            let Some((since, back)) = page.rest.further_back.take() else {
                return verify_records(&query, page);
            };
            // Nothing signs that cursor, so a later one could be put in its place.
            (query.since, query.back) = (Some(since), None);
            if self.raw_page(&query).await?.beginning() != page.beginning() {
                return Err(garbled("its start_cursor does not lead to its first record"));
            }
            query.back = Some(back);
        }
        Err(paging::stuck())
    }

    /// One page, for a caller that verifies the records by itself.
    pub async fn raw_page(&self, query: &Query) -> Result<RawPage, ClientError> {
        let page = read_page(query, &self.call(self.selecting(query, Use::Page).await?).await?)?;
        self.check_signer(page.rest.attested_by).await?;
        Ok(page)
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
    let attested_resume = next_cursor.clone().filter(|_| query.order == Order::default());
    let rest = PageMembers {
        resume_cursor: attested_resume.unwrap_or(page.resume_cursor),
        next_cursor,
        cursor_pruned,
        further_back: page.start_cursor.zip(page.back_left).filter(|_| query.back.is_some()),
        protected: page.protected,
        flags: page.flags,
        revisions: page.revisions,
        replies: page.replies,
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
        revisions: rest.revisions,
        replies: rest.replies,
        next_cursor: rest.next_cursor,
        resume_cursor: rest.resume_cursor,
        cursor_pruned: rest.cursor_pruned.is_some(),
        protected: rest.protected,
        attested_by: rest.attested_by,
    })
}

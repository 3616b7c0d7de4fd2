//! Copying one topic: by pages until it has caught up, and then from the stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agora_core::policy::Protection;
use agora_core::ports::{Checkpoint, Edit, Note};
use agora_core::{Admitted, Backoff, Code, Origin, Query, Refusal, Relay, Scope, Topic};
use agora_http::client::{Client, ClientError, Paging, RawEvent};
use bytes::Bytes;

use crate::standing::Standing;

/// The space that holds the upstream's cursor for each topic, under the topic's key.
const CURSORS: &str = "mirror";

/// The first thing that a returning upstream should do is feed its mirrors.
const RETURNING: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(3200) };
const REFUSED: Backoff = Backoff { longest: Duration::from_secs(30), ..RETURNING };

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Upstream(#[from] ClientError),
    /// This relay cannot take the records now, so the cursor stays before them.
    #[error(transparent)]
    Here(#[from] Refusal),
}

struct Copier {
    upstream: Client,
    standing: Arc<Standing>,
    relay: Arc<Relay>,
    topic: Topic,
}

/// Records that were admitted, and the upstream's cursor after them.
struct Stretch {
    records: Vec<Admitted>,
    cursor: String,
}

pub(crate) async fn run(
    upstream: Client,
    standing: Arc<Standing>,
    relay: Arc<Relay>,
    topic: Topic,
) -> Infallible {
    let copier = Copier { upstream, standing, relay, topic };
    let (mut failures, mut start_over) = (0, false);
    loop {
        let Err(trouble) = copier.follow(start_over).await;
        let told = trouble.to_string();
        let lost_cursor = matches!(&trouble, Trouble::Upstream(ClientError::Refused(refused))
            if refused.code == Code::InvalidCursor.as_str());
        // Reading again from the start is safe: a repeated id is a duplicate.
        start_over = lost_cursor;
        copier.standing.note(&copier.topic, |following| {
            failures = if std::mem::take(&mut following.live) { 0 } else { failures + 1 };
            following.started_over += u64::from(lost_cursor);
            if following.trouble.replace(told.clone()).is_none_or(|before| before != told) {
                tracing::warn!(topic = ?copier.topic.as_str(), trouble = ?told, "the mirror is interrupted");
            }
        });
        let pause = match trouble {
            Trouble::Upstream(error) if error.is_transient() || lost_cursor => {
                error.pause(RETURNING, failures)
            }
            _ => REFUSED.delay(failures),
        };
        tokio::time::sleep(pause).await;
    }
}

impl Copier {
    async fn follow(&self, start_over: bool) -> Result<Infallible, Trouble> {
        let stored = self.relay.store().note(CURSORS, self.topic.as_str().into()).await;
        let stored = stored.map_err(Refusal::from)?;
        let stored = stored.map(|note| String::from_utf8_lossy(&note.value).into_owned());
        let cursor = self.catch_up(stored.filter(|_| !start_over)).await?;
        let query = Query { since: Some(cursor), ..Query::new(Scope::Topic(self.topic.clone())) };
        let mut stream = self.upstream.subscribe(&query).await?;
        self.standing.note(&self.topic, |following| following.live = true);
        let mut texts = Vec::new();
        loop {
            match stream.next().await? {
                RawEvent::Record(text) => texts.push(text),
                RawEvent::Protected(_) => self.protect().await?,
                RawEvent::Pruned => self.note_pruned(),
                RawEvent::Cursor(_) if texts.is_empty() => {}
                RawEvent::Cursor(cursor) => {
                    self.commit(self.admit(&std::mem::take(&mut texts), cursor).await?).await?;
                }
            }
        }
    }

    /// Each page is fetched and verified while the one before it is written.
    async fn catch_up(&self, since: Option<String>) -> Result<String, Trouble> {
        let mut paging = Paging::after(since);
        let mut stretch = self.read_page(&mut paging).await?;
        while paging.has_more() {
            let (committed, next) = tokio::join!(self.commit(stretch), self.read_page(&mut paging));
            committed?;
            stretch = next?;
        }
        let cursor = stretch.cursor.clone();
        self.commit(stretch).await?;
        Ok(cursor)
    }

    async fn read_page(&self, paging: &mut Paging) -> Result<Stretch, Trouble> {
        let query = Query {
            since: paging.since().map(str::to_owned),
            limit: Query::MAX_LIMIT,
            ..Query::new(Scope::Topic(self.topic.clone()))
        };
        let page = self.upstream.raw_page(&query).await?;
        self.standing.note(&self.topic, |following| following.trouble = None);
        if page.rest.cursor_pruned.is_some() {
            self.note_pruned();
        }
        if page.rest.protected {
            self.protect().await?;
        }
        paging.advance(page.records.len(), page.rest.next_cursor)?;
        Ok(self.admit(&page.records, page.rest.resume_cursor).await?)
    }

    /// Before any record that the upstream shows only to token holders is stored here.
    async fn protect(&self) -> Result<(), Refusal> {
        Ok(self.relay.protect(self.topic.clone(), Protection::PULLED).await?)
    }

    async fn admit(&self, texts: &[Bytes], cursor: String) -> Result<Stretch, Refusal> {
        let origin = Origin::Replica { topic: self.topic.clone(), hops: None, via: "mirror" };
        let mut records = Vec::with_capacity(texts.len());
        for result in self.relay.admit_all(texts, &origin).await {
            match result {
                Ok(record) => records.push(record),
                Err(refusal) if refusal.is_deferred() || is_altered(&refusal) => {
                    return Err(refusal);
                }
                Err(refusal) => self.note_refused(&refusal),
            }
        }
        Ok(Stretch { records, cursor })
    }

    async fn commit(&self, Stretch { records, cursor }: Stretch) -> Result<(), Refusal> {
        let note =
            Note { key: self.topic.as_str().into(), value: cursor.into(), ..Note::default() };
        let checkpoint: Checkpoint = Box::new(|_| vec![Edit::Put(CURSORS, note)]);
        let outcomes = self.relay.commit(records, Some(checkpoint)).await?;
        let refusals = outcomes.into_iter().filter_map(Result::err);
        // That this relay has evicted its own copy is no news.
        refusals
            .filter(|one| one.code() != Code::RecordGone)
            .for_each(|one| self.note_refused(&one));
        Ok(())
    }

    fn note_pruned(&self) {
        self.standing.note(&self.topic, |following| {
            if following.pruned == 0 {
                let topic = self.topic.as_str();
                tracing::warn!(?topic, "the upstream evicted records before they were copied");
            }
            following.pruned += 1;
        });
    }

    fn note_refused(&self, refusal: &Refusal) {
        self.standing.note(&self.topic, |following| {
            following.refused += 1;
            following.last_refusal = Some(refusal.to_string());
        });
    }
}

/// The upstream has verified what it holds, so this befell the record on the way or on its disk.
/// To pass over it would lose the true one unseen.
fn is_altered(refusal: &Refusal) -> bool {
    matches!(refusal.code(), Code::MalformedJson | Code::RecordIdMismatch | Code::SignatureInvalid)
}

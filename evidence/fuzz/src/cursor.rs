//! Edits of the cursors that a real relay gave out, shown to the same listing or to another.
//!
//! An input is the listing that is asked, the cursor to start from, and an edit.

use std::sync::{Arc, LazyLock};

use agora_core::policy::Policy;
use agora_core::ports::ManualClock;
use agora_core::{
    Caller, Code, Draft, Filter, Identity, News, Origin, Query, Refusal, Relay, RelayParts, Resume,
    Rights, Scope, SecretKey, Topic,
};
use agora_store::{DataDir, SqliteStore};
use tempfile::TempDir;

use crate::{NOW, RUNTIME, edited};

pub(crate) const CALLER: Caller =
    Caller { rights: Rights::Operator, is_local: false, address: None };
const LISTINGS: [Listing; 4] = [Listing::Topic, Listing::Author, Listing::Topics, Listing::Stream];

static WORLD: LazyLock<World> = LazyLock::new(|| RUNTIME.block_on(World::new()).expect("a relay"));

#[derive(Debug, Clone, Copy, PartialEq)]
enum Listing {
    Topic,
    Author,
    Topics,
    /// Its cursors are record ids, as in `Last-Event-ID`.
    Stream,
}

/// A cursor, and the item that it must lead to.
struct Issued {
    listing: Listing,
    cursor: String,
    next: String,
}

struct World {
    relay: Arc<Relay>,
    topic: Topic,
    author: Scope,
    issued: Vec<Issued>,
    _directory: (DataDir, TempDir),
}

pub(crate) fn relay() -> &'static Relay {
    &WORLD.relay
}

/// Each listing with a cursor of its own, unedited.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |(number, issued): (u8, &Issued)| vec![issued.listing as u8, number];
    (0..).zip(&WORLD.issued).map(seed).collect()
}

/// True if the relay takes the cursor.
pub fn check(input: &[u8]) -> bool {
    let [listing, number, edit @ ..] = input else { return false };
    let (listing, issued) = (LISTINGS[usize::from(*listing) % LISTINGS.len()], &WORLD.issued);
    let cursor = edited(issued[usize::from(*number) % issued.len()].cursor.as_bytes(), edit);
    let cursor = String::from_utf8_lossy(&cursor);
    let genuine = issued.iter().find(|one| one.listing == listing && one.cursor == cursor);
    match (RUNTIME.block_on(WORLD.step(listing, Some(&cursor))), genuine) {
        (Ok((item, _)), Some(genuine)) => assert_eq!(item, genuine.next),
        (Err(refusal), None) => assert_eq!(refusal.code(), Code::InvalidCursor),
        (answer, _) => panic!("{listing:?} answers {cursor:?} with {answer:?}"),
    }
    genuine.is_some()
}

impl World {
    async fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let temporary = TempDir::new()?;
        let directory = DataDir::lock(temporary.path())?;
        let key = SecretKey::generate();
        let relay = Relay::start(RelayParts {
            identity: Identity { relay_id: "relay".to_owned(), key, keeps_local_topics: false },
            policy: Policy::default(),
            store: Arc::new(SqliteStore::open(&directory).await?),
            clock: Arc::new(ManualClock::new(NOW)),
            transports: Vec::new(),
        })
        .await?;
        let key = SecretKey::generate();
        for (number, topic) in ["a", "b", "a", "c", "a", "d", "a"].into_iter().enumerate() {
            let record = Draft::comment(&topic.parse()?, &number.to_string()).sign(&key, NOW)?;
            let origin = Origin::Submitted { topic: None, caller: CALLER };
            relay.ingest(record.canonical().as_bytes(), &origin).await?;
        }
        let (topic, author) =
            ("a".parse()?, Scope::Author(agora_core::Author::participant(key.public())));
        let mut world =
            Self { relay, topic, author, issued: Vec::new(), _directory: (directory, temporary) };
        for listing in LISTINGS {
            let mut cursor = world.step(listing, None).await?.1;
            for _ in 0..2 {
                let (next, after) = world.step(listing, Some(&cursor)).await?;
                let cursor = std::mem::replace(&mut cursor, after);
                world.issued.push(Issued { listing, cursor, next });
            }
        }
        Ok(world)
    }

    /// The first item after `since`, and the cursor after that.
    async fn step(
        &self,
        listing: Listing,
        since: Option<&str>,
    ) -> Result<(String, String), Refusal> {
        let page = async |scope| {
            let query = Query { since: since.map(str::to_owned), limit: 1, ..Query::new(scope) };
            let page = self.relay.page(&query, CALLER).await?;
            Ok::<_, Refusal>((page.records[0].id.to_string(), page.resume_cursor))
        };
        let topic = self.topic.clone();
        match (listing, since) {
            (Listing::Topic, _) => page(Scope::Topic(topic)).await,
            (Listing::Author, _) => page(self.author.clone()).await,
            (Listing::Topics, _) => {
                let list = self.relay.topics("", since, 1, CALLER).await?;
                Ok((list.topics[0].topic.to_string(), list.next_cursor.unwrap_or_default()))
            }
            (Listing::Stream, None) => {
                page(Scope::Topic(topic)).await.map(|(id, _)| (id.clone(), id))
            }
            (Listing::Stream, Some(id)) => {
                let resume = Resume::AfterEvent(id);
                let mut stream = self
                    .relay
                    .subscribe(Scope::Topic(topic), Filter::default(), resume, CALLER)
                    .await?;
                let Some(News::Records(delivery)) = stream.next().await? else {
                    unreachable!("the relay runs, and protects no topic")
                };
                let id = delivery.records[0].id.to_string();
                Ok((id.clone(), id))
            }
        }
    }
}

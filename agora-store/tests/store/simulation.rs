//! Two relays that forward to each other over a link that loses, repeats and refuses, by a seed.
//! Nothing sleeps: the test takes each turn, and moves the clock.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agora_core::forwarding::{Courier, Reply, Setback, Terms};
use agora_core::plan::Action;
use agora_core::policy::Policy;
use agora_core::ports::PublicationState::Forwarded;
use agora_core::ports::{
    Destination, ManualClock, Outgoing, StoreError, TopicUse, Transport, TransportReport,
};
use agora_core::{
    Backoff, Caller, Digest, Draft, Identity, Origin, Query, Record, RecordId, Refusal, Relay,
    RelayParts, Rights, Scope, SecretKey, Topic,
};
use agora_store::audit;
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use crate::opening::open;

const CALLER: Caller = Caller { rights: Rights::Client, is_local: false, address: None };
const TOPICS: [&str; 4] = ["a", "b", "c", "secret"];

struct Dice(AtomicU64);

impl Dice {
    fn roll(&self, sides: u8) -> usize {
        (Digest::of(self.0.fetch_add(1, Ordering::Relaxed).to_be_bytes()).0[0] % sides).into()
    }
}

struct Route(&'static str);

#[async_trait]
impl Transport for Route {
    fn destination(&self) -> Destination {
        self.0.into()
    }

    fn check(&self, _: &Record) -> Result<(), Refusal> {
        Ok(())
    }

    fn notice(&self, _: &Topic, _: TopicUse) {}

    async fn report(&self) -> TransportReport {
        TransportReport::default()
    }
}

struct Link<'a> {
    to: &'a Relay,
    dice: &'a Dice,
}

#[async_trait]
impl Courier for Link<'_> {
    fn terms(&self) -> Terms {
        let backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(8) };
        Terms { workers: 1, topics: 2, records: 6, backoff }
    }

    async fn carry(&self, records: &[Outgoing]) -> Result<Reply, StoreError> {
        let arriving = &records[..self.dice.roll(8).min(records.len())];
        for Outgoing { topic, author_bytes, .. } in arriving {
            let origin = Origin::Replica { topic: topic.clone(), hops: None, via: "link" };
            self.to.ingest(author_bytes, &origin).await.unwrap();
        }
        Ok(match self.dice.roll(5) {
            0 => Reply { setback: Some(Setback::Destination), ..Reply::default() },
            1 => Reply { rest: Some(Duration::from_secs(30)), ..Reply::default() },
            _ => Reply { publications: vec![Forwarded.into(); arriving.len()], ..Reply::default() },
        })
    }
}

/// Its second destination never answers, which must not hold up the first.
async fn relay(folder: &TempDir, clock: &Arc<ManualClock>) -> Arc<Relay> {
    let acl = serde_json::from_str(r#"[{ "topic": "secret", "read": "token" }]"#).unwrap();
    let key = SecretKey::generate();
    let parts = RelayParts {
        identity: Identity { relay_id: "test".into(), key, keeps_local_topics: false },
        policy: Policy { acl, ..Policy::default() },
        store: Arc::new(open(folder.path()).await.unwrap()),
        clock: clock.clone(),
        transports: vec![Arc::new(Route("peer")), Arc::new(Route("absent"))],
    };
    Relay::start(parts).await.unwrap()
}

async fn shown(relay: &Relay, topic: &str) -> Vec<RecordId> {
    let query = Query { limit: 500, ..Query::new(Scope::Topic(topic.parse().unwrap())) };
    relay.page(&query, CALLER).await.unwrap().records.iter().map(|record| record.id).collect()
}

#[tokio::test]
async fn two_relays_converge_in_order_and_keep_back_what_must_stay() {
    for seed in 0..4 {
        let (dice, clock) =
            (Dice((seed << 32).into()), Arc::new(ManualClock::new(Timestamp::UNIX_EPOCH)));
        let folders = [(); 2].map(|()| TempDir::new().unwrap());
        let relays = [relay(&folders[0], &clock).await, relay(&folders[1], &clock).await];
        let links = [1, 0].map(|other| Link { to: &relays[other], dice: &dice });
        let start = |side: usize| relays[side].forward("peer", &links[side]);
        let (mut forwarders, mut written) = ([0, 1].map(start), Vec::new());
        let author = SecretKey::from_seed(&[1; 32]);
        for step in 0..1000 {
            let side = dice.roll(2);
            match dice.roll(12) {
                0..4 if step < 200 => {
                    let (topic, relay) = (TOPICS[dice.roll(4)], &relays[side]);
                    let draft = Draft::comment(&topic.parse().unwrap(), &step.to_string());
                    let record = draft.sign(&author, Timestamp::UNIX_EPOCH).unwrap();
                    let origin = Origin::Submitted { topic: None, caller: CALLER };
                    relay.ingest(record.canonical().as_bytes(), &origin).await.unwrap();
                    if dice.roll(8) == 0 {
                        relay.moderate(record.id(), Action::Hide).await.unwrap();
                    } else {
                        written.push((topic, side, record.id()));
                    }
                }
                // As when its task has died, and is started again.
                4 if step < 200 => forwarders[side] = start(side),
                5 if step < 200 => clock.step(SignedDuration::from_secs(-20)),
                5..8 => clock.step(SignedDuration::from_secs(10)),
                _ => _ = forwarders[side].turn().await,
            }
        }

        for (topic, reader) in TOPICS.into_iter().flat_map(|topic| [(topic, 0), (topic, 1)]) {
            let mut unexplained: HashSet<_> =
                shown(&relays[reader], topic).await.into_iter().collect();
            for writer in (0..2).filter(|writer| topic != "secret" || *writer == reader) {
                let theirs = written.iter().filter(|one| (one.0, one.1) == (topic, writer));
                let theirs: Vec<_> = theirs.map(|one| one.2).collect();
                let mut seen = shown(&relays[reader], topic).await;
                seen.retain(|id| theirs.contains(id) && unexplained.remove(id));
                assert_eq!(seen, theirs, "seed {seed}: {topic} from {writer} at {reader}");
            }
            assert_eq!(unexplained, HashSet::new(), "seed {seed}: {topic} at {reader}");
        }
        for (side, folder) in folders.iter().enumerate() {
            let sent =
                written.iter().filter(|one| one.0 != "secret" && one.1 == side).count() as u64;
            let backlog = relays[side].store().backlog().await.unwrap();
            assert_eq!((backlog.forwarded, backlog.pending), (sent, sent), "seed {seed}");
            assert!(sent > 10);
            assert_eq!(audit(folder.path()).await.unwrap().problems, [""; 0]);
        }
    }
}

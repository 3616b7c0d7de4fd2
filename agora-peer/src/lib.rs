//! The HTTP mirror: a transport for a relay that has an upstream relay and no homeserver.

mod follow;
mod forward;

use std::collections::BTreeMap;
use std::sync::Arc;

use agora_core::ports::{Gauge, TopicUse, Transport, TransportReport};
use agora_core::{Record, Refusal, Relay, Topic, quoted};
use agora_http::client::Client;
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;

/// How many troubled topics the status names.
const MAX_NAMED: usize = 5;

/// Copies topics from an upstream relay, and forwards to it what is submitted here.
pub struct Mirror {
    upstream: Client,
    /// Listed topics, and as many more as clients' use may add.
    most_topics: usize,
    topics: Mutex<BTreeMap<Topic, Following>>,
    new_topics: Notify,
    outbox_filled: Notify,
    forwarding_trouble: Mutex<Option<String>>,
}

/// How one topic's copy stands. Counts are since the start.
#[derive(Debug, Clone, Default, Serialize)]
struct Following {
    #[serde(skip)]
    has_task: bool,
    /// It has caught up, and is on the upstream's stream.
    live: bool,
    trouble: Option<String>,
    /// How often the upstream had evicted records that were not copied yet.
    pruned: u64,
    /// How often the upstream no longer knew the cursor, as after a restore.
    started_over: u64,
    /// Records that this relay's own admission refused.
    refused: u64,
    last_refusal: Option<String>,
}

impl Mirror {
    /// Follows `listed`, and up to `most_unlisted` other topics once a client uses them.
    pub fn new(upstream: Client, listed: &[Topic], most_unlisted: usize) -> Self {
        let topics: BTreeMap<_, _> = listed
            .iter()
            .filter(|topic| !topic.is_local())
            .map(|topic| (topic.clone(), Following::default()))
            .collect();
        Self {
            upstream,
            most_topics: topics.len().saturating_add(most_unlisted),
            topics: Mutex::new(topics),
            new_topics: Notify::new(),
            outbox_filled: Notify::new(),
            forwarding_trouble: Mutex::default(),
        }
    }

    /// Copies and forwards for `relay`, whose transport this must be, until the future is dropped.
    pub async fn run(self: Arc<Self>, relay: Arc<Relay>) {
        let mut tasks = JoinSet::new();
        tasks.spawn(forward::run(self.clone(), relay.clone()));
        loop {
            for (topic, following) in self.topics.lock().iter_mut() {
                if !std::mem::replace(&mut following.has_task, true) {
                    tasks.spawn(follow::run(self.clone(), relay.clone(), topic.clone()));
                }
            }
            self.new_topics.notified().await;
        }
    }

    fn note(&self, topic: &Topic, change: impl FnOnce(&mut Following)) {
        self.topics.lock().get_mut(topic).map(change);
    }
}

#[async_trait]
impl Transport for Mirror {
    /// The upstream's limits are not known here. Its refusal shows in the record's publication.
    fn check(&self, _: &Record) -> Result<(), Refusal> {
        Ok(())
    }

    fn notice(&self, topic: &Topic, _: TopicUse) {
        let mut topics = self.topics.lock();
        if topics.len() < self.most_topics && !topics.contains_key(topic) {
            topics.insert(topic.clone(), Following::default());
            self.new_topics.notify_one();
        }
    }

    fn wake(&self, _: &[Topic]) {
        self.outbox_filled.notify_one();
    }

    #[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every value as a double")]
    async fn report(&self) -> TransportReport {
        let topics = self.topics.lock().clone();
        let forwarding = self.forwarding_trouble.lock().clone();
        let sentences = topics.iter().filter_map(|(topic, following)| {
            let topic = quoted(topic.as_str());
            match &following.trouble {
                Some(trouble) => Some(format!("The mirror cannot follow {topic}: {trouble}.")),
                None => (following.pruned > 0).then(|| {
                    format!("The upstream evicted records of {topic} before they were copied.")
                }),
            }
        });
        let mut attention: Vec<_> = sentences.take(MAX_NAMED).collect();
        attention.extend(forwarding.iter().map(|trouble| format!("Forwarding waits: {trouble}.")));
        let gauge = |name, help, count: fn(&Following) -> u64| Gauge {
            name,
            help,
            value: topics.values().map(count).sum::<u64>() as f64,
        };
        TransportReport {
            name: "mirror",
            connected: forwarding.is_none()
                && (topics.is_empty() || topics.values().any(|topic| topic.trouble.is_none())),
            attention,
            gauges: vec![
                gauge("mirror_topics", "Topics followed", |_| 1),
                gauge("mirror_topics_behind", "Topics not on a live stream", |t| (!t.live).into()),
                gauge("mirror_pruned", "Times the upstream had evicted uncopied records", |t| {
                    t.pruned
                }),
            ],
            details: json!({
                "upstream": self.upstream.origin(),
                "max_topics": self.most_topics,
                "topics": topics,
            }),
        }
    }
}

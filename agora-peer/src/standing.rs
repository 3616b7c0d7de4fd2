//! How copying and forwarding stand, for the status and for `/metrics`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use agora_core::Cause::{ReplicationIncomplete, TransportAtLimit, TransportUnreachable};
use agora_core::ports::{Gauge, TransportReport};
use agora_core::{Topic, quoted};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

/// How many troubled topics the status names.
const MAX_NAMED: usize = 5;

pub(crate) struct Standing {
    pub(crate) topics: Mutex<BTreeMap<Topic, Following>>,
    /// A client has used a topic that there was no room to follow.
    pub(crate) is_full: AtomicBool,
    forwarding_trouble: Mutex<Option<String>>,
}

/// How one topic's copy stands. Counts are since the start.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Following {
    /// It has caught up, and is on the upstream's stream.
    pub(crate) live: bool,
    pub(crate) trouble: Option<String>,
    /// How often the upstream had evicted records that were not copied yet.
    pub(crate) pruned: u64,
    /// How often the upstream no longer knew the cursor, as after a restore.
    pub(crate) started_over: u64,
    /// Records that this relay's own admission refused.
    pub(crate) refused: u64,
    pub(crate) last_refusal: Option<String>,
}

impl Standing {
    pub(crate) fn new(topics: BTreeMap<Topic, Following>) -> Self {
        let (is_full, forwarding_trouble) = Default::default();
        Self { topics: Mutex::new(topics), is_full, forwarding_trouble }
    }

    pub(crate) fn note(&self, topic: &Topic, change: impl FnOnce(&mut Following)) {
        self.topics.lock().get_mut(topic).map(change);
    }

    pub(crate) fn note_forwarding(&self, trouble: Option<String>) {
        let before = std::mem::replace(&mut *self.forwarding_trouble.lock(), trouble.clone());
        if let Some(trouble) = trouble.filter(|trouble| Some(trouble) != before.as_ref()) {
            tracing::warn!(?trouble, "forwarding to the upstream waits");
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every value as a double")]
    pub(crate) fn report(&self, upstream: &str, most_topics: usize) -> TransportReport {
        let topics = self.topics.lock().clone();
        let forwarding = self.forwarding_trouble.lock().clone();
        let of_topics = topics.iter().filter_map(|(topic, following)| {
            let topic = quoted(topic.as_str());
            let pruned =
                || format!("The upstream evicted records of {topic} before they were copied.");
            match &following.trouble {
                Some(trouble) => Some(
                    TransportUnreachable
                        .because(format!("The mirror cannot follow {topic}: {trouble}.")),
                ),
                None => (following.pruned > 0).then(|| ReplicationIncomplete.because(pruned())),
            }
        });
        let waits = |trouble| TransportUnreachable.because(format!("Forwarding waits: {trouble}."));
        let full = "Clients use more topics than upstream_max_unlisted_topics, and the rest are not \
                    followed; raise it, or list them in canonical_topics.";
        let full = self.is_full.load(Ordering::Relaxed).then(|| TransportAtLimit.because(full));
        let gauge = |name, help, count: fn(&Following) -> u64| Gauge {
            name,
            help,
            value: topics.values().map(count).sum::<u64>() as f64,
        };
        TransportReport {
            name: "mirror",
            connected: forwarding.is_none()
                && (topics.is_empty() || topics.values().any(|topic| topic.trouble.is_none())),
            troubles: of_topics.take(MAX_NAMED).chain(forwarding.map(waits)).chain(full).collect(),
            gauges: vec![
                gauge("mirror_topics", "Topics followed", |_| 1),
                gauge("mirror_topics_behind", "Topics not on a live stream", |t| (!t.live).into()),
                gauge("mirror_pruned", "Times the upstream had evicted uncopied records", |t| {
                    t.pruned
                }),
            ],
            details: json!({ "upstream": upstream, "max_topics": most_topics, "topics": topics }),
        }
    }
}

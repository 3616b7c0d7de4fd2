//! The HTTP mirror: a transport for a relay that has an upstream relay and no homeserver.

mod follow;
mod forward;
mod standing;

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use agora_core::ports::{Destination, TopicUse, Transport, TransportReport, UPSTREAM};
use agora_core::{Record, Refusal, Relay, Topic};
use agora_http::client::Client;
use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use self::forward::Submitter;
use self::standing::{Following, Standing};

/// Copies topics from an upstream relay, and forwards to it what is submitted here.
pub struct Mirror {
    upstream: Client,
    /// Listed topics, and as many more as clients' use may add.
    most_topics: usize,
    follows_unlisted: bool,
    standing: Arc<Standing>,
    new_topics: Notify,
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
            follows_unlisted: most_unlisted > 0,
            standing: Arc::new(Standing::new(topics)),
            new_topics: Notify::new(),
        }
    }

    /// Copies and forwards for `relay`, whose transport this must be, until the future is dropped.
    pub async fn run(self: Arc<Self>, relay: Arc<Relay>) -> Infallible {
        let courier =
            Submitter { upstream: self.upstream.clone(), standing: self.standing.clone() };
        let forwarding = async {
            courier.meet_upstream(relay.public_key()).await;
            relay.forward(UPSTREAM, &courier).run().await
        };
        tokio::select! {
            never = forwarding => never,
            never = self.copy(&relay) => never,
        }
    }

    async fn copy(&self, relay: &Arc<Relay>) -> Infallible {
        let (mut tasks, mut begun) = (JoinSet::new(), HashSet::new());
        loop {
            for topic in self.standing.topics.lock().keys().filter(|&one| begun.insert(one.clone()))
            {
                let (upstream, standing) = (self.upstream.clone(), self.standing.clone());
                tasks.spawn(follow::run(upstream, standing, relay.clone(), topic.clone()));
            }
            tokio::select! {
                () = self.new_topics.notified() => {}
                Some(Err(ended)) = tasks.join_next() => {
                    if let Ok(panic) = ended.try_into_panic() {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
        }
    }
}

#[async_trait]
impl Transport for Mirror {
    fn destination(&self) -> Destination {
        UPSTREAM.into()
    }

    /// The upstream's limits are not known here. Its refusal shows in the record's publication.
    fn check(&self, _: &Record) -> Result<(), Refusal> {
        Ok(())
    }

    fn notice(&self, topic: &Topic, _: TopicUse) {
        let mut topics = self.standing.topics.lock();
        if !self.follows_unlisted || topics.contains_key(topic) {
            return;
        }
        if topics.len() < self.most_topics {
            topics.insert(topic.clone(), Following::default());
            self.new_topics.notify_one();
        } else {
            self.standing.is_full.store(true, Ordering::Relaxed);
        }
    }

    async fn report(&self) -> TransportReport {
        self.standing.report(&self.upstream.origin(), self.most_topics)
    }
}

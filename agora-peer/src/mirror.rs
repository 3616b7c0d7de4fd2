//! The mirror: a peering with an upstream that is also the relay's transport.

use std::convert::Infallible;
use std::sync::Arc;

use agora_core::Cause::{ReplicationIncomplete, TransportAtLimit, TransportUnreachable};
use agora_core::ports::{
    Destination, Edit, Gauge, PeerReport, PeerState, PublicationState, TopicUse, Transport,
    TransportReport, UPSTREAM,
};
use agora_core::{Lookup, Query, Record, Refusal, Relay, Scope, Topic, TopicPattern};
use agora_http::client::Client;
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use crate::forward::Submitter;
use crate::interest::Interest;
use crate::live::{CURSORS, cursor_edit, cursor_key};
use crate::peering::{Peering, Role};
use crate::side::{Failure, Remote};
use crate::standing::Standing;
use crate::unlisted::Unlisted;

/// Keeps some topics in step with an upstream relay, follows those that clients use, and forwards
/// what is submitted in any.
pub struct Mirror {
    listed: Peering,
    used: Peering,
    unlisted: Unlisted,
    forwarding_trouble: Mutex<Option<String>>,
}

impl Mirror {
    /// Keeps `listed` in step, and follows up to `most_unlisted` other topics.
    pub fn new(upstream: Client, listed: Vec<TopicPattern>, most_unlisted: usize) -> Self {
        let remote = Remote::new(upstream);
        Self {
            listed: Peering::new(Role::Listed, remote.clone(), listed),
            used: Peering::new(Role::Unlisted, remote, Vec::new()),
            unlisted: Unlisted::new(most_unlisted),
            forwarding_trouble: Mutex::default(),
        }
    }

    /// Keeps `listed` in step from now on, beginning with a comparison.
    pub fn relist(&self, listed: Vec<TopicPattern>) {
        self.listed.interest.send_replace(Arc::new(Interest::new(listed)));
    }

    /// Its client of the upstream.
    pub fn upstream(&self) -> &Client {
        &self.listed.remote.client
    }

    /// Copies and forwards for `relay`, whose transport this must be, until the future is dropped.
    pub async fn run(self: Arc<Self>, relay: Arc<Relay>) -> Infallible {
        let courier = Submitter::new(&relay, &self.listed.remote, &self.forwarding_trouble);
        let forwarder = relay.forward(UPSTREAM, &courier);
        tokio::select! {
            never = forwarder.run() => never,
            never = courier.review_trouble() => never,
            never = Box::pin(self.listed.run(&relay)) => never,
            never = Box::pin(self.used.run(&relay)) => never,
            never = self.unlisted.run(&relay, &self.listed, &self.used) => never,
        }
    }

    pub(crate) fn upstream_report(&self) -> PeerReport {
        let mut report = self.listed.report();
        if !self.used.interest.borrow().is_empty() {
            let used = self.used.report();
            report.state = report.state.max(used.state);
            report.reasons.extend(used.reasons);
            report.reasons.dedup();
            report.pulled += used.pulled;
            report.withheld += used.withheld;
            report.gone += used.gone;
            report.refused += used.refused;
        }
        report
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
        if !self.listed.interest.borrow().covers(topic) {
            self.unlisted.notice(topic);
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every value as a double")]
    async fn report(&self) -> TransportReport {
        let (upstream, (unlisted, is_full)) = (self.upstream_report(), self.unlisted.standing());
        let (forwarding, pruned) =
            (self.forwarding_trouble.lock().clone(), self.listed.standing.pruned());
        let full = "Clients use more topics than upstream_max_unlisted_topics, and the rest are not \
                    followed; raise it, or list them in canonical_topics.";
        let evicted = "The upstream evicted records of listed topics before they were copied.";
        let troubles = [
            forwarding.map(|why| TransportUnreachable.because(format!("Forwarding waits: {why}."))),
            is_full.then(|| TransportAtLimit.because(full)),
            (pruned > 0).then(|| ReplicationIncomplete.because(evicted)),
        ];
        let followed = (upstream.topics.len() + unlisted.len()) as u64;
        let is_behind = matches!(upstream.state, PeerState::CatchingUp | PeerState::Unreachable);
        let gauges = [
            ("mirror_topics", "Topics and patterns followed", followed),
            ("mirror_topics_behind", "Those not on a live stream", followed * u64::from(is_behind)),
            ("mirror_pruned", "Times the upstream had evicted uncopied records", pruned),
        ];
        TransportReport {
            name: "mirror",
            connected: upstream.state != PeerState::Unreachable,
            troubles: troubles.into_iter().flatten().collect(),
            gauges: gauges.map(|(name, help, n)| Gauge { name, help, value: n as f64 }).into(),
            details: json!({
                "upstream": upstream.url,
                "unlisted_topics": unlisted,
                "max_unlisted_topics": self.unlisted.most,
                "pruned": pruned,
            }),
        }
    }
}

/// Keeps `cursors` in place of the last session's, which tell whether the upstream has evicted
/// records in between. No comparison could: it sees only what is there.
pub(crate) async fn move_cursors(
    relay: &Relay,
    upstream: &Remote,
    standing: &Standing,
    cursors: &[(Scope, String)],
) -> Result<(), Failure> {
    let mut edits = vec![Edit::Remove(CURSORS, Vec::new()..vec![0xff; 17])];
    for (scope, cursor) in cursors {
        // Under a prefix, they may have been of topics that are none of this relay's.
        if scope.topics().is_empty() {
            continue;
        }
        edits.push(cursor_edit(scope, cursor.clone()));
        let Some(old) = relay.store().note(CURSORS, cursor_key(scope)).await? else { continue };
        let since = Some(String::from_utf8_lossy(&old.value).into_owned());
        let query = Query { since, limit: 1, ..Query::new(scope.clone()) };
        match upstream.ask(upstream.client.raw_page(&query)).await {
            Ok(page) if page.rest.cursor_pruned.is_some() => standing.handle_pruned(),
            // After a restore, it refuses the cursor.
            Err(failure) if failure.lasting_refusal().is_none() => return Err(failure),
            _ => {}
        }
    }
    Ok(relay.store().edit(edits).await?)
}

/// A comparison offers refused records again, past the outbox. Those that are there now were
/// forwarded after all.
pub(crate) async fn settle_arrived(relay: &Relay, upstream: &Remote) -> Result<(), Failure> {
    let mut after = 0;
    loop {
        let mut stuck = relay.store().stuck(after, Lookup::MAX_IDS).await?;
        let Some(last) = stuck.last() else { return Ok(()) };
        after = last.position;
        stuck.retain(|one| relay.lets_leave(&one.topic));
        let ids: Vec<_> = stuck.iter().map(|one| one.id).collect();
        let found = upstream.ask(upstream.client.lookup_briefly(&ids)).await?;
        stuck.retain(|one| found.positions.contains_key(&one.id));
        let arrived: Vec<_> =
            stuck.iter().map(|one| (one.position, PublicationState::Forwarded.into())).collect();
        relay.store().settle(UPSTREAM, arrived).await?;
    }
}

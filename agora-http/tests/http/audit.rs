//! Audits of honest relays, and of lying ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agora_core::RecordId;
use agora_core::plan::Action;
use agora_core::tlog::{NoteKey, write_bundle};
use agora_http::client::{Audit, AuditReport, Audited, Client, EntryCounts, Verdict};
use agora_http::{Limits, Listener};
use axum::http::{Method, Uri};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::SignedDuration;
use tokio_util::sync::CancellationToken;

use crate::fixture::{TestRelay, client_of, key, topic};
use crate::logs::{fill, keeping, with_copy};

/// How a test audits the topic `t`.
#[derive(Default)]
pub(crate) struct Auditor {
    last: Option<Audited>,
    witnesses: Vec<NoteKey>,
    only_new: bool,
    accept_reset: bool,
}

impl Auditor {
    pub(crate) fn witnessing(key: NoteKey) -> Self {
        Self { witnesses: vec![key], ..Self::default() }
    }

    pub(crate) async fn expect(&mut self, client: &Client, verdict: Verdict) -> AuditReport {
        let Self { only_new, accept_reset, .. } = *self;
        let (topic, relay_key) = (&topic("t"), key(0).public());
        let audit = Audit {
            topic,
            relay_key,
            last: self.last.as_ref(),
            witnesses: &self.witnesses,
            only_new,
            accept_reset,
        };
        let report = client.audit(audit, &|_, _| {}).await.unwrap();
        assert_eq!(report.verdict, verdict, "{report:?}");
        if verdict == Verdict::Ok {
            self.last.clone_from(&report.audited);
        }
        report
    }
}

/// A client of a proxy, which passes each request to the relay that `choose` gives for its path,
/// and puts the second bytes of `swap` for the first in every answer.
fn through(
    choose: impl Fn(&str) -> BoxFuture<'static, Arc<TestRelay>> + Clone + Send + Sync + 'static,
    swap: Option<(Vec<u8>, Vec<u8>)>,
) -> Client {
    let pass_on = move |method: Method, uri: Uri, body: Bytes| {
        let (relay, swap) = (choose(uri.path()), swap.clone());
        async move {
            let request = relay.await.request(method, &uri.to_string());
            let response = request.body(body).send().await.unwrap();
            let (status, mut body) = (response.status(), response.bytes().await.unwrap().to_vec());
            if let Some((truth, lie)) = swap
                && let Some(at) = body.windows(truth.len()).position(|part| part == truth)
            {
                body.splice(at..at + truth.len(), lie);
            }
            (status, body)
        }
    };
    let listener =
        Listener::bind(([127, 0, 0, 1], 0).into(), Limits::default().for_listener()).unwrap();
    let client = client_of(listener.local_addr().unwrap());
    tokio::spawn(listener.serve(axum::Router::new().fallback(pass_on), CancellationToken::new()));
    client
}

/// Relays in tests share a key, so `other` can answer the routes that end in `routes` for `relay`.
fn two_faced(relay: &Arc<TestRelay>, other: &Arc<TestRelay>, routes: &'static [&str]) -> Client {
    let (relay, other) = (relay.clone(), other.clone());
    let choose = move |path: &str| {
        let chosen = if routes.iter().any(|route| path.ends_with(route)) { &other } else { &relay };
        std::future::ready(chosen.clone()).boxed()
    };
    through(choose, None)
}

fn swapping(relay: &Arc<TestRelay>, truth: &[u8], lie: &[u8]) -> Client {
    let relay = relay.clone();
    through(move |_| std::future::ready(relay.clone()).boxed(), Some((truth.into(), lie.into())))
}

async fn holding(ranges: &[(usize, usize)]) -> (Arc<TestRelay>, Vec<RecordId>) {
    let (relay, mut ids) = (TestRelay::start().await, Vec::new());
    for (start, end) in ranges {
        ids.extend(fill(&relay, *start..*end).await);
    }
    (Arc::new(relay), ids)
}

fn assert_names(report: &AuditReport, id: RecordId, fault: &str) {
    let [finding] = &report.findings[..] else { panic!("{report:?}") };
    assert!(finding.contains(&id.to_string()) && finding.contains(fault), "{finding}");
}

#[tokio::test]
async fn an_honest_relay_passes_whatever_became_of_its_records() {
    let (relay, mut auditor) = (keeping(700).await, Auditor::default());
    assert_eq!(auditor.expect(&relay.client(), Verdict::Ok).await.size, 0);
    let ids = fill(&relay, 0..1900).await;
    relay.relay.sweep().await;
    for (index, action) in
        [(1201, Action::Hide), (1202, Action::Hide), (1202, Action::Unhide), (1899, Action::Erase)]
    {
        relay.relay.moderate(ids[index], action).await.unwrap();
    }
    let counts = EntryCounts { served: 698, flagged: 1, gone: 1201, missing: 0, unlogged: 0 };
    assert_eq!(auditor.expect(&relay.client(), Verdict::Ok).await.counts, counts);

    relay.clock.step(SignedDuration::from_hours(100 * 24));
    relay.relay.sweep().await;
    fill(&relay, 1100..1101).await;
    relay.relay.moderate(ids[1201], Action::Unhide).await.unwrap();
    auditor.only_new = true;
    let counts = EntryCounts { served: 1, ..EntryCounts::default() };
    assert_eq!(auditor.expect(&relay.client(), Verdict::Ok).await.counts, counts);
    auditor.only_new = false;
    let counts = EntryCounts { served: 701, flagged: 0, gone: 176, missing: 0, unlogged: 0 };
    let report = auditor.expect(&relay.client(), Verdict::Ok).await;
    assert_eq!((report.counts, report.pruned), (counts, 1024));
}

#[tokio::test]
async fn writes_sweeps_and_erasures_between_any_two_requests_raise_no_alarm() {
    let (relay, written) = (Arc::new(keeping(10).await), Arc::new(AtomicUsize::new(300)));
    fill(&relay, 0..300).await;
    let stirring = move |_: &str| {
        let (relay, first) = (relay.clone(), written.fetch_add(3, Ordering::Relaxed));
        let stir = async move {
            let ids = fill(&relay, first..first + 3).await;
            relay.relay.moderate(ids[0], Action::Erase).await.unwrap();
            relay.relay.moderate(ids[1], Action::Hide).await.unwrap();
            relay.relay.sweep().await;
            relay
        };
        stir.boxed()
    };
    let (client, mut auditor, mut size) = (through(stirring, None), Auditor::default(), 300);
    for only_new in [false, true, false] {
        auditor.only_new = only_new;
        let report = auditor.expect(&client, Verdict::Ok).await;
        assert!(std::mem::replace(&mut size, report.size) < report.size);
    }
}

#[tokio::test]
async fn a_record_that_is_omitted_altered_or_unlogged_is_named() {
    let ((whole, ids), (lacking, _)) =
        (holding(&[(0, 600)]).await, holding(&[(0, 555), (556, 600)]).await);
    let liars = [
        (two_faced(&whole, &lacking, &["/records"]), "left out", (1, 0)),
        (two_faced(&whole, &lacking, &["/records", "/lookup"]), "does not know", (1, 0)),
        (swapping(&whole, br#""555""#, br#""556""#), "does not verify", (1, 0)),
        (two_faced(&lacking, &whole, &["/records", "/lookup"]), "not in its log", (0, 1)),
    ];
    for (liar, fault, counts) in liars {
        let report = Auditor::default().expect(&liar, Verdict::Incomplete).await;
        assert_names(&report, ids[555], fault);
        assert_eq!((report.counts.missing, report.counts.unlogged), counts);
        assert!(report.audited.is_none());
    }
}

#[tokio::test]
async fn having_no_log_hides_nothing() {
    let ((relay, ids), (empty, _)) = (holding(&[(0, 1)]).await, holding(&[]).await);
    let report =
        Auditor::default().expect(&two_faced(&relay, &empty, &["/log"]), Verdict::Incomplete).await;
    assert_names(&report, ids[0], "not in its log");
}

#[tokio::test]
async fn entries_or_hashes_that_are_reordered_are_a_fork() {
    let (relay, ids) = holding(&[(0, 300)]).await;
    for at in [7, 290] {
        let (pair, swapped) = ([ids[at], ids[at + 1]], [ids[at + 1], ids[at]]);
        let hashes = |ids: [RecordId; 2]| ids.map(|id| agora_core::tlog::leaf_hash(id.0)).concat();
        for (truth, lie) in
            [(write_bundle(&pair), write_bundle(&swapped)), (hashes(pair), hashes(swapped))]
        {
            Auditor::default().expect(&swapping(&relay, &truth, &lie), Verdict::Forked).await;
        }
    }
}

#[tokio::test]
async fn a_rollback_is_a_fork_however_far_the_log_grows_again() {
    let (relay, mut auditor) = (TestRelay::start().await, Auditor::default());
    fill(&relay, 0..3).await;
    let (relay, rolled_back) = with_copy(relay).await;
    fill(&relay, 3..5).await;
    auditor.expect(&relay.client(), Verdict::Ok).await;
    auditor.accept_reset = true;
    for (more, size) in [(10..11, 4), (11..12, 5), (12..312, 305)] {
        fill(&rolled_back, more).await;
        let report = auditor.expect(&rolled_back.client(), Verdict::Forked).await;
        assert_eq!(
            report.evidence.iter().map(|one| one.head().size).collect::<Vec<_>>(),
            [5, size]
        );
    }
}

#[tokio::test]
async fn a_rollback_is_a_fork_though_its_tiles_are_withheld() {
    let (relay, mut auditor) = (TestRelay::start().await, Auditor::default());
    fill(&relay, 0..3).await;
    let (relay, rolled_back) = with_copy(relay).await;
    fill(&relay, 3..4).await;
    auditor.expect(&relay.client(), Verdict::Ok).await;
    let (rolled_back, (empty, _)) = (Arc::new(rolled_back), holding(&[]).await);
    let liar = two_faced(&rolled_back, &empty, &[".p/3", ".p/4"]);
    auditor.expect(&liar, Verdict::Forked).await;
    fill(&rolled_back, 9..10).await;
    auditor.expect(&liar, Verdict::Forked).await;
}

#[tokio::test]
async fn a_log_that_cannot_be_tied_to_the_last_is_a_reset_until_that_is_accepted() {
    let (pruned, mut auditor) = (keeping(1).await, Auditor::default());
    fill(&pruned, 0..1).await;
    let first = auditor.expect(&pruned.client(), Verdict::Ok).await.audited;
    fill(&pruned, 1..300).await;
    auditor.expect(&pruned.client(), Verdict::Ok).await;
    for _ in 0..2 {
        pruned.relay.sweep().await;
        pruned.clock.step(SignedDuration::from_hours(100 * 24));
    }
    let ((anew, _), (empty, _)) = (holding(&[(0, 1)]).await, holding(&[]).await);
    for client in [pruned.client(), anew.client(), empty.client()] {
        let mut auditor = Auditor { last: first.clone(), ..Auditor::default() };
        auditor.expect(&client, Verdict::Reset).await;
        auditor.accept_reset = true;
        auditor.expect(&client, Verdict::Ok).await;
    }
}

#[tokio::test]
async fn a_checkpoint_that_the_relay_or_a_named_witness_has_not_signed_is_untrusted() {
    let (relay, _) = holding(&[(0, 3)]).await;
    Auditor::default().expect(&swapping(&relay, br"\n3\n", br"\n2\n"), Verdict::Untrusted).await;
    let mut auditor = Auditor::witnessing(NoteKey::of_witness(key(5).public()));
    auditor.expect(&relay.client(), Verdict::Untrusted).await;
}

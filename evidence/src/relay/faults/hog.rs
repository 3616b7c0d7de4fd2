//! Strangers who ask for the dearest selection in every way at once.

use std::time::{Duration, Instant};

use agora_core::RecordId;
use anyhow::Context;
use futures_util::FutureExt;
use serde_json::Value;
use tokio::time::timeout;

use super::{Trial, during, every};
use crate::measure::percentile;
use crate::relay::corpus::{Corpus, Note};
use crate::relay::server::Server;

const CHAIN: usize = 120_000;
const CROWD: usize = 25;
/// Of pages, and of streams.
const AT_ONCE: usize = 50;
/// Counts are left after this long, whether or not they are answered.
const IMPATIENCE: Duration = Duration::from_millis(50);
const LENGTH: Duration = Duration::from_secs(8);
const QUICK: Duration = Duration::from_millis(500);

/// From the stranger of this number, or else from a direct client.
fn get_as(stranger: Option<usize>, route: &str) -> Vec<u8> {
    let proxy = stranger.map(|number| format!("x-forwarded-for: 192.0.2.{number}\r\n"));
    let fields = format!("host: localhost\r\n{}", proxy.unwrap_or_default());
    format!("GET /v1/agora/{route} HTTP/1.1\r\n{fields}\r\n").into_bytes()
}

impl Trial {
    pub(super) async fn hog(&self) -> anyhow::Result<String> {
        let server = self.site("trusted_proxies = ['127.0.0.1']")?.start().await?;
        let mut corpus = Corpus::new();
        let (mut chain, mut notes) = (Vec::new(), Vec::new());
        for _ in 0..self.scale.of(CHAIN) {
            let note = Note { parent: chain.last().copied(), ..corpus.note("deep".to_owned()) };
            chain.push(corpus.sign(&note).id);
            notes.push(note);
        }
        server.fill(&corpus, &notes).await?;
        let beside_one = waits_beside(&server, &chain, 1, Some(255)).await?;
        let beside_many = waits_beside(&server, &chain, CROWD, None).await?;
        Ok(format!(
            "Beside one, another stranger got {beside_one}. Beside {CROWD}, a direct client got \
             {beside_many}."
        ))
    }
}

async fn waits_beside(
    server: &Server,
    chain: &[RecordId],
    hogs: usize,
    bystander: Option<usize>,
) -> anyhow::Result<String> {
    let first: Value = server.get("/v1/agora/records?topic=deep&limit=20").await?.json()?;
    let since = first["next_cursor"].as_str().context("the first page has no cursor")?;
    let ask = async |number: usize, route: &str| {
        let route = format!("{route}&topic=deep&thread={}", chain[number % chain.len()]);
        let mut link = server.link().await?;
        link.send(&get_as(Some(number % hogs), &route)).await.map(|()| link)
    };
    let hogging = async {
        let mut waiting = Vec::new();
        for number in 0..AT_ONCE {
            waiting.push(ask(number, &format!("subscribe?since={since}")).await?);
            waiting.push(ask(number, "records?order=newest").await?);
        }
        tokio::time::sleep(LENGTH).await;
        waiting.clear();
        let hanging_up = every(Duration::ZERO, async || {
            let _left = ask(0, "count?").await?;
            tokio::time::sleep(IMPATIENCE).await;
            Ok(())
        });
        during(tokio::time::sleep(LENGTH).map(Ok), hanging_up).await
    };
    let (mut link, mut waits) = (server.link().await?, Vec::new());
    let page = get_as(bystander, "records?topic=deep&order=newest&limit=20");
    let reading = every(Duration::from_millis(50), async || {
        let (asked, answering) = (Instant::now(), timeout(QUICK, link.exchange(&page)));
        answering.await.with_context(|| format!("a page waited beside {hogs}"))??.expect(200)?;
        waits.push(asked.elapsed());
        Ok(())
    });
    during(hogging, reading).await?;
    let [median, slowest] = [50, 100].map(|percent| percentile(&waits, percent));
    Ok(format!("{} pages, in {median:.1?} at the median and {slowest:.0?} at most", waits.len()))
}

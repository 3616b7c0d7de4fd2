//! One client that asks for the dearest selection in every way at once.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use serde_json::Value;

use super::{Trial, during, every};
use crate::measure::percentile;
use crate::relay::corpus::{Corpus, Note};

const CHAIN: usize = 120_000;
/// Of pages, and of streams.
const AT_ONCE: usize = 50;
/// Counts are left after this long, whether or not they are answered.
const IMPATIENCE: Duration = Duration::from_millis(50);
const LENGTH: Duration = Duration::from_secs(20);
const QUICK: Duration = Duration::from_millis(500);

fn get_as(client: u8, route: &str) -> Vec<u8> {
    format!(
        "GET /v1/agora/{route} HTTP/1.1\r\nhost: a\r\nx-forwarded-for: 192.0.2.{client}\r\n\r\n"
    )
    .into_bytes()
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
        let first: Value = server.get("/v1/agora/records?topic=deep&limit=20").await?.json()?;
        let since = first["next_cursor"].as_str().unwrap_or_default();

        let thread = |number: usize| format!("topic=deep&thread={}", chain[number % chain.len()]);
        let ask = async |route: String| {
            let mut link = server.link().await?;
            link.send(&get_as(1, &route)).await.map(|()| link)
        };
        let mut waiting = Vec::new();
        let hog = async {
            for number in 0..AT_ONCE {
                waiting.push(ask(format!("subscribe?{}&since={since}", thread(number))).await?);
                waiting.push(ask(format!("records?{}&order=newest", thread(number))).await?);
            }
            tokio::time::sleep(LENGTH).await;
            // Its counts now find its queue empty.
            waiting.clear();
            let fickle = every(Duration::ZERO, async || {
                let _left = ask(format!("count?{}", thread(0))).await?;
                tokio::time::sleep(IMPATIENCE).await;
                Ok(())
            });
            during(tokio::time::sleep(LENGTH).map(Ok), fickle).await
        };
        let (mut link, mut waits) = (server.link().await?, Vec::new());
        let other = every(Duration::from_millis(50), async || {
            let asked = Instant::now();
            let page = get_as(2, "records?topic=deep&order=newest&limit=20");
            let answering = tokio::time::timeout(LENGTH, link.exchange(&page));
            answering.await.context("another client got no answer")??.expect(200)?;
            waits.push(asked.elapsed());
            Ok(())
        });
        during(hog, other).await?;
        let [median, slowest] = [50, 100].map(|percent| percentile(&waits, percent));
        ensure!(slowest <= QUICK, "another client's page took {slowest:.1?}");
        Ok(format!(
            "Another client got {} pages, in {median:.1?} at the median and {slowest:.0?} at most.",
            waits.len()
        ))
    }
}

//! A million records that are made to be dear: upgrading them, and the dearest selections.

use std::time::Instant;

use agora_core::RecordId;

use super::Bench;
use super::report::Goal;
use crate::measure::cpu_time;
use crate::relay::corpus::{Note, word};
use crate::relay::server::Server;

const RECORDS: usize = 1_000_000;
/// The first so many are one chain of replies. Each of the rest answers one of the chain's first.
const CHAIN: usize = 120_000;
const ANSWERED: usize = 100;
/// One record in ten has a topic among so many others.
const SMALL_TOPICS: usize = 1000;
const AT_ONCE: usize = 50_000;

impl Bench {
    pub(super) async fn million(&mut self) -> anyhow::Result<()> {
        let first = self.options.baseline.as_ref().unwrap_or(&self.options.agora);
        let mut server = Server::start(first, "").await?;
        let chain = self.fill_dearly(&server).await?;
        if self.options.baseline.is_some() {
            let (site, started) = (server.stop().await?, Instant::now());
            server = site.upgraded_to(&self.options.agora).start().await?;
            let seconds = started.elapsed().as_secs_f64();
            self.report.figure(
                "Upgrading and indexing a million records, s",
                &[seconds],
                Goal::AtMost(120.0),
            );
        }
        let words = |count| (1..=count).map(word).collect::<Vec<_>>().join("+");
        let (deep, one, several, many) = (chain[ANSWERED], words(1), words(4), words(16));
        for (name, selection) in [
            ("Replies of the 500 first", "records?topic=big&limit=500&with=replies".to_owned()),
            ("Count of a deep thread", format!("count?topic=big&thread={deep}")),
            (
                "A deep thread, newest first",
                format!("records?topic=big&thread={deep}&order=newest&limit=500"),
            ),
            (
                "A deep thread, by time",
                format!("records?prefix=&thread={deep}&by=authored&limit=500"),
            ),
            ("16 common words", format!("records?topic=big&q={many}")),
            ("16 common words, by time", format!("records?prefix=&q={many}&by=authored")),
            (
                "4 common words, by time",
                format!("records?prefix=&q={several}&by=authored&limit=500"),
            ),
            ("Count of 4 common words", format!("count?prefix=&q={several}&current=true")),
            (
                "Each topic's last with a word",
                format!("records?prefix=&q={one}&latest_per=topic&limit=500"),
            ),
            (
                "1,000 topics merged, no match",
                "records?prefix=small/&current=true&parent=none&order=newest".to_owned(),
            ),
        ] {
            let before = cpu_time(server.process.pid)?;
            server.get(&format!("/v1/agora/{selection}")).await?.expect(200)?;
            let spent = cpu_time(server.process.pid)?.saturating_sub(before);
            self.report.figure(
                &format!("{name}, CPU in ms"),
                &[spent.as_secs_f64() * 1e3],
                Goal::None,
            );
        }
        Ok(())
    }

    /// Returns the chain's ids.
    async fn fill_dearly(&mut self, server: &Server) -> anyhow::Result<Vec<RecordId>> {
        let (mut chain, mut notes) = (Vec::new(), Vec::new());
        let (total, length) = (self.scale.of(RECORDS), self.scale.of(CHAIN).max(ANSWERED + 1));
        for number in 0..total {
            let is_apart = number >= length && number % 10 == 0;
            let topic = if is_apart {
                format!("small/{}", number / 10 % SMALL_TOPICS)
            } else {
                "big".to_owned()
            };
            let parent = if number < length { chain.last() } else { chain.get(number % ANSWERED) };
            let note = Note { parent: parent.copied(), ..self.corpus.note(topic) };
            if number < length {
                chain.push(self.corpus.sign(&note).id);
            }
            notes.push(note);
            if notes.len() == AT_ONCE || number + 1 == total {
                server.fill(&self.corpus, &std::mem::take(&mut notes)).await?;
            }
        }
        Ok(chain)
    }
}

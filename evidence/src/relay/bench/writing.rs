//! The scenarios that store records.

use std::fmt::Write;
use std::time::Instant;

use serde_json::json;

use super::Bench;
use super::contender::{Contender, WRITERS, submit_all};
use super::meter::{Sample, Series};
use super::report::Goal;
use crate::measure::{self, Steal};
use crate::relay::corpus::{self, Corpus, TOPICS};
use crate::relay::link::Batch;
use crate::relay::load::{drive, until};
use crate::relay::real;
use crate::relay::server::{BATCH_CONNECTIONS, Server};

const HELD_AT_FIRST: usize = 10_000;
const SINGLES: usize = 6000;
const STRANGERS: usize = 10_000;
const BATCHED: usize = 20_000;

impl Bench {
    /// Rounds of single records, the contenders taking turns.
    pub(super) async fn ingest_rounds(
        &mut self,
        contenders: &[Contender],
    ) -> anyhow::Result<Vec<Series>> {
        let mut all: Vec<_> = contenders.iter().map(|_| Series::default()).collect();
        for _ in self.rounds() {
            for (contender, series) in contenders.iter().zip(&mut all) {
                series.0.push(self.ingest_round(contender).await?);
            }
        }
        Ok(all)
    }

    pub(super) async fn ingest(&mut self) -> anyhow::Result<()> {
        let contenders = self.contenders().await?;
        self.fill(&contenders, self.scale.of(HELD_AT_FIRST)).await?;
        let all = self.ingest_rounds(&contenders).await?;
        self.compare("Durable ingest, 64 connections", &contenders, &all, Goal::AtMost(2.0));
        if let [agora, peer] = &*all {
            let ratio = agora.over(peer, |sample| sample.rate);
            self.report.figure("Ingest rate, times the peer's", &[ratio], Goal::AtLeast(5.0));
        }
        Ok(())
    }

    pub(super) async fn search(&mut self) -> anyhow::Result<()> {
        let contenders = [Contender::Agora(Server::start(&self.options.agora, "").await?)];
        self.fill(&contenders, self.scale.of(HELD_AT_FIRST)).await?;
        let all = self.ingest_rounds(&contenders).await?;
        self.compare("Durable ingest with word search", &contenders, &all, Goal::AtMost(2.5));
        Ok(())
    }

    pub(super) async fn strangers(&mut self) -> anyhow::Result<()> {
        self.corpus = Corpus::with_authors(STRANGERS);
        let contenders = [Contender::Agora(self.agora("").await?)];
        self.fill(&contenders, self.scale.of(HELD_AT_FIRST)).await?;
        let all = self.ingest_rounds(&contenders).await?;
        self.compare(&format!("Ingest from {STRANGERS} authors"), &contenders, &all, Goal::None);
        Ok(())
    }

    pub(super) async fn batch(&mut self) -> anyhow::Result<()> {
        let (single, bulk) = ([Contender::Agora(self.agora("").await?)], self.agora("").await?);
        let notes = self.corpus.notes(self.scale.of(HELD_AT_FIRST));
        single[0].fill(&self.corpus, &notes).await?;
        bulk.fill(&self.corpus, &notes).await?;
        let (mut singles, mut batches) = (Series::default(), Series::default());
        for _ in self.rounds() {
            singles.0.push(self.ingest_round(&single[0]).await?);
            let notes = self.corpus.notes(self.scale.of(BATCHED));
            batches.0.push(self.batch_round(&bulk, &Batch::all(&self.corpus, &notes)).await?);
        }
        self.report.load("Single ingest, beside batches", &singles);
        self.report.load("Batch ingest, 1,000 a request", &batches);
        let ratio = batches.over(&singles, |sample| sample.rate);
        self.report.figure("Batch rate, times single ingest's", &[ratio], Goal::AtLeast(2.0));
        Ok(())
    }

    pub(super) async fn policy(&mut self) -> anyhow::Result<()> {
        let contenders =
            [self.agora("").await?, self.agora(&self.large_policy()?).await?].map(Contender::Agora);
        self.fill(&contenders, self.scale.of(HELD_AT_FIRST)).await?;
        let all = self.ingest_rounds(&contenders).await?;
        self.report.load("Ingest without a policy", &all[0]);
        self.report.load("Ingest under a large policy", &all[1]);
        let ratio = all[1].over(&all[0], |sample| sample.cost);
        self.report.figure("Ingest CPU under a policy, times none", &[ratio], Goal::AtMost(1.1));
        Ok(())
    }

    pub(super) async fn mirror(&mut self) -> anyhow::Result<()> {
        for (name, topics) in [("one topic", 1), ("100 topics", TOPICS)] {
            let count = self.scale.of(BATCHED);
            let notes: Vec<_> =
                (0..count).map(|number| self.corpus.note(corpus::topic(number % topics))).collect();
            let requests = Batch::all(&self.corpus, &notes);
            let (mut batches, mut copies) = (Series::default(), Series::default());
            for _ in self.rounds() {
                let upstream = self.agora("").await?;
                batches.0.push(self.batch_round(&upstream, &requests).await?);
                copies.0.push(self.mirror_round(&upstream, topics, count).await?);
            }
            self.report.load(&format!("Batch ingest into a new relay, {name}"), &batches);
            self.report.load(&format!("A mirror catching up, {name}"), &copies);
            let ratio = copies.over(&batches, |sample| sample.rate);
            let name = format!("Mirror's rate, times batch ingest's, {name}");
            self.report.figure(&name, &[ratio], Goal::AtLeast(0.5));
        }
        Ok(())
    }

    pub(super) async fn disk(&mut self) -> anyhow::Result<()> {
        let (contenders, count) = (self.contenders().await?, self.scale.of(BATCHED));
        self.fill(&contenders, count).await?;
        let mut sizes = Vec::new();
        for contender in contenders {
            sizes.push(real(contender.stored_bytes().await?) / real(count));
        }
        self.report.figure("Disk for each record, bytes", &sizes, Goal::AtMost(1300.0));
        Ok(())
    }

    /// Gives each contender the same `count` records.
    pub(super) async fn fill(&mut self, all: &[Contender], count: usize) -> anyhow::Result<()> {
        let notes = self.corpus.notes(count);
        for contender in all {
            contender.fill(&self.corpus, &notes).await?;
        }
        Ok(())
    }

    /// Reports one load of each contender, and its cost against `goal`.
    pub(super) fn compare(&mut self, name: &str, who: &[Contender], all: &[Series], goal: Goal) {
        for (contender, series) in who.iter().zip(all) {
            self.report.load(&format!("{name}: {}", contender.name()), series);
        }
        let costs: Vec<_> = all.iter().map(Series::cost).collect();
        self.report.figure(&format!("{name}, V"), &costs, goal);
    }

    async fn ingest_round(&mut self, contender: &Contender) -> anyhow::Result<Sample> {
        let notes = self.corpus.notes(self.scale.of(SINGLES));
        let requests = contender.submissions(&self.corpus, &notes);
        let mut sessions = contender.sessions(WRITERS).await?;
        let load = submit_all(&mut sessions, &requests);
        self.meter.measure(contender.process().pid, requests.len(), load).await
    }

    async fn batch_round(&mut self, server: &Server, batches: &[Batch]) -> anyhow::Result<Sample> {
        let mut links = server.links(BATCH_CONNECTIONS).await?;
        let records = batches.iter().map(|batch| batch.ids.len()).sum();
        let load = drive(&mut links, batches, async |link, batch| link.store(batch).await);
        self.meter.measure(server.process.pid, records, load).await
    }

    /// From before the mirror's process starts, since it copies from its first moment.
    async fn mirror_round(
        &mut self,
        upstream: &Server,
        topics: usize,
        count: usize,
    ) -> anyhow::Result<Sample> {
        let settings = format!(
            "role = 'cache'\nupstream_url = 'http://{}'\ncanonical_topics = {}",
            upstream.address,
            json!((0..topics).map(corpus::topic).collect::<Vec<_>>()),
        );
        let (unit, steal, started) = (self.meter.recent_unit()?, Steal::start()?, Instant::now());
        let mirror = self.agora(&settings).await?;
        until("the mirror", async || Ok(mirror.held().await? == count)).await?;
        let rate = real(count) / started.elapsed().as_secs_f64();
        let cpu = measure::cpu_time(mirror.process.pid)?.as_secs_f64() / real(count);
        Ok(Sample { cpu, cost: cpu / unit, rate, steal: steal.share()?, latencies: Vec::new() })
    }

    /// Every record passes 100 ACL rules before its own, and retention sweeps each second.
    fn large_policy(&self) -> anyhow::Result<String> {
        let revoked: Vec<_> = (0..1000).map(|number| format!("delegation:key:{number}")).collect();
        let authors = json!(self.corpus.authors().collect::<Vec<_>>());
        let mut policy = format!("strict_parent_refs = true\nrevoked = {}\n", json!(revoked));
        policy += "[retention]\nsweep_interval = '1s'\nmax_bytes = '100 GB'\n";
        for topic in (0..100).map(|number| format!("other/{number}/*")).chain(["load/*".into()]) {
            writeln!(policy, "[[acl]]\ntopic = '{topic}'\nauthors = {authors}")?;
            writeln!(policy, "kinds = ['comment']\nschemas = ['plain-comment.v1']")?;
            writeln!(policy, "[[retention.rules]]\ntopic = '{topic}'\nmax_count = 1000000")?;
        }
        Ok(policy)
    }
}

//! The same work on a store of 100,000 records and on one of a million.

use std::time::Instant;

use anyhow::ensure;
use bytes::Bytes;
use serde::Deserialize;

use super::Bench;
use super::contender::Contender;
use super::meter::Series;
use super::report::Goal;
use crate::measure::percentile;
use crate::relay::corpus::{self, TOPICS};
use crate::relay::link::{self, records_path};
use crate::relay::server::Server;

const GOAL: Goal = Goal::AtMost(1.3);
/// A store of either size is filled in so many stretches. Each begins with one record of the rare
/// kind in every topic and one about every shared subject, so answers are the same size in both.
const STRETCHES: usize = 20;
const RARE_KIND: &str = "notice";
const STARTS: usize = 11;

/// A kind of read: its name, how often a round makes it, and the records in each answer.
const READS: [(&str, usize, usize); 4] = [
    ("Page of 100 from anywhere", 2000, 100),
    ("Rare-kind query", 3000, STRETCHES),
    ("Subject query", 3000, STRETCHES),
    ("Status", 6000, 0),
];

impl Bench {
    pub(super) async fn growth(&mut self) -> anyhow::Result<()> {
        // Records in each topic in each stretch.
        let depth = self.scale.of(50).max(5);
        let stores = [self.store_of(depth).await?, self.store_of(depth * 10).await?];
        let [small, large] = self.start_up(stores).await?;
        let sizes = [small.held().await?, large.held().await?];
        let paths = [read_paths(&small).await?, read_paths(&large).await?];
        let contenders = [small, large].map(Contender::Agora);

        for (kind, (name, count, records)) in READS.into_iter().enumerate() {
            let mut all = [Series::default(), Series::default()];
            for _ in self.rounds() {
                for ((contender, paths), series) in contenders.iter().zip(&paths).zip(&mut all) {
                    let requests = self.random_reads(&paths[kind], count);
                    series.0.push(self.read_round(contender, &requests, records).await?);
                }
            }
            self.report_growth(name, sizes, &all);
        }
        let all = self.ingest_rounds(&contenders).await?;
        self.report_growth("Durable ingest", sizes, &all);
        Ok(())
    }

    fn random_reads(&self, paths: &[String], count: usize) -> Vec<Bytes> {
        let pick = |_| link::get(&paths[fastrand::usize(..paths.len())]);
        (0..self.scale.of(count)).map(pick).collect()
    }

    fn report_growth(&mut self, name: &str, sizes: [usize; 2], all: &[Series]) {
        for (size, series) in sizes.iter().zip(all) {
            self.report.load(&format!("{name}, {size} records"), series);
        }
        let ratio = all[1].over(&all[0], |sample| sample.cost);
        self.report.figure(&format!("{name}, CPU at ten times the store"), &[ratio], GOAL);
    }

    async fn store_of(&mut self, depth: usize) -> anyhow::Result<Server> {
        let server = self.agora("").await?;
        for stretch in 0..STRETCHES {
            let mut notes = self.corpus.notes(depth * TOPICS);
            for number in 0..TOPICS {
                notes[number].kind = RARE_KIND;
                notes[TOPICS + number].subject = Some(((number + stretch) % TOPICS).to_string());
            }
            server.fill(&self.corpus, &notes).await?;
        }
        Ok(server)
    }

    /// From the start of the process to its first page.
    async fn start_up(&mut self, mut servers: [Server; 2]) -> anyhow::Result<[Server; 2]> {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..STARTS {
            let [small, large] = servers;
            servers = [restart(small, &mut times[0]).await?, restart(large, &mut times[1]).await?];
        }
        let [small, large] = times.map(|times| percentile(&times, 50));
        self.report.figure("Start-up on the larger store, ms", &[large], Goal::None);
        self.report.figure("Start-up, time at ten times the store", &[large / small], GOAL);
        Ok(servers)
    }
}

async fn restart(server: Server, millis: &mut Vec<f64>) -> anyhow::Result<Server> {
    let (site, started) = (server.stop().await?, Instant::now());
    let server = site.start().await?;
    server.get(&records_path(&corpus::topic(0))).await?.expect(200)?;
    millis.push(started.elapsed().as_secs_f64() * 1e3);
    Ok(server)
}

/// The paths for each of [`READS`]. Pages start at every 500th record of every topic.
async fn read_paths(server: &Server) -> anyhow::Result<[Vec<String>; 4]> {
    #[derive(Deserialize)]
    struct Page {
        next_cursor: Option<String>,
    }

    let topics: Vec<_> = (0..TOPICS).map(|number| records_path(&corpus::topic(number))).collect();
    let (mut link, mut pages) = (server.link().await?, Vec::new());
    for topic in &topics {
        let mut path = Some(format!("{topic}?include_flagged=false"));
        while let Some(here) = path {
            let request = link::get(&format!("{here}&limit=500"));
            let answer = link.exchange(&request).await?.expect(200)?;
            let page: Page = answer.json()?;
            path = page.next_cursor.map(|cursor| format!("{topic}?since={cursor}"));
            if answer.count(link::RECORD_MARK) >= 100 {
                pages.push(here);
            }
        }
    }
    ensure!(pages.len() >= TOPICS, "some topics have no page");
    let subject =
        |number| format!("/v1/agora/about/url/https%3A%2F%2Fexample.org%2F{number}/records");
    Ok([
        pages,
        topics.iter().map(|topic| format!("{topic}?kind={RARE_KIND}")).collect(),
        (0..TOPICS).map(subject).collect(),
        vec!["/v1/agora/status".to_owned()],
    ])
}

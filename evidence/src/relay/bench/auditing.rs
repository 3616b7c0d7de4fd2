//! A full audit beside an export of the same topic.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::Bench;
use super::report::Goal;
use crate::measure::percentile;
use crate::relay::real;
use crate::relay::server::Server;

const TOPIC: &str = "load/0";
const RECORDS: usize = 30_000;

impl Bench {
    pub(super) async fn audit(&mut self) -> anyhow::Result<()> {
        let (server, count) = (self.agora("").await?, self.scale.of(RECORDS));
        let notes = self.corpus.notes_in(TOPIC, count);
        server.fill(&self.corpus, &notes).await?;
        let (mut rates, mut ratios) = (Vec::new(), Vec::new());
        for round in self.rounds() {
            let state =
                format!("--state={}", server.site.path(&format!("{round}.audit")).display());
            let export = timed(&server, &["export"]).await?;
            let audit = timed(&server, &["audit", &state]).await?;
            rates.push(real(count) / audit.as_secs_f64());
            ratios.push(export.div_duration_f64(audit));
        }
        self.report.figure("Records audited a second", &[percentile(&rates, 50)], Goal::None);
        let ratio = percentile(&ratios, 50);
        self.report.figure("Audit's rate, times export's", &[ratio], Goal::AtLeast(0.5));
        Ok(())
    }
}

async fn timed(server: &Server, command: &[&str]) -> anyhow::Result<Duration> {
    let (mut agora, started) = (server.site.agora(), Instant::now());
    agora.args(command).args([TOPIC, "--relay", &server.address.to_string()]);
    let status = agora.stdout(Stdio::null()).status().await?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(started.elapsed())
}

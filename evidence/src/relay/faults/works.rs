//! The kinds of work that are interrupted, and what must hold after each.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use agora_core::RecordId;
use anyhow::{Context, ensure};
use futures_util::FutureExt;
use serde_json::Value;
use tokio::process::Command;

use super::checkpoints::Checkpoints;
use super::interruption::{Broken, Interruption, begin, complete};
use super::reader::Reader;
use super::{Trial, every};
use crate::relay::link::{self, Answer, Link};
use crate::relay::server::{Server, Site};

const KEPT: &str = "kept";
const SWEPT: &str = "swept";
const SWEEPING: &str = "
[retention]
sweep_interval = '100ms'
rules = [{ topic = 'swept', max_count = 10 }]
";
const UNDER_LOAD: Duration = Duration::from_millis(400);
const RECORDS: usize = 200;
/// What commit `81a2848` stored, and what it served of that.
const RELEASED: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../agora-service/tests/service/released/data.tar.gz");

#[derive(Debug, Clone, Copy)]
pub(super) enum Work {
    Sweep,
    Erasure,
    Backup,
    Restore,
    Sync,
    Upgrade,
}

impl Work {
    pub(super) const ALL: [Self; 6] =
        [Self::Sweep, Self::Erasure, Self::Backup, Self::Restore, Self::Sync, Self::Upgrade];
}

impl Trial {
    pub(super) async fn interrupt(
        &self,
        work: Work,
        by: &Interruption,
        rounds: usize,
    ) -> anyhow::Result<()> {
        by.begin_anew()?;
        let start = async |settings| by.expose(self.site(settings)?).start().await;
        match work {
            Work::Sweep => self.sweeps(start(SWEEPING).await?, by, rounds).await,
            Work::Erasure => self.erasures(start("").await?, by, rounds).await,
            Work::Backup => self.backups(start("").await?, by, rounds).await,
            Work::Restore => self.restores(start("").await?, by, rounds).await,
            Work::Sync => self.syncs(start("").await?, by, rounds).await,
            Work::Upgrade => upgrades(by.expose(self.site("")?), by, rounds).await,
        }
    }

    async fn sweeps(
        &self,
        mut server: Server,
        by: &Interruption,
        rounds: usize,
    ) -> anyhow::Result<()> {
        let kept = RefCell::new(self.fill(&server, KEPT, 1).await?);
        let swept = RefCell::new(self.fill(&server, SWEPT, 1).await?);
        let mut logs = [KEPT, SWEPT].map(Checkpoints::new);
        for _ in 0..rounds {
            let write =
                |topic, count, ids| self.keep_writing(&server, topic, count, ids).boxed_local();
            let mut loads =
                vec![write(KEPT, 1, &kept), write(KEPT, 1, &kept), write(SWEPT, 30, &swept)];
            loads.extend(logs.iter_mut().map(|log| keep_noting(&server, log).boxed_local()));
            by.kill_under(&server, UNDER_LOAD, loads).await?;
            server = recover(server, by).await?;

            let (mut link, kept) = (server.link().await?, kept.borrow().clone());
            Reader::of_all(&mut link, KEPT).await?.has_each_once(&kept).context(Broken)?;
            for id in swept.take() {
                let status = fetch(&mut link, id).await?.status;
                ensure!([200, 410].contains(&status), "{id} was lost");
            }
            for log in &mut logs {
                log.check_extended(&mut link).await.context(Broken)?;
            }
        }
        server.stop().await.map(drop)
    }

    async fn keep_writing(
        &self,
        server: &Server,
        topic: &str,
        count: usize,
        acknowledged: &RefCell<Vec<RecordId>>,
    ) -> anyhow::Result<()> {
        let mut link = server.link().await?;
        loop {
            let batch = self.batch(topic, count);
            link.store(&batch).await?;
            acknowledged.borrow_mut().extend(batch.ids);
        }
    }

    async fn erasures(
        &self,
        mut server: Server,
        by: &Interruption,
        rounds: usize,
    ) -> anyhow::Result<()> {
        let mut log = Checkpoints::new(KEPT);
        for _ in 0..rounds {
            let notes = self.corpus.borrow_mut().notes_in(KEPT, RECORDS);
            let batch = link::Batch::of(&self.corpus.borrow(), &notes);
            let (mut link, mut erased) = (server.link().await?, 0);
            link.store(&batch).await?;
            log.note(&mut link).await?;
            let erasing = async {
                for id in &batch.ids {
                    erase(&server, *id).await?;
                    erased += 1;
                }
                Ok(())
            };
            by.kill_under(&server, UNDER_LOAD / 2, vec![erasing.boxed_local()]).await?;
            server = recover(server, by).await?;

            let (mut link, files) = (server.link().await?, contents(&server.site.data())?);
            // The one that was under way may have gone either way.
            for (number, (id, note)) in batch.ids.iter().zip(&notes).enumerate() {
                let answer = fetch(&mut link, *id).await?;
                if number < erased {
                    answer.expect(410).context("an erased record")?;
                    let copy = memchr::memmem::find(&files, note.text.as_bytes());
                    ensure!(copy.is_none(), "the text of the erased {id} is in a file");
                } else if number > erased {
                    answer.expect(200).context("a record that was not erased")?;
                }
            }
            log.check_extended(&mut link).await?;
        }
        server.stop().await.map(drop)
    }

    async fn backups(
        &self,
        mut server: Server,
        by: &Interruption,
        rounds: usize,
    ) -> anyhow::Result<()> {
        const BACKUP: &str = "backup --data-dir @data --out @backups --keep 2";
        let mut held = self.fill(&server, KEPT, RECORDS).await?.len();
        complete(&server.site, BACKUP).await?;
        let (_, span) = complete(&server.site, BACKUP).await?;
        for _ in 0..rounds {
            held += self.fill(&server, KEPT, 1).await?.len();
            // A little past its end too, for a power cut just after its word was given.
            let is_done = by.kill_within(begin(&server.site, BACKUP)?, span.mul_f64(1.3)).await?;
            server = recover(server, by).await?;

            let mut counts = Vec::new();
            for entry in fs::read_dir(server.site.path("backups"))? {
                let name = entry?.file_name().display().to_string();
                if !name.starts_with('.') {
                    let check = format!("check --json --data-dir @backups/{name}");
                    let (audit, _) = complete(&server.site, &check).await?;
                    counts.push(serde_json::from_str::<Value>(&audit)?["records"].take());
                }
            }
            ensure!(counts.len() >= 2, "a backup went before its successor was there");
            ensure!(!is_done || counts.contains(&held.into()), "a finished backup is lost");
            ensure!(server.held().await? == held, "the relay has lost records");
        }
        server.stop().await.map(drop)
    }

    async fn restores(
        &self,
        mut server: Server,
        by: &Interruption,
        rounds: usize,
    ) -> anyhow::Result<()> {
        const RESTORE: &str = "restore @backup --data-dir @data";
        let mut expected = self.fill(&server, KEPT, RECORDS).await?;
        complete(&server.site, "backup --data-dir @data --out @backup").await?;
        let site = server.stop().await?;
        let (_, span) = complete(&site, RESTORE).await?;
        server = site.start().await?;
        for _ in 0..rounds {
            self.fill(&server, KEPT, 10).await?;
            erase(&server, expected.pop().context("no record is left")?).await?;
            let site = server.stop().await?;
            let is_done = by.kill_within(begin(&site, RESTORE)?, span.mul_f64(1.3)).await?;
            by.aftermath(&site)?;
            site.check(&site.data()).await?;
            if !is_done {
                complete(&site, RESTORE).await?;
            }
            server = site.start().await?;
            let restored = Reader::of_all(&mut server.link().await?, KEPT).await?.seen;
            ensure!(restored == expected, "this is not the backup, less what was erased");
        }
        server.stop().await.map(drop)
    }

    async fn syncs(
        &self,
        mut server: Server,
        by: &Interruption,
        rounds: usize,
    ) -> anyhow::Result<()> {
        let (peer, mut all, mut log) =
            (self.site("")?.start().await?, Vec::new(), Checkpoints::new(KEPT));
        let sync = |own: &Server| {
            let relays = format!("http://{} --relay http://{}", peer.address, own.address);
            format!("sync {relays} --token-file @data/operator.token")
        };
        let mut span = None;
        for _ in 0..=rounds {
            for side in [&server, &peer] {
                all.extend(self.fill(side, KEPT, RECORDS / 2).await?);
            }
            if let Some(span) = span {
                let mut syncing = begin(&server.site, &sync(&server))?;
                let noting = keep_noting(&server, &mut log).boxed_local();
                by.kill_under(&server, span, vec![noting]).await?;
                // It may have failed already, having lost its relay.
                let _ = syncing.child.kill().await;
                server = recover(server, by).await?;
            }
            let (_, took) = complete(&server.site, &sync(&server)).await?;
            span.get_or_insert(took);
            for side in [&server, &peer] {
                Reader::of_all(&mut side.link().await?, KEPT).await?.has_each_once(&all)?;
            }
            log.check_extended(&mut server.link().await?).await?;
        }
        server.stop().await.map(drop)
    }
}

async fn upgrades(mut site: Site, by: &Interruption, rounds: usize) -> anyhow::Result<()> {
    let mut span = None;
    for _ in 0..=rounds {
        let _ = fs::remove_dir_all(site.data());
        let mut tar = Command::new("tar");
        tar.args(["-xzf", RELEASED, "-C"]).arg(site.path("")).args(["relay", "served"]);
        ensure!(tar.status().await?.success(), "cannot unpack {RELEASED}");
        fs::rename(site.path("relay"), site.data())?;
        by.begin_anew()?;
        if let Some(span) = span {
            by.kill_within(site.spawn()?, span).await?;
            by.aftermath(&site)?;
            site.check(&site.data()).await?;
        }
        let started = Instant::now();
        let server = site.start().await?;
        span.get_or_insert(started.elapsed());
        let mut link = server.link().await?;
        for name in ["first", "reply", "long", "hidden", "news", "erased"] {
            let before = fs::read(server.site.path(&format!("served/{name}.json")))?;
            let id = serde_json::from_slice::<Value>(&before)?["record/id"].take();
            let answer = fetch(&mut link, serde_json::from_value(id)?).await?;
            let is_right =
                if name == "erased" { answer.status == 410 } else { answer.body == before };
            ensure!(is_right, "the record {name} is now {}", answer.excerpt());
        }
        site = server.stop().await?;
        site.check(&site.data()).await?;
    }
    Ok(())
}

/// Kills the relay if it still runs, checks what that leaves, and starts it again.
async fn recover(server: Server, by: &Interruption) -> anyhow::Result<Server> {
    let site = server.kill().await?;
    by.aftermath(&site)?;
    site.check(&site.data()).await.context(Broken)?;
    site.start().await.context(Broken)
}

async fn keep_noting(server: &Server, log: &mut Checkpoints) -> anyhow::Result<()> {
    let mut link = server.link().await?;
    every(Duration::from_millis(2), async || log.note(&mut link).await.map(drop)).await
}

async fn fetch(link: &mut Link, id: RecordId) -> anyhow::Result<Answer> {
    link.exchange(&link::get(&format!("/v1/agora/records/{id}"))).await
}

async fn erase(server: &Server, id: RecordId) -> anyhow::Result<()> {
    let token = fs::read_to_string(server.site.data().join("operator.token"))?;
    // A 204 has no length, so its end is that of the connection.
    let request = format!(
        "POST /v1/agora/operator/records/{id}/erase HTTP/1.1\r\nhost: localhost\r\n\
         authorization: Bearer {}\r\nconnection: close\r\n\r\n",
        token.trim()
    );
    server.link().await?.exchange(request.as_bytes()).await?.expect(204).map(drop)
}

/// The bytes of all files in `folder`.
fn contents(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let files = fs::read_dir(folder)?.map(|entry| fs::read(entry?.path()));
    Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
}

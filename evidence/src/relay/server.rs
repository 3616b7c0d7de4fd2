//! `agora serve`, as a child process.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::corpus::{Corpus, Note};
use super::link::{self, Answer, Batch, Link};
use super::load::{drive, several};
use super::process::Process;

/// Enough to keep the writer busy while the next batch is verified.
pub(super) const BATCH_CONNECTIONS: usize = 2;

/// A relay's binary, configuration and data, which outlast any one process.
pub(super) struct Site {
    command: Vec<OsString>,
    directory: TempDir,
    /// Any free port, unless it is set.
    pub(super) listen: SocketAddr,
}

impl Site {
    /// `settings` is TOML, on top of the defaults of a `local-sqlite` relay.
    pub(super) fn new(binary: &Path, settings: &str) -> anyhow::Result<Self> {
        let directory = tempfile::Builder::new().prefix("agora-evidence-").tempdir()?;
        let listen = (Ipv4Addr::LOCALHOST, 0).into();
        let site = Self { command: vec![binary.into()], directory, listen };
        site.configure(settings)?;
        Ok(site)
    }

    pub(super) fn configure(&self, settings: &str) -> anyhow::Result<()> {
        Ok(fs::write(self.path("agora.toml"), format!("backend = 'local-sqlite'\n{settings}"))?)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(super) fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// Runs every later command through `launcher`, such as `prlimit` with its options.
    pub(super) fn through(mut self, launcher: &[&str]) -> Self {
        self.command.splice(..0, launcher.iter().map(OsString::from));
        self
    }

    /// Runs every later command with another build.
    pub(super) fn upgraded_to(self, binary: &Path) -> Self {
        Self { command: vec![binary.into()], ..self }
    }

    /// `agora` with nothing but `PATH` from this process's environment.
    pub(super) fn agora(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::null());
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// Fails with all that `agora check` said, unless it finds `data` sound.
    pub(super) async fn check(&self, data: &Path) -> anyhow::Result<()> {
        let output = self.agora().args(["check", "--data-dir"]).arg(data).output().await?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "agora check: {}", String::from_utf8_lossy(&said));
        Ok(())
    }

    pub(super) async fn start(self) -> anyhow::Result<Server> {
        let (process, address) = self.launch().await?;
        Ok(Server { process, address, site: self })
    }

    /// Starts a relay, and does not wait for it.
    pub(super) fn spawn(&self) -> anyhow::Result<Process> {
        let mut agora = self.agora();
        agora.args(["serve", "--log-format", "json", "--listen"]).arg(self.listen.to_string());
        agora.arg("--config").arg(self.path("agora.toml")).arg("--data-dir").arg(self.data());
        Process::spawn(agora.stderr(Stdio::piped()))
    }

    /// Returns once the relay says that it is ready, or else fails with all that it said.
    pub(super) async fn launch(&self) -> anyhow::Result<(Process, SocketAddr)> {
        let mut process = self.spawn()?;
        let log = process.child.stderr.take().context("no pipe for the log")?;
        let (mut log, mut said) = (BufReader::new(log).lines(), String::new());
        while let Some(line) = log.next_line().await? {
            let entry: Value = serde_json::from_str(&line).unwrap_or_default();
            if let Some(address) = entry["url"].as_str().and_then(|url| url.strip_prefix("http://"))
            {
                tokio::spawn(async move {
                    while let Ok(Some(line)) = log.next_line().await {
                        if !line.contains(r#""level":"INFO""#) {
                            eprintln!("relay: {line}");
                        }
                    }
                });
                return Ok((process, address.parse()?));
            }
            said += &line;
        }
        bail!("the relay did not start ({}): {said}", process.child.wait().await?)
    }
}

/// A running relay.
pub(super) struct Server {
    pub(super) process: Process,
    pub(super) address: SocketAddr,
    pub(super) site: Site,
}

impl Server {
    pub(super) async fn start(binary: &Path, settings: &str) -> anyhow::Result<Self> {
        Site::new(binary, settings)?.start().await
    }

    pub(super) async fn stop(self) -> anyhow::Result<Site> {
        let status = self.process.stop().await?;
        ensure!(status.success(), "the relay answered SIGTERM with {status}");
        Ok(self.site)
    }

    /// Sends SIGKILL, and waits.
    pub(super) async fn kill(self) -> anyhow::Result<Site> {
        self.process.kill().await?;
        Ok(self.site)
    }

    pub(super) async fn link(&self) -> anyhow::Result<Link> {
        Link::open(self.address).await
    }

    pub(super) async fn links(&self, count: usize) -> anyhow::Result<Vec<Link>> {
        several(count, async || self.link().await).await
    }

    pub(super) async fn subscriber(&self, path: &str) -> anyhow::Result<Link> {
        let mut link = self.link().await?;
        let status = link.subscribe(path).await?;
        ensure!(status == 200, "a stream was refused with {status}");
        Ok(link)
    }

    pub(super) async fn get(&self, path: &str) -> anyhow::Result<Answer> {
        self.link().await?.exchange(&link::get(path)).await
    }

    pub(super) async fn status(&self) -> anyhow::Result<Value> {
        self.get("/v1/agora/status").await?.expect(200)?.json()
    }

    /// The number at `pointer` in the status.
    pub(super) async fn count(&self, pointer: &str) -> anyhow::Result<usize> {
        let count = self.status().await?.pointer(pointer).and_then(Value::as_u64);
        Ok(count.with_context(|| format!("the status has no {pointer}"))?.try_into()?)
    }

    /// How many records it holds.
    pub(super) async fn held(&self) -> anyhow::Result<usize> {
        self.count("/storage/records").await
    }

    /// Stores `notes` in batches, signing each while the one before is in the relay.
    pub(super) async fn fill(&self, corpus: &Corpus, notes: &[Note]) -> anyhow::Result<()> {
        let batches = notes.chunks(link::BATCH_LINES).map(|notes| Batch::of(corpus, notes));
        let mut links = self.links(BATCH_CONNECTIONS).await?;
        drive(&mut links, batches, async |link, batch| link.store(&batch).await).await.map(drop)
    }
}

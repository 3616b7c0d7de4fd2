//! A child process that never outlives its run.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::measure;

pub(super) struct Process {
    pub(super) child: Child,
    pub(super) pid: u32,
}

impl Process {
    pub(super) fn spawn(command: &mut Command) -> anyhow::Result<Self> {
        let child = command.kill_on_drop(true).spawn();
        let program = command.as_std().get_program().display();
        let child = child.with_context(|| format!("cannot run {program}"))?;
        Ok(Self { pid: child.id().context("a new process has no id")?, child })
    }

    pub(super) fn resident_mib(&self) -> anyhow::Result<f64> {
        measure::resident_bytes(self.pid).map(super::mebibytes)
    }

    /// To files and sockets, since its start.
    pub(super) fn written_bytes(&self) -> anyhow::Result<u64> {
        let counts = fs::read_to_string(format!("/proc/{}/io", self.pid))?;
        let written = counts.lines().find_map(|line| line.strip_prefix("wchar: "));
        Ok(written.context("the kernel counts no writes")?.parse()?)
    }

    pub(super) fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        let pid = Pid::from_raw(self.pid.try_into()?).context("a process has the id 0")?;
        Ok(kill_process(pid, signal)?)
    }

    /// Sends SIGKILL, and waits. Fails if the process had failed by itself.
    pub(super) async fn kill(mut self) -> anyhow::Result<()> {
        self.child.kill().await?;
        let status = self.child.wait().await?;
        let was_killed = status.signal() == Some(Signal::KILL.as_raw());
        ensure!(was_killed || status.success(), "a process ended by itself with {status}");
        Ok(())
    }

    /// Sends SIGTERM, and waits.
    pub(super) async fn stop(mut self) -> anyhow::Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        let exit = tokio::time::timeout(Duration::from_secs(30), self.child.wait());
        Ok(exit.await.context("a process ignores SIGTERM")??)
    }
}

/// The size of the files in `directory` whose names end in `suffix`.
pub(super) fn file_bytes(directory: &Path, suffix: &str) -> anyhow::Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().ends_with(suffix.as_bytes()) {
            bytes += entry.metadata()?.len();
        }
    }
    Ok(bytes)
}

//! Answering calls with a command's output.

use std::io::Read;
use std::num::NonZeroU8;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;

use agora_router::{Answerer, Call, Incoming, Lookup, MAX_CALL_BODY_LEN, VerifiedMessage};
use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::options::Endpoint;
use crate::{output, shell};

#[derive(Debug, clap::Args)]
pub(super) struct ExecOptions {
    /// Answer each call with what this shell command prints. The request is its standard input
    #[arg(long, value_name = "COMMAND", conflicts_with = "count")]
    exec: Option<String>,
    /// Run it only for these agents, with commas between [default: every registered agent]
    #[arg(long, value_name = "AGENT", value_delimiter = ',', requires = "exec")]
    from: Vec<Lookup>,
    /// How many may run at once
    #[arg(long, value_name = "N", default_value = "1", requires = "exec")]
    jobs: NonZeroU8,
}

impl ExecOptions {
    pub(super) fn is_wanted(&self) -> bool {
        self.exec.is_some()
    }

    /// Such an agent may yet register, so this is no error.
    pub(super) async fn mention_unknown_callers(&self, endpoint: &Endpoint) {
        for caller in &self.from {
            if let Ok(None) = endpoint.registry.client.lookup(caller).await {
                output::notice(format_args!("warning: the Registry has no agent {caller} yet"));
            }
        }
    }

    pub(super) fn worker(self, endpoint: &Endpoint) -> Option<Worker> {
        Some(Worker {
            command: self.exec?.into(),
            callers: self.from,
            answerer: Answerer::new(endpoint.router.clone(), endpoint.agent.clone()),
            turns: Arc::new(Semaphore::new(self.jobs.get().into())),
            tasks: JoinSet::new(),
        })
    }
}

pub(super) struct Worker {
    command: Arc<str>,
    callers: Vec<Lookup>,
    answerer: Answerer,
    turns: Arc<Semaphore>,
    tasks: JoinSet<()>,
}

impl Worker {
    /// False if `message` is no part of a call.
    pub(super) fn takes(&mut self, message: &VerifiedMessage) -> bool {
        while self.tasks.try_join_next().is_some() {}
        let call = match self.answerer.receive(message) {
            Incoming::Call(call) => call,
            Incoming::Handled => return true,
            Incoming::Other => return false,
        };
        if self.callers.is_empty() || self.callers.iter().any(|one| one.is_met_by(call.caller())) {
            self.tasks.spawn(work(self.command.clone(), self.turns.clone(), call));
        } else {
            self.tasks.spawn(call.answer(Err("it takes no calls from this agent".to_owned())));
        }
        true
    }

    /// Kills the commands that are running. Their callers will ask again.
    pub(super) async fn stop(mut self) {
        self.tasks.shutdown().await;
    }
}

async fn work(command: Arc<str>, turns: Arc<Semaphore>, call: Call) {
    let has_waited = turns.available_permits() == 0;
    let turn = turns.acquire().await;
    // If it is only this machine's clock that is ahead, the caller asks again.
    if has_waited && call.is_overdue() {
        return;
    }
    let outcome = run(&command, &call).await.map_err(|error| format!("{error:#}"));
    drop(turn);
    if let Err(why) = &outcome {
        output::notice(format_args!("call {} from {}: {why}", call.id(), call.caller().name()));
    }
    call.answer(outcome).await;
}

async fn run(command: &str, call: &Call) -> anyhow::Result<Vec<u8>> {
    let child = shell::start(command, call.body().to_vec(), |shell| {
        let caller = call.caller().name().to_string();
        shell
            .env("CALL_FROM", caller)
            .env("CALL_ID", call.id())
            .stdout(Stdio::piped())
            .process_group(0)
    })?;
    let mut group = KillOnDrop(Some(Pid::from_child(&child)));
    let reading = tokio::task::spawn_blocking(move || output_of(child));
    let ended = tokio::time::timeout(call.time_left(), reading).await;
    let output = ended.ok().context("its command outlasted the caller, and was killed")?;
    group.0 = None;
    output?
}

fn output_of(mut child: Child) -> anyhow::Result<Vec<u8>> {
    let stdout = child.stdout.take().expect("it is piped");
    let mut output = Vec::new();
    let read = stdout.take(MAX_CALL_BODY_LEN as u64 + 1).read_to_end(&mut output);
    let is_too_long = output.len() > MAX_CALL_BODY_LEN;
    if is_too_long {
        drop(KillOnDrop(Some(Pid::from_child(&child))));
    }
    let status = child.wait()?;
    read?;
    ensure!(!is_too_long, "its command printed more than {MAX_CALL_BODY_LEN} bytes");
    ensure!(status.success(), "its command ended with {status}");
    Ok(output)
}

/// A command's process group, so that whatever its shell started ends with it.
struct KillOnDrop(Option<Pid>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

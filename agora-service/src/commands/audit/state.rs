//! What an auditor remembers of a relay.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agora_core::tlog::Origin;
use agora_core::{Digest, PublicKey, Topic, b64};
use agora_http::client::{AuditReport, Audited, Verdict};
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::{files, output};

/// The file is written whole, so not after each of many small topics.
const SAVING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    relay_key: Option<PublicKey>,
    topics: BTreeMap<Topic, Audited>,
}

impl State {
    fn read(text: &str) -> anyhow::Result<Self> {
        let state: Self = serde_json::from_str(text)?;
        // A damaged checkpoint would have an honest relay accused of a fork.
        for (topic, Audited { checkpoint, .. }) in &state.topics {
            let check = || {
                let Origin { relay, .. } = checkpoint.origin().parse()?;
                anyhow::Ok(checkpoint.verify(Some(topic), relay)?)
            };
            check().with_context(|| format!("what it keeps of {topic} is damaged"))?;
        }
        Ok(state)
    }
}

pub(super) struct StateFile {
    path: PathBuf,
    state: State,
    unsaved_since: Option<Instant>,
    /// Of two audits at once, one would write over the other's checkpoints.
    _lock: File,
}

impl StateFile {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
        let lock_path = path.with_added_extension("lock");
        let lock = File::create(&lock_path)
            .with_context(|| format!("cannot write {}", lock_path.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            output::notice(format_args!("waiting for another audit with {}", path.display()));
        }
        lock.lock().with_context(|| format!("cannot lock {}", lock_path.display()))?;
        let state = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => State::default(),
            other => {
                let text = other.with_context(|| files::cannot_read(path))?;
                let text = text.trim_start_matches('\u{feff}').trim();
                // Taken for a first audit, an emptied file would let any history pass.
                ensure!(!text.is_empty(), "{} is empty; to begin anew, delete it", path.display());
                State::read(text).with_context(|| {
                    format!("{} is not an audit's state, and is left as it is", path.display())
                })?
            }
        };
        Ok(Self { path: path.to_owned(), state, unsaved_since: None, _lock: lock })
    }

    pub(super) fn relay_key(&self) -> Option<PublicKey> {
        self.state.relay_key
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.state.topics.keys()
    }

    pub(super) fn last(&self, topic: &Topic) -> Option<&Audited> {
        self.state.topics.get(topic)
    }

    /// Moves on after `ok`, and keeps the evidence of a fork.
    pub(super) fn note(
        &mut self,
        relay_key: PublicKey,
        report: &AuditReport,
    ) -> anyhow::Result<()> {
        for checkpoint in &report.evidence {
            let text = checkpoint.to_string();
            let name = format!(
                "forked-{}-{:.8}",
                checkpoint.head().size,
                b64::encode(Digest::of(&text).0)
            );
            let path = self.path.with_added_extension(name);
            files::replace_secret(&path, text)?;
            output::notice(format_args!(
                "saved a signed checkpoint of {} as {}",
                report.topic,
                path.display()
            ));
        }
        if report.verdict != Verdict::Ok {
            return Ok(());
        }
        self.state.relay_key = Some(relay_key);
        match report.audited.clone() {
            Some(audited) => self.state.topics.insert(report.topic.clone(), audited),
            None => self.state.topics.remove(&report.topic),
        };
        if self.unsaved_since.get_or_insert_with(Instant::now).elapsed() > SAVING_INTERVAL {
            self.save()?;
        }
        Ok(())
    }

    pub(super) fn save(&mut self) -> anyhow::Result<()> {
        if self.unsaved_since.take().is_some() {
            files::replace_secret(&self.path, serde_json::to_string_pretty(&self.state)? + "\n")?;
        }
        Ok(())
    }
}

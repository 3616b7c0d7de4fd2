//! `agora backup` and `agora check`, which work on a data directory while its relay runs.

use std::fs::{self, File};
use std::path::PathBuf;

use agora_store::DataDir;
use anyhow::{Context, ensure};

use super::display::Format;
use crate::config::DEFAULT_DATA_DIR;
use crate::{files, output, secrets};

/// Make a consistent copy of a relay's data directory, which `agora serve --data-dir` opens
#[derive(Debug, clap::Args)]
pub(crate) struct Backup {
    /// The relay's data directory
    #[arg(long, env = "AGORA_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
    /// A new or empty directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Backup {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let out = std::path::absolute(&self.out)?;
        let is_free = !out.exists() || fs::read_dir(&out).is_ok_and(|mut all| all.next().is_none());
        ensure!(is_free, "{} is not an empty directory; give a new one as --out", out.display());
        // The copy gets its name only once it is whole, so that half a backup is never restored.
        let parent = out.parent().context("--out has no parent directory")?;
        let staging = fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix(".agora-backup-").tempdir_in(parent))
            .with_context(|| format!("cannot write in {}", parent.display()))?;
        let copy = DataDir::lock(&staging.path().join("copy"))?;
        agora_store::back_up(&self.data_dir, &copy).await?;
        for name in [secrets::RELAY_KEY, secrets::OPERATOR_TOKEN] {
            files::write_secret(
                &copy.path().join(name),
                files::read_text(&self.data_dir.join(name))?,
            )?;
        }
        fs::rename(copy.path(), &out)
            .and_then(|()| File::open(parent)?.sync_all())
            .with_context(|| format!("cannot write {}", out.display()))?;
        Ok(output::line(format_args!("backed up to {}", out.display()))?)
    }
}

/// Verify every record, index and vault entry in a data directory, changing nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Check {
    /// A relay's data directory, or a backup
    #[arg(long, env = "AGORA_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Check {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let audit = agora_store::audit(&self.data_dir).await?;
        if self.format.json {
            output::json(&audit)?;
        } else {
            audit
                .problems
                .iter()
                .try_for_each(|problem| output::line(output::printable(problem)))?;
            output::line(format_args!(
                "{} records and {} vault entries checked, {} problems",
                audit.records, audit.vault_entries, audit.problem_count
            ))?;
        }
        ensure!(audit.problem_count == 0, "the store is damaged; restore a backup");
        Ok(())
    }
}

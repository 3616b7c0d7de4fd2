//! `agora backup`, `agora restore` and `agora check`, which work on a data directory.

use std::fs::{self, File};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use agora_core::{Clock, SystemClock};
use agora_store::{Audit, DataDir, Forget};
use anyhow::{Context, bail, ensure};

use super::display::Format;
use super::rotation::{self, Rotation};
use crate::config::{DEFAULT_DATA_DIR, Sources};
use crate::{files, lifecycle, output, secrets};

/// Which data directory is meant.
#[derive(Debug, clap::Args)]
struct Location {
    /// The data directory [default: that of --config, or agora-data]
    #[arg(long, env = "AGORA_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The relay's settings, which name its data directory
    #[arg(long, env = "AGORA_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Location {
    fn resolve(self) -> anyhow::Result<PathBuf> {
        Ok(match (self.data_dir, self.config) {
            (Some(data_dir), _) => data_dir,
            (None, Some(config)) => Sources::file(config).load()?.data_dir,
            (None, None) => DEFAULT_DATA_DIR.into(),
        })
    }
}

/// Make a consistent copy of a relay's data directory, also while the relay runs
#[derive(Debug, clap::Args)]
pub(crate) struct Backup {
    #[command(flatten)]
    location: Location,
    /// A new or empty directory; or with --keep, a folder of dated backups
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Add a dated backup to --out, check it, and then remove all but the newest N
    #[arg(long, value_name = "N")]
    keep: Option<NonZero<usize>>,
}

impl Backup {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (data_dir, out) = (self.location.resolve()?, std::path::absolute(&self.out)?);
        let made = match self.keep {
            Some(keep) => add_dated(&data_dir, &out, keep.get()).await?,
            None => make_at(&data_dir, &out).await.map(|()| out)?,
        };
        Ok(output::line(format_args!("backed up to {}", made.display()))?)
    }
}

async fn make_at(data_dir: &Path, out: &Path) -> anyhow::Result<()> {
    if out.exists() {
        ensure!(
            fs::read_dir(out).is_ok_and(|mut all| all.all(is_lost_and_found)),
            "{} is not an empty directory; give a new one as --out, or add --keep",
            out.display()
        );
        // It may be a link or a mounted volume, which cannot be renamed over.
        return Ok(agora_store::back_up(data_dir, out).await?);
    }
    // The copy gets its name only once it is whole.
    let parent = out.parent().context("--out has no parent directory")?;
    let staging = fs::create_dir_all(parent)
        .and_then(|()| tempfile::Builder::new().prefix(".agora-backup-").tempdir_in(parent))
        .with_context(|| format!("cannot write in {}", parent.display()))?;
    let copy = staging.path().join("copy");
    // Ctrl-C must not leave the secrets in a hidden folder.
    let shutdown = lifecycle::shutdown_on_signal()?;
    let made = shutdown.run_until_cancelled(agora_store::back_up(data_dir, &copy)).await;
    made.context("interrupted, so there is no backup")??;
    fs::rename(copy, out)
        .and_then(|()| File::open(parent)?.sync_all())
        .with_context(|| format!("cannot write {}", out.display()))
}

async fn add_dated(data_dir: &Path, folder: &Path, keep: usize) -> anyhow::Result<PathBuf> {
    let rotation = Rotation::open(folder)?;
    let cannot_write = || format!("cannot write in {}", folder.display());
    agora_store::back_up(data_dir, &rotation.partial()).await?;
    // Or copies of a damaged store would push out every sound one.
    if let Some(problem) = first_problem(&rotation.partial()).await? {
        let kept = rotation.set_aside().with_context(cannot_write)?;
        bail!(
            "the copy in {} fails `agora check`, so the older ones stay: {problem}",
            kept.display()
        );
    }
    let fresh = rotation.complete(SystemClock.now()).with_context(cannot_write)?;
    for old in rotation.outdated(&fresh, keep).with_context(cannot_write)? {
        rotation.remove(&old).with_context(|| format!("cannot remove {}", old.display()))?;
        output::line(format_args!("removed {}", old.display()))?;
    }
    Ok(fresh)
}

/// A fresh volume has this in it.
fn is_lost_and_found(entry: std::io::Result<fs::DirEntry>) -> bool {
    entry.is_ok_and(|entry| entry.file_name() == "lost+found")
}

/// Put a backup in a stopped relay's data directory. What was hidden, erased or deleted there stays so
#[derive(Debug, clap::Args)]
pub(crate) struct Restore {
    /// What `agora backup` made
    backup: PathBuf,
    #[command(flatten)]
    location: Location,
    /// Bring back what was hidden, erased or deleted since the backup
    #[arg(long)]
    forget_decisions: bool,
    /// Do so only for a database that is lost or cannot be opened
    #[arg(long, conflicts_with = "forget_decisions")]
    forget_unreadable: bool,
}

impl Restore {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { backup, location, forget_decisions, forget_unreadable } = self;
        let data_dir = location.resolve()?;
        let forget = match (forget_decisions, forget_unreadable) {
            (true, _) => Forget::Everything,
            (_, true) => Forget::Unreadable,
            _ => Forget::Nothing,
        };
        if let Some(newest) = rotation::dated(&backup).unwrap_or_default().last() {
            bail!("that is a folder of dated backups; name one, such as {}", newest.display());
        }
        let unfit = || format!("{} fails `agora check`, so nothing is restored", backup.display());
        let problem = first_problem(&backup).await.with_context(unfit)?;
        problem.map_or(Ok(()), |problem| Err(anyhow::Error::msg(problem))).with_context(unfit)?;
        ensure!(
            fs::canonicalize(&data_dir).ok() != Some(fs::canonicalize(&backup)?),
            "the backup and --data-dir are the same directory"
        );
        let directory = DataDir::lock(&data_dir)?;
        let restored = agora_store::restore(&backup, &directory, forget, SystemClock.now());
        if let Some(replaced) = restored.await? {
            output::line(format_args!("the replaced files are in {}", replaced.display()))?;
        }
        Ok(output::line(format_args!("restored {} to {}", backup.display(), data_dir.display()))?)
    }
}

async fn first_problem(data_dir: &Path) -> anyhow::Result<Option<String>> {
    Ok(with_secrets(agora_store::audit(data_dir).await?, data_dir).problems.into_iter().next())
}

/// Adds what is wrong with the secrets, which a start reads too.
fn with_secrets(mut audit: Audit, data_dir: &Path) -> Audit {
    let token = Some(data_dir.join(DataDir::TOKEN)).filter(|path| path.symlink_metadata().is_ok());
    let token = token.and_then(|path| files::read_token(&path).err());
    let (key, named) = (secrets::read_relay_key(data_dir), secrets::named_tokens(data_dir));
    for error in [key.err(), token, named.err()].into_iter().flatten() {
        audit.report(format!("{error:#}"));
    }
    audit
}

/// Verify every record, index and vault entry in a data directory or a backup, changing nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Check {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    format: Format,
}

impl Check {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let data_dir = self.location.resolve()?;
        let store = agora_store::audit(&data_dir).await?;
        let is_damaged = store.problem_count > 0;
        let audit = with_secrets(store, &data_dir);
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
        ensure!(
            !is_damaged,
            "the store is damaged; put a backup in its place with `agora restore`"
        );
        ensure!(audit.problem_count == 0, "the store is sound, but a relay cannot start on it");
        Ok(())
    }
}

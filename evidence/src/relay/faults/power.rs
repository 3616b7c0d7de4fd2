//! A power cut: what was written and not synced is dropped, or torn at sectors.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use crate::relay::server::Site;

const SECTOR: u64 = 512;

/// The shim of `power.c`, and its notes.
pub(super) struct Power {
    folder: TempDir,
    pub(super) ignores_sync: bool,
    /// How many sectors the cuts have taken back.
    pub(super) lost_sectors: Cell<u64>,
}

/// How to undo one write.
struct Note<'a> {
    is_truncation: bool,
    size_before: u64,
    offset: u64,
    old: &'a [u8],
}

impl Power {
    pub(super) fn new() -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        fs::create_dir(folder.path().join("notes"))?;
        fs::write(folder.path().join("power.c"), include_str!("power.c"))?;
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-O1", "-o", "power.so", "power.c"]);
        let built = compiler.current_dir(&folder).status().context("cannot run cc")?;
        ensure!(built.success(), "the shim does not compile");
        Ok(Self { folder, ignores_sync: false, lost_sectors: Cell::new(0) })
    }

    /// Has every later command of `site` note its writes.
    pub(super) fn supply(&self, site: Site) -> Site {
        let folder = self.folder.path().display();
        let (shim, notes) =
            (format!("LD_PRELOAD={folder}/power.so"), format!("POWER_NOTES={folder}/notes"));
        let mut launcher = vec!["env", &shim, &notes];
        launcher.extend(self.ignores_sync.then_some("POWER_IGNORES_SYNC=1"));
        site.through(&launcher)
    }

    /// Notes go by inode, so those of files that the run itself removed could strike new ones.
    pub(super) fn forget(&self) -> anyhow::Result<()> {
        let mut notes = fs::read_dir(self.folder.path().join("notes"))?;
        Ok(notes.try_for_each(|entry| fs::remove_file(entry?.path()))?)
    }

    /// Call it once no process is left on the files below `folder`.
    pub(super) fn cut(&self, folder: &Path, random: &mut Rng) -> anyhow::Result<()> {
        for entry in fs::read_dir(folder)? {
            let (path, file) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
            let notes = self.folder.path().join(format!("notes/{}", file.ino()));
            if file.is_dir() {
                self.cut(&path, random)?;
            } else if notes.exists() {
                self.undo(&File::options().write(true).open(path)?, &fs::read(&notes)?, random)?;
                fs::remove_file(notes)?;
            }
        }
        Ok(())
    }

    /// Either all of a file's unsynced writes are lost, or each sector of each is by chance.
    fn undo(&self, file: &File, mut text: &[u8], random: &mut Rng) -> anyhow::Result<()> {
        let notes: Vec<_> = std::iter::from_fn(|| Note::take(&mut text)).collect();
        let chance = if random.bool() { 1.0 } else { random.f64() };
        let mut size = file.metadata()?.len();
        for note in notes.iter().rev() {
            let is_lost_whole = random.f64() < chance;
            let (mut at, mut rest) = (note.offset, note.old);
            while !rest.is_empty() {
                let in_sector = usize::try_from(SECTOR - at % SECTOR)?;
                let (old, later) = rest.split_at(in_sector.min(rest.len()));
                // A truncation is one change of the file's size, and cannot tear.
                let is_lost =
                    if note.is_truncation { is_lost_whole } else { random.f64() < chance };
                if is_lost {
                    file.write_all_at(old, at)?;
                    self.lost_sectors.update(|count| count + 1);
                }
                (at, rest) = (at + old.len() as u64, later);
            }
            if is_lost_whole {
                size = note.size_before;
            }
        }
        Ok(file.set_len(size)?)
    }
}

impl<'a> Note<'a> {
    /// A note that the kill cut short is of a write that never began.
    fn take(text: &mut &'a [u8]) -> Option<Self> {
        let (head, rest) = text.split_first_chunk::<32>()?;
        let field = |number: usize| u64::from_ne_bytes(head.as_chunks().0[number]);
        let (old, rest) = rest.split_at_checked(field(3).try_into().ok()?)?;
        *text = rest;
        Some(Self { is_truncation: field(0) != 0, size_before: field(1), offset: field(2), old })
    }
}

//! Room that is held back, so that a full disk can still be freed.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

const MOST_BYTES: u64 = 64 << 20;
/// What must be free besides, or the reserve would be taken back the moment that it is given up.
const MARGIN_BYTES: u64 = 1 << 20;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);

/// While the reserve is given up, nothing new is stored, and the room is for removing things.
/// Its file has no name, so no copy of the directory has it and no crash leaves it behind.
#[derive(Debug)]
pub(crate) struct Reserve {
    directory: PathBuf,
    /// The file, or when to try for it again.
    held: Mutex<Result<File, Instant>>,
}

impl Reserve {
    pub(crate) fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), held: Mutex::new(Err(Instant::now())) }
    }

    /// Whether new things may be stored. It takes the reserve if there is room for that.
    pub(crate) fn has_room(&self) -> bool {
        let mut held = self.held.lock();
        if held.as_ref().is_err_and(|next_attempt| *next_attempt <= Instant::now()) {
            *held = self.take().map_err(|_| Instant::now() + BETWEEN_ATTEMPTS);
        }
        held.is_ok()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.held.lock().as_ref().map_or(0, |file| file.metadata().map_or(0, |file| file.len()))
    }

    pub(crate) fn give_up(&self) {
        if std::mem::replace(&mut *self.held.lock(), Err(Instant::now() + BETWEEN_ATTEMPTS)).is_ok()
        {
            tracing::error!("the disk is full: new records are refused until there is room");
        }
    }

    fn take(&self) -> io::Result<File> {
        let disk = statvfs(&self.directory)?;
        let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let bytes = MOST_BYTES.min(disk.f_blocks * disk.f_frsize / 4).min(largest_file / 2);
        if bytes > 0 && disk.f_bavail * disk.f_frsize < bytes + MARGIN_BYTES {
            return Err(Errno::NOSPC.into());
        }
        let file = tempfile::tempfile_in(&self.directory)?;
        // The margin is tried too, since a quota does not show in the free space.
        match fallocate(&file, FallocateFlags::empty(), 0, bytes + MARGIN_BYTES) {
            Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
            // A file system that cannot set room aside goes without.
            Err(_) => Ok(file),
            Ok(()) => file.set_len(bytes).map(|()| file),
        }
    }
}

//! Notices that a file was written to while we had it open.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

/// How a file was when it was opened.
#[derive(Debug)]
pub(super) struct Stamp {
    metadata: Metadata,
    /// Absolute.
    path: PathBuf,
}

impl Stamp {
    pub fn new(path: &Path, metadata: Metadata) -> io::Result<Self> {
        Ok(Self { metadata, path: std::path::absolute(path)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A write sets the file's times before it changes a byte, so asking after a read vouches for that read.
    /// A file that was only renamed, deleted or replaced by another still holds what it held.
    pub fn has_changed(&self, file: &File) -> io::Result<bool> {
        let now = file.metadata()?;
        let is_alike = now.len() == self.metadata.len() && now.modified().ok() == self.metadata.modified().ok();
        Ok(!is_alike || self.has_hidden_change(&now))
    }

    /// `cp -p` sets the time of modification back, but nothing can do that to the time of the last change of any
    /// sort. That one counts unless a new name, mode or owner explains it.
    #[cfg(unix)]
    fn has_hidden_change(&self, now: &Metadata) -> bool {
        use std::os::unix::fs::MetadataExt;
        let change_time = |file: &Metadata| (file.ctime(), file.ctime_nsec());
        let status = |file: &Metadata| (file.dev(), file.ino(), file.nlink(), file.mode(), file.uid(), file.gid());
        change_time(now) != change_time(&self.metadata)
            && self.path.metadata().is_ok_and(|named| status(&named) == status(&self.metadata))
    }

    #[cfg(not(unix))]
    fn has_hidden_change(&self, _: &Metadata) -> bool {
        false
    }
}

//! A new file in its folder, before it has its name. What differs between systems is here.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use tempfile::TempPath;

use super::interrupt::Delay;
use super::stop::{Postponed, Stop};

/// Dropping it leaves the folder as it was.
pub(super) struct Draft {
    pub file: File,
    name: Name,
}

enum Name {
    /// So that even a kill leaves nothing behind.
    #[cfg(target_os = "linux")]
    None,
    /// Where the file system has no files without names.
    Hidden { path: TempPath, _delay: (Delay, Postponed) },
}

impl Draft {
    /// An empty file with the owner and mode of `like`, or else with the mode that the umask gives.
    pub fn new(folder: &Path, like: Option<&Metadata>) -> io::Result<Self> {
        // Nobody must be able to open it before it has its own mode.
        let mode = if like.is_some() { 0o600 } else { 0o666 };
        let draft = Self::unnamed(folder, mode).map_or_else(|| Self::hidden(folder, mode), Ok)?;
        if let Some(like) = like {
            copy_access(like, &draft.file);
        }
        Ok(draft)
    }

    #[cfg(target_os = "linux")]
    fn unnamed(folder: &Path, mode: u32) -> Option<Self> {
        use rustix::fs::{Mode, OFlags, open};
        if !Path::new("/proc/self/fd").exists() {
            return None;
        }
        let file = open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from_raw_mode(mode)).ok()?;
        Some(Self { file: file.into(), name: Name::None })
    }

    #[cfg(not(target_os = "linux"))]
    fn unnamed(_: &Path, _: u32) -> Option<Self> {
        None
    }

    fn hidden(folder: &Path, #[cfg_attr(not(unix), expect(unused))] mode: u32) -> io::Result<Self> {
        let delay = (Delay::new(), Stop::current().postpone().map_err(io::Error::other)?);
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        let (file, path) = hidden_name().make_in(folder, |name| options.open(name))?.into_parts();
        Ok(Self { file, name: Name::Hidden { path, _delay: delay } })
    }

    /// Gives the file its name, in one step even if another file has that name.
    pub fn publish(self, target: &Path) -> io::Result<()> {
        match self.name {
            #[cfg(target_os = "linux")]
            Name::None => match link(&self.file, target) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    // A link cannot replace a file, so a hidden name is needed between two system calls.
                    let hidden =
                        hidden_name().make_in(super::place::folder_of(target), |name| link(&self.file, name))?;
                    rename(hidden.into_temp_path(), target)
                }
                linked => linked,
            },
            Name::Hidden { path, _delay } => {
                // Windows shares refuse to rename an open file.
                close(self.file)?;
                rename(path, target)
            }
        }
    }
}

fn hidden_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".caffe2onnx-");
    builder
}

/// Unlike `TempPath::persist`, the standard library can replace a file that is open on NTFS.
fn rename(mut hidden: TempPath, target: &Path) -> io::Result<()> {
    fs::rename(&hidden, target)?;
    hidden.disable_cleanup(true);
    Ok(())
}

#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let descriptor = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// As far as we may: only root gives files away, and FAT has no modes.
#[cfg(unix)]
fn copy_access(like: &Metadata, file: &File) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    let mut mode = like.mode() & 0o777;
    if fchown(file, None, Some(like.gid())).is_err() {
        // Our own group gets no more than it had as one of the others.
        mode = (mode & 0o707) | ((mode & 0o007) << 3);
    }
    _ = file.set_permissions(fs::Permissions::from_mode(mode));
    _ = fchown(file, Some(like.uid()), None);
}

/// On Windows a file takes its access rights from its folder.
#[cfg(not(unix))]
fn copy_access(_: &Metadata, _: &File) {}

/// Network file systems report a full disk or quota only now, which dropping a `File` would ignore.
#[cfg(unix)]
pub(super) fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

#[cfg(not(unix))]
pub(super) fn close(file: File) -> io::Result<()> {
    drop(file);
    Ok(())
}

/// Allocating at once is faster than block by block, and finds a full disk before any work is done.
#[cfg(target_os = "linux")]
pub(super) fn reserve(file: &File, len: u64) -> io::Result<()> {
    use rustix::io::Errno;
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len) {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(full.into()),
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn reserve(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_hidden_draft_replaces_the_target_or_vanishes() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("out");
        fs::write(&target, "old").unwrap();
        drop(Draft::hidden(folder.path(), 0o666).unwrap());
        let mut draft = Draft::hidden(folder.path(), 0o666).unwrap();
        draft.file.write_all(b"new").unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"old");
        draft.publish(&target).unwrap();
        assert_eq!(fs::read(&target).unwrap(), b"new");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

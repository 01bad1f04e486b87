//! Where a path leads, and which file is there.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Linux follows no more.
const MAX_LINKS: usize = 40;

/// Equal for all the names of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    device: u64,
    number: u64,
    /// A deleted file's number soon goes to a new one.
    modified: Option<SystemTime>,
}

impl Identity {
    /// Of the regular file at `path`, which `metadata` describes.
    pub fn of(path: &Path, metadata: &Metadata) -> Option<Self> {
        let (device, number) = device_and_number(path, metadata)?;
        Some(Self { device, number, modified: metadata.modified().ok() })
    }
}

#[cfg(unix)]
fn device_and_number(_: &Path, metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(windows)]
fn device_and_number(path: &Path, _: &Metadata) -> Option<(u64, u64)> {
    let information = winapi_util::file::information(&std::fs::File::open(path).ok()?).ok()?;
    Some((information.volume_serial_number(), information.file_index()))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The end of a chain of symbolic links.
pub(super) enum Destination {
    /// It need not exist.
    Path(PathBuf),
    /// A file that a process has open, as `/dev/stdout` and `/dev/fd/3` name one.
    Descriptor(PathBuf),
}

pub(super) fn follow_links(path: &Path) -> io::Result<Destination> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        if names_descriptor(&path) {
            return Ok(Destination::Descriptor(path));
        }
        match path.read_link() {
            Ok(target) => path = path.with_file_name(target),
            Err(_) => return Ok(Destination::Path(path)),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn names_descriptor(path: &Path) -> bool {
    let is_number = path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit));
    let lists_descriptors =
        |folder: PathBuf| folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd"));
    is_number && folder_of(path).canonicalize().is_ok_and(lists_descriptors)
}

/// Where a file that is written to `path` lands.
pub fn target_of(path: &Path) -> PathBuf {
    match follow_links(path) {
        Ok(Destination::Path(target) | Destination::Descriptor(target)) => target,
        Err(_) => path.to_owned(),
    }
}

/// One spelling for all the ways to write a path, of which any part may not exist yet.
pub fn canonical(path: &Path) -> PathBuf {
    let target = target_of(path);
    let real = without_links(&std::path::absolute(&target).unwrap_or(target));
    // Their usual file systems ignore case.
    if cfg!(any(windows, target_os = "macos")) { real.to_string_lossy().to_lowercase().into() } else { real }
}

fn without_links(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let Some(folder) = path.parent() else { return path.to_owned() };
    let mut real = without_links(folder);
    match path.file_name() {
        Some(name) => real.push(name),
        // It ends in `..`.
        None => _ = real.pop(),
    }
    // After a missing folder and `..`, the path may exist again.
    real.canonicalize().unwrap_or(real)
}

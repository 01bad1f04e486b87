//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::Stream;
use crate::{Error, Result};

/// A file under construction. Dropping it leaves the folder as it was.
pub struct Output {
    path: PathBuf,
    /// Where the file lands: `path`, with a symbolic link followed.
    target: PathBuf,
    file: File,
    state: State,
}

enum State {
    /// Without a name so far, so that even a kill leaves nothing behind.
    #[cfg(target_os = "linux")]
    Unnamed,
    Named(TempPath),
    /// A pipe or a device, which is written directly and never replaced.
    Direct,
}

/// Fails if `output` is one of `inputs`, under any name.
pub fn refuse_to_overwrite<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    // Comparing opens the files, which would block on a pipe.
    let same = |input: &Path| input.is_file() && same_file::is_same_file(input, output).unwrap_or(false);
    if output.is_file() && inputs.into_iter().any(same) {
        return Err(error!("the output would overwrite an input").remedy("choose another output path").in_file(output));
    }
    Ok(())
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|error| unwritable(path, error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok(Self { path: path.to_owned(), target: path.to_owned(), file, state: State::Direct });
        }
        let target = if existing.is_some() && path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
        let (file, state) = scratch_file(folder_of(&target))?;
        Ok(Self { path: path.to_owned(), target, file, state })
    }

    /// Writes `stream` to `path`.
    pub fn save(path: &Path, stream: Stream) -> Result<()> {
        Self::create(path)?.filled(stream)?.commit()
    }

    pub fn filled(self, stream: Stream) -> Result<Self> {
        if self.is_direct() {
            return self.written(|mut file| stream.write_to(&mut file));
        }
        self.written(|file| {
            reserve(file, stream.len())?;
            stream.write_file(file)
        })
    }

    /// Lets `write` fill the file.
    pub fn written(self, write: impl FnOnce(&File) -> Result<()>) -> Result<Self> {
        write(&self.file).map_err(|error| match error.problems()[0].file {
            Some(_) => error,
            None => error
                .context("cannot write the file")
                .remedy("free some space, or choose another output path")
                .in_file(&self.path),
        })?;
        Ok(self)
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.state, State::Direct)
    }

    /// Waits for the disk, and takes over the permissions of the file that is being edited.
    pub fn durable(self) -> Result<Self> {
        let (target, direct) = (self.target.clone(), self.is_direct());
        self.written(|file| {
            if !direct {
                fs::metadata(target).map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))?;
                file.sync_all()?;
            }
            Ok(())
        })
    }

    /// Gives the file a second, hidden name in the folder of `path`, which lasts until the result is dropped.
    pub fn link(&self) -> io::Result<TempPath> {
        self.link_in(folder_of(&self.path))
    }

    fn link_in(&self, folder: &Path) -> io::Result<TempPath> {
        let link = |name: &Path| match &self.state {
            #[cfg(target_os = "linux")]
            State::Unnamed => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let descriptor = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file));
                Ok(linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
            }
            State::Named(path) => fs::hard_link(path, name),
            State::Direct => Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(hidden_name().make_in(folder, link)?.into_temp_path())
    }

    /// Puts the file in its place.
    pub fn commit(self) -> Result<()> {
        let named = match self.state {
            #[cfg(target_os = "linux")]
            State::Unnamed => self.link_in(folder_of(&self.target)),
            State::Named(path) => Ok(path),
            State::Direct => return Ok(()),
        };
        named.and_then(|named| Ok(named.persist(&self.target)?)).map_err(|error| unwritable(&self.path, error))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn hidden_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".caffe2onnx-");
    builder
}

/// A new file with the permissions that the umask gives.
fn scratch_file(folder: &Path) -> io::Result<(File, State)> {
    #[cfg(target_os = "linux")]
    if Path::new("/proc/self/fd").exists() {
        use rustix::fs::{Mode, OFlags, open};
        if let Ok(file) = open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from_raw_mode(0o666)) {
            return Ok((file.into(), State::Unnamed));
        }
    }
    let (file, path) = hidden_name().make_in(folder, |name| File::create_new(name))?.into_parts();
    Ok((file, State::Named(path)))
}

/// Allocating at once is faster than block by block, and finds a full disk before any work is done.
#[cfg(target_os = "linux")]
fn reserve(file: &File, len: u64) -> io::Result<()> {
    use rustix::io::Errno;
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len) {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(full.into()),
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn reserve(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::NotFound => "create its folder first",
        io::ErrorKind::IsADirectory => "name a file inside the folder",
        _ => "choose another output path",
    };
    error!("cannot write the file: {error}").remedy(remedy).in_file(path)
}

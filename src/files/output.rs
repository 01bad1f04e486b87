//! Output files that appear whole or not at all, and never in the place of one of Caffe's of another kind.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::draft::{self, Draft};
use super::interrupt::Delay;
use super::kinds::{Kind, refuse_to_replace};
use super::lock::FolderLock;
use super::place::{Destination, folder_of, follow_links};
use super::{Stop, Stream};
use crate::{Error, Result};

/// A file under construction. Dropping it leaves the folder as it was.
pub struct Output {
    /// As messages call it.
    path: PathBuf,
    state: State,
}

enum State {
    /// `target` is where the file lands: the path, with symbolic links followed.
    Draft { draft: Draft, target: PathBuf },
    /// A pipe, a device or an open descriptor, which is written directly and never replaced.
    Direct(File),
}

impl Output {
    pub fn create(path: &Path, kind: Kind) -> Result<Self> {
        refuse_to_replace(path, kind)?;
        let state = open(path).map_err(|error| unwritable(path, error))?;
        Ok(Self { path: path.to_owned(), state })
    }

    /// Writes `stream`, which is none of Caffe's files, to `path`.
    pub fn save(path: &Path, stream: Stream) -> Result<()> {
        Self::create(path, Kind::Other)?.filled(stream)?.commit()
    }

    /// A file that this one will refer to by name, for [`Self::commit_with`]. It is as private as this one unless it
    /// has a mode already. A symbolic link is replaced, since its target may serve another file.
    pub fn companion(&self, path: &Path) -> Result<Self> {
        refuse_to_replace(path, Kind::Other)?;
        let earlier = fs::metadata(path).ok();
        if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
            return Err(unwritable(path, io::Error::other("a folder or a device has its name")));
        }
        let like = earlier.or_else(|| fs::metadata(&self.path).ok());
        let draft = Draft::new(folder_of(path), like.as_ref()).map_err(|error| unwritable(path, error))?;
        Ok(Self { path: path.to_owned(), state: State::Draft { draft, target: path.to_owned() } })
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.state, State::Direct(_))
    }

    fn file(&self) -> &File {
        match &self.state {
            State::Draft { draft, .. } => &draft.file,
            State::Direct(file) => file,
        }
    }

    pub fn filled(self, stream: Stream) -> Result<Self> {
        if self.is_direct() {
            return self.written(|mut file| stream.write_to(&mut file));
        }
        self.written(|file| {
            draft::reserve(file, stream.len())?;
            stream.write_file(file)
        })
    }

    /// Lets `write` fill the file.
    pub fn written(self, write: impl FnOnce(&File) -> Result<()>) -> Result<Self> {
        // Closing a second descriptor brings out late errors, and leaves the first for giving the file its name.
        let done = write(self.file()).and_then(|()| Ok(draft::close(self.file().try_clone()?)?));
        match done {
            Ok(()) => Ok(self),
            Err(error) if error.io_error().is_some() && error.problems()[0].file.is_none() => Err(error
                .context("cannot write the file")
                .remedy("free some space, or choose another output path")
                .in_file(&self.path)),
            Err(error) => Err(error),
        }
    }

    /// Waits for the disk.
    pub fn durable(self) -> Result<Self> {
        if self.is_direct() { Ok(self) } else { self.written(|file| Ok(file.sync_all()?)) }
    }

    /// Puts the file in its place.
    pub fn commit(self) -> Result<()> {
        let _postponed = Stop::current().postpone()?;
        self.publish()
    }

    fn publish(self) -> Result<()> {
        let State::Draft { draft, target } = self.state else { return Ok(()) };
        let _delay = Delay::new();
        draft.publish(&target).map_err(|error| unwritable(&self.path, error))
    }

    /// Puts the file and its companion in their places, so that neither ever stands beside the other's predecessor.
    ///
    /// No system replaces two files in one step. So both earlier files go before either new one comes, and writers
    /// take turns. A kill between those four calls leaves a file missing, which no reader can overlook.
    pub fn commit_with(self, companion: Self) -> Result<()> {
        let State::Draft { target, .. } = &self.state else { bail!(Io: "a pipe cannot have a file beside it") };
        let _earlier = [keep_open(target), keep_open(&companion.path)];
        let _lock = FolderLock::take(folder_of(target)).map_err(|error| unwritable(&self.path, error))?;
        let _delay = Delay::new();
        let _postponed = Stop::current().postpone()?;
        // The companion goes first: on Windows it cannot while an engine has it mapped, and then nothing is lost.
        remove(&companion.path)?;
        remove(target)?;
        companion.publish()?;
        self.publish()
    }
}

fn open(path: &Path) -> io::Result<State> {
    let target = match follow_links(path)? {
        Destination::Descriptor(descriptor) => return open_descriptor(&descriptor).map(State::Direct),
        Destination::Path(target) => target,
    };
    let earlier = fs::metadata(&target).ok();
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
        return File::options().write(true).open(&target).map(State::Direct);
    }
    Ok(State::Draft { draft: Draft::new(folder_of(&target), earlier.as_ref())?, target })
}

/// Goes on where the descriptor's owner is, be it in a file that the shell has redirected to.
fn open_descriptor(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    if folder_of(path).canonicalize().ok() == Path::new("/dev/fd").canonicalize().ok() {
        use std::os::fd::AsFd;
        if path.ends_with("1") {
            return Ok(io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        if path.ends_with("2") {
            return Ok(io::stderr().as_fd().try_clone_to_owned()?.into());
        }
    }
    File::options().append(true).open(path)
}

/// Freeing a large file's space takes long. While it is open, removing its name is instant.
fn keep_open(path: &Path) -> Option<File> {
    if cfg!(unix) { File::open(path).ok() } else { None }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(path, error)),
        _ => Ok(()),
    }
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    // A stop travels as the system's errors do.
    let error = match error.downcast() {
        Ok(stopped) => return stopped,
        Err(error) => error,
    };
    let remedy = match error.kind() {
        io::ErrorKind::NotFound => "create its folder first",
        io::ErrorKind::IsADirectory => "name a file inside the folder",
        _ => "choose another output path",
    };
    error!("cannot write the file: {error}").caused_by(error).remedy(remedy).in_file(path)
}

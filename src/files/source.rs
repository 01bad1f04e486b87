//! Input files, read by position so that any thread can fetch any range.
//!
//! They are not memory-mapped: mapped pages count as our memory, and a file that shrinks would kill the process.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use super::place::canonical;
use super::stamp::Stamp;
use crate::words::file_size;
use crate::{Error, Result};

/// Up to this size, one read is cheaper than a read per blob.
const SMALL_FILE: u64 = 1 << 20;
/// A pipe is copied to a temporary file first; this stops an endless one.
const MAX_PIPED: u64 = 16 << 30;

/// An open input. Reading it gives what it held when it was opened, or fails.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    len: u64,
    backing: Backing,
}

#[derive(Debug)]
enum Backing {
    File(RwLock<OpenFile>),
    Memory(Vec<u8>),
}

#[derive(Debug)]
struct OpenFile {
    file: File,
    /// `None` for a temporary copy, which nobody else can write to.
    stamp: Option<Stamp>,
}

impl OpenFile {
    /// A temporary file with these bytes, and their number.
    fn copy_of(mut bytes: impl Read) -> io::Result<(u64, Self)> {
        let mut file = tempfile::tempfile()?;
        let len = io::copy(&mut bytes, &mut file)?;
        Ok((len, Self { file, stamp: None }))
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let read = read_exact_at(&self.file, offset, buffer);
        if let Some(stamp) = &self.stamp {
            refuse_if_changed(stamp, &self.file)?;
        }
        read
    }
}

fn refuse_if_changed(stamp: &Stamp, file: &File) -> io::Result<()> {
    if stamp.has_changed(file)? {
        return Err(io::Error::new(io::ErrorKind::StaleNetworkFileHandle, "it was changed after it was opened"));
    }
    Ok(())
}

impl Source {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let (len, backing) = Self::back(path, open(path)?).map_err(|error| unreadable(path, error))?;
        Ok(Arc::new(Self { path: path.to_owned(), len, backing }))
    }

    fn back(path: &Path, file: File) -> io::Result<(u64, Backing)> {
        let metadata = file.metadata()?;
        let len = metadata.len();
        let stamp = if metadata.is_file() { Some(Stamp::new(path, metadata)?) } else { None };
        if stamp.is_some() && len > SMALL_FILE {
            return Ok((len, Backing::File(OpenFile { file, stamp }.into())));
        }
        let mut head = Vec::with_capacity(len.min(SMALL_FILE) as usize + 1);
        (&file).take(SMALL_FILE + 1).read_to_end(&mut head)?;
        if let Some(stamp) = &stamp {
            refuse_if_changed(stamp, &file)?;
        }
        if head.len() as u64 <= SMALL_FILE {
            return Ok((head.len() as u64, Backing::Memory(head)));
        }
        let (len, copy) = OpenFile::copy_of(head.chain(file).take(MAX_PIPED))?;
        if len == MAX_PIPED {
            return Err(io::Error::other("a pipe may deliver less than 16 GiB"));
        }
        Ok((len, Backing::File(copy.into())))
    }

    /// If this is the file at `path`, closes it and goes on with a temporary copy.
    pub fn let_go_of(&self, path: &Path) -> Result<()> {
        let Backing::File(open) = &self.backing else { return Ok(()) };
        let is_at_path = |stamp: &Stamp| canonical(stamp.path()) == canonical(path);
        if open.read().unwrap_or_else(PoisonError::into_inner).stamp.as_ref().is_some_and(is_at_path) {
            let (_, copy) = OpenFile::copy_of(self.reader())?;
            *open.write().unwrap_or_else(PoisonError::into_inner) = copy;
        }
        Ok(())
    }

    /// Bytes that messages call `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { path: name.into(), len: bytes.len() as u64, backing: Backing::Memory(bytes) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// For libraries that read from start to end.
    pub fn reader(&self) -> impl Read + Seek {
        Reader { source: self, position: 0 }
    }

    /// Fills `buffer` from `offset` on.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let read = match &self.backing {
            Backing::File(open) => open.read().unwrap_or_else(PoisonError::into_inner).read_at(offset, buffer),
            Backing::Memory(bytes) => (&bytes[offset.min(self.len) as usize..]).read_exact(buffer),
        };
        read.map_err(|error| unreadable(&self.path, error))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; memory_size(range.end - range.start)?];
        self.read_at(range.start, &mut bytes)?;
        Ok(bytes)
    }

    /// Enough of the start to tell what kind of file this is.
    pub fn head(&self) -> Result<Vec<u8>> {
        self.read(0..self.len.min(1024))
    }

    /// The file as UTF-8, if it is no longer than `limit`.
    pub fn text(&self, limit: u64) -> Result<Vec<u8>> {
        if self.len > limit {
            return Err(too_long(&self.path, limit));
        }
        decode(&self.path, &self.read(0..self.len)?[..], limit)
    }
}

struct Reader<'a> {
    source: &'a Source,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.source.len.saturating_sub(self.position);
        let count = left.min(buffer.len() as u64) as usize;
        self.source.read_at(self.position, &mut buffer[..count]).map_err(io::Error::other)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.source.len.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// `len` as the length of a buffer, which on a 32-bit machine is less than a file's.
pub fn memory_size(len: u64) -> Result<usize> {
    let size =
        isize::try_from(len).map_err(|_| error!(Unsupported: "{} is more than memory can hold", file_size(len)))?;
    Ok(size.cast_unsigned())
}

/// The first `len` bytes of a text file, as UTF-8.
pub(super) fn read_start_of_text(source: &Source, len: u64) -> Result<Vec<u8>> {
    decode(&source.path, source.reader().take(len), u64::MAX)
}

/// A text file as UTF-8. Bytes of other encodings pass through: they are mostly in comments.
pub fn read_text(path: &Path, limit: u64) -> Result<Vec<u8>> {
    decode(path, open(path)?, limit)
}

fn decode(path: &Path, bytes: impl Read, limit: u64) -> Result<Vec<u8>> {
    let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut text = Vec::new();
    decoder.take(limit.saturating_add(1)).read_to_end(&mut text).map_err(|error| unreadable(path, error))?;
    if text.len() as u64 > limit { Err(too_long(path, limit)) } else { Ok(text) }
}

fn too_long(path: &Path, limit: u64) -> Error {
    error!("the file is over the limit of {} for text", file_size(limit))
        .remedy("check the order of the arguments: the prototxt comes first, then the caffemodel")
        .in_file(path)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    let kind = error.kind();
    let unreadable = error!("cannot read the file: {error}").caused_by(error).in_file(path);
    match kind {
        io::ErrorKind::NotFound => unreadable.remedy("check the path"),
        io::ErrorKind::IsADirectory => unreadable.remedy("name a file; `caffe2onnx batch` converts folders"),
        io::ErrorKind::StaleNetworkFileHandle => unreadable.remedy("start again once nothing writes to it"),
        _ => unreadable,
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut buffer[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_that_has_let_go_of_its_file_keeps_the_bytes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes: Vec<u8> = (0..SMALL_FILE + 9).map(|at| at as u8).collect();
        std::fs::write(&file, &bytes).unwrap();
        let source = Source::open(file.path()).unwrap();
        source.let_go_of(file.path()).unwrap();
        std::fs::write(&file, "other").unwrap();
        assert_eq!(source.read(0..source.len()).unwrap(), bytes);
    }
}

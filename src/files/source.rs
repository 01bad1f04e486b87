//! Input files, read by position so that any thread can fetch any range.
//!
//! They are not memory-mapped: mapped pages count as our memory, and a file that shrinks would kill the process.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::words::file_size;
use crate::{Error, Result};

/// Up to this size, one read is cheaper than a read per blob.
const SMALL_FILE: u64 = 1 << 20;
/// A pipe is copied to a temporary file first; this stops an endless one.
const MAX_PIPED: u64 = 16 << 30;

/// An open input.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    len: u64,
    backing: Backing,
}

#[derive(Debug)]
enum Backing {
    File(File),
    Memory(Vec<u8>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let (len, backing) = Self::back(open(path)?).map_err(|error| unreadable(path, error))?;
        Ok(Arc::new(Self { path: path.to_owned(), len, backing }))
    }

    fn back(mut file: File) -> io::Result<(u64, Backing)> {
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > SMALL_FILE {
            return Ok((metadata.len(), Backing::File(file)));
        }
        let mut head = Vec::with_capacity(metadata.len() as usize + 1);
        if (&mut file).take(SMALL_FILE + 1).read_to_end(&mut head)? as u64 <= SMALL_FILE {
            return Ok((head.len() as u64, Backing::Memory(head)));
        }
        let mut spool = tempfile::tempfile()?;
        match io::copy(&mut head.chain(file).take(MAX_PIPED), &mut spool)? {
            MAX_PIPED => Err(io::Error::other("a pipe may deliver less than 16 GiB")),
            len => Ok((len, Backing::File(spool))),
        }
    }

    /// Bytes that messages call `name`.
    #[cfg(any(test, fuzzing))]
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { path: name.into(), len: bytes.len() as u64, backing: Backing::Memory(bytes) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn file(&self) -> Option<&File> {
        match &self.backing {
            Backing::File(file) => Some(file),
            Backing::Memory(_) => None,
        }
    }

    /// Fills `buffer` from `offset` on.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let read = match &self.backing {
            Backing::File(file) => read_exact_at(file, offset, buffer),
            Backing::Memory(bytes) => bytes.get(offset as usize..).unwrap_or_default().read_exact(buffer),
        };
        read.map_err(|error| unreadable(&self.path, error))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(range.start, &mut bytes)?;
        Ok(bytes)
    }

    pub fn all(self: &Arc<Self>) -> super::Data {
        super::Data::from_file(self, 0..self.len)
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

/// A text file as UTF-8. Bytes of other encodings pass through: they are mostly in comments.
pub fn read_text(path: &Path, limit: u64) -> Result<Vec<u8>> {
    decode(path, open(path)?, limit)
}

fn decode(path: &Path, bytes: impl Read, limit: u64) -> Result<Vec<u8>> {
    let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut text = Vec::new();
    decoder.take(limit + 1).read_to_end(&mut text).map_err(|error| unreadable(path, error))?;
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
    let unreadable = error!("cannot read the file: {error}").in_file(path);
    match error.kind() {
        io::ErrorKind::NotFound => unreadable.remedy("check the path"),
        io::ErrorKind::IsADirectory => unreadable.remedy("name a file; `caffe2onnx batch` converts folders"),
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

//! A file laid out in advance, as a list of pieces whose bytes are produced while writing.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::data::CHUNK;
use super::{Data, Stop, wire};
use crate::Result;

/// Below this size, starting a second thread costs more than it saves.
const WORTH_THREADS: u64 = 4 << 20;
/// File systems take one write at a time, so one thread writes while the others read and transform.
const MAX_THREADS: usize = 3;
/// A piece is read in whole numbers, and this is a multiple of every number's size.
const UNIT: u64 = 8;

/// Bytes to be written.
#[derive(Default)]
pub struct Stream {
    /// Each with the position at which it ends.
    pieces: Vec<(u64, Data)>,
    /// What follows the pieces.
    tail: Vec<u8>,
}

impl Stream {
    fn pieces_len(&self) -> u64 {
        self.pieces.last().map_or(0, |(end, _)| *end)
    }

    pub fn len(&self) -> u64 {
        self.pieces_len() + self.tail.len() as u64
    }

    /// The buffer to append plain bytes to.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    pub fn push(&mut self, data: Data) {
        match data.in_memory() {
            Some(bytes) if bytes.len() < 4096 => self.tail.extend_from_slice(bytes),
            _ => {
                self.seal();
                self.pieces.push((self.len() + data.len(), data));
            }
        }
    }

    fn seal(&mut self) {
        if !self.tail.is_empty() {
            self.pieces.push((self.len(), std::mem::take(&mut self.tail).into()));
        }
    }

    pub fn append(&mut self, other: Stream) {
        other.pieces.into_iter().for_each(|(_, piece)| self.push(piece));
        self.tail.extend_from_slice(&other.tail);
    }

    /// Appends `message` as the protobuf field `number`.
    pub fn nest(&mut self, number: u32, message: Stream) {
        wire::put_length(number, message.len(), &mut self.tail);
        self.append(message);
    }

    /// Fills `out` from `position` on. The stream is sealed.
    fn produce(&self, mut position: u64, mut out: &mut [u8]) -> Result<()> {
        let first = self.pieces.partition_point(|(end, _)| *end <= position);
        for (end, piece) in &self.pieces[first..] {
            if out.is_empty() {
                break;
            }
            let (now, rest) = out.split_at_mut((end - position).min(out.len() as u64) as usize);
            read_unaligned(piece, position + piece.len() - end, now)?;
            (position, out) = (*end, rest);
        }
        Ok(())
    }

    /// Fills `out`, which is as long as the stream.
    pub fn fill(mut self, out: &mut [u8]) -> Result<()> {
        self.seal();
        if self.len() < WORTH_THREADS {
            return self.produce(0, out);
        }
        let chunks = out.par_chunks_mut(CHUNK).enumerate();
        let stop = Stop::current();
        let produce = |(index, out)| stop.check().and_then(|()| self.produce((index * CHUNK) as u64, out));
        crate::threads::in_pool(|| chunks.try_for_each(produce))
    }

    #[cfg(any(feature = "engine", test, fuzzing))]
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; super::source::memory_size(self.len())?];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Hands `write` the chunks that `next` has not given to another thread, each with its position.
    /// Chunks start at multiples of their size, which lets the kernel use large pages for the file.
    fn pump(&self, next: &AtomicU64, mut write: impl FnMut(&[u8], u64) -> io::Result<()>) -> Result<()> {
        let chunk = CHUNK as u64;
        let mut buffer = vec![0; self.len().min(chunk) as usize];
        let stop = Stop::current();
        loop {
            stop.check()?;
            let position = next.fetch_add(chunk, Ordering::Relaxed);
            let Some(left @ 1..) = self.len().checked_sub(position) else { return Ok(()) };
            let chunk = &mut buffer[..left.min(chunk) as usize];
            self.produce(position, chunk)?;
            write(chunk, position)?;
        }
    }

    /// Writes from start to end.
    pub fn write_to(mut self, out: &mut impl Write) -> Result<()> {
        self.seal();
        self.pump(&AtomicU64::new(0), |chunk, _| out.write_all(chunk))
    }

    /// Writes an empty regular file, on several threads if it is large.
    pub(super) fn write_file(mut self, mut file: &File) -> Result<()> {
        if self.len() < WORTH_THREADS {
            return self.write_to(&mut file);
        }
        self.seal();
        let next = AtomicU64::new(0);
        let stop = Stop::current();
        let work = || stop.govern(|| self.pump(&next, |chunk, position| write_all_at(file, chunk, position)));
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        std::thread::scope(|scope| {
            let helpers: Vec<_> =
                (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
            let join = |helper: std::thread::ScopedJoinHandle<_>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            helpers.into_iter().fold(work(), |result, helper| result.and(join(helper)))
        })
    }
}

/// [`Data::read`] for a range that may start or end inside a number.
fn read_unaligned(data: &Data, offset: u64, out: &mut [u8]) -> Result<()> {
    let end = offset + out.len() as u64;
    if data.is_plain() || (offset == 0 && end == data.len()) {
        return data.read(offset, out);
    }
    let inner_start = offset.next_multiple_of(UNIT).min(end);
    let (head, rest) = out.split_at_mut((inner_start - offset) as usize);
    let (inner, tail) = rest.split_at_mut(rest.len() / UNIT as usize * UNIT as usize);
    for (start, edge) in
        [(offset, head), (end - tail.len() as u64, tail)].into_iter().filter(|(_, edge)| !edge.is_empty())
    {
        let first = start / UNIT * UNIT;
        let mut unit = [0; UNIT as usize];
        data.read(first, &mut unit[..(data.len() - first).min(UNIT) as usize])?;
        edge.copy_from_slice(&unit[(start - first) as usize..][..edge.len()]);
    }
    if inner.is_empty() { Ok(()) } else { data.read(inner_start, inner) }
}

#[cfg(unix)]
fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, position)
}

#[cfg(windows)]
fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], position + done as u64)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

impl From<Data> for Stream {
    fn from(data: Data) -> Self {
        let mut stream = Self::default();
        stream.push(data);
        stream
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_may_start_and_end_inside_a_number() {
        let mut stream = Stream::default();
        stream.bytes().push(7);
        stream.push(Data::from_floats(&[1.0, 2.0, 3.0, 4.0, 5.0]).times(2.0));
        stream.seal();
        let whole = [&[7], &[2.0f32, 4.0, 6.0, 8.0, 10.0].map(f32::to_le_bytes).concat()[..]].concat();
        for (start, end) in (0..whole.len()).flat_map(|start| (start..=21).map(move |end| (start, end))) {
            let mut window = vec![0; end - start];
            stream.produce(start as u64, &mut window).unwrap();
            assert_eq!(window, whole[start..end]);
        }
    }
}

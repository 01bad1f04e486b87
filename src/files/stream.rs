//! A file laid out in advance, as a list of pieces whose bytes are produced while writing.

use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::data::CHUNK;
use super::{Data, wire};
use crate::Result;

/// Below this size, starting a second thread costs more than it saves.
const WORTH_THREADS: u64 = 4 << 20;
/// File systems take one write at a time, so one thread writes while the others read and transform.
const MAX_THREADS: usize = 3;

/// Bytes to be written.
#[derive(Default)]
pub struct Stream {
    pieces: Vec<Data>,
    pieces_len: u64,
    /// What follows the pieces.
    tail: Vec<u8>,
}

/// A part of a piece: its index, and a range of its bytes.
type Span = (usize, u64, usize);

/// What one thread produces and writes in one go.
#[derive(Default)]
struct Task {
    position: u64,
    len: usize,
    spans: Vec<Span>,
}

impl Stream {
    pub fn len(&self) -> u64 {
        self.pieces_len + self.tail.len() as u64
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
                self.pieces_len += data.len();
                self.pieces.push(data);
            }
        }
    }

    fn seal(&mut self) {
        if !self.tail.is_empty() {
            self.pieces_len += self.tail.len() as u64;
            self.pieces.push(std::mem::take(&mut self.tail).into());
        }
    }

    pub fn append(&mut self, other: Stream) {
        other.pieces.into_iter().for_each(|piece| self.push(piece));
        self.tail.extend_from_slice(&other.tail);
    }

    /// Appends `message` as the protobuf field `number`.
    pub fn nest(&mut self, number: u32, message: Stream) {
        wire::put_length(number, message.len(), &mut self.tail);
        self.append(message);
    }

    /// Cuts the stream into tasks of about a chunk. A piece is cut only between its numbers.
    fn tasks(&mut self) -> Vec<Task> {
        self.seal();
        let (mut tasks, mut task) = (Vec::new(), Task::default());
        for (index, piece) in self.pieces.iter().enumerate() {
            let mut offset = 0;
            while offset < piece.len() {
                let len = (piece.len() - offset).min((CHUNK - task.len).next_multiple_of(8) as u64) as usize;
                task.spans.push((index, offset, len));
                (task.len, offset) = (task.len + len, offset + len as u64);
                if task.len >= CHUNK {
                    let next = Task { position: task.position + task.len as u64, ..Task::default() };
                    tasks.push(std::mem::replace(&mut task, next));
                }
            }
        }
        tasks.push(task);
        tasks
    }

    fn produce(&self, task: &Task, mut out: &mut [u8]) -> Result<()> {
        for &(piece, offset, len) in &task.spans {
            let (now, rest) = out.split_at_mut(len);
            self.pieces[piece].read(offset, now)?;
            out = rest;
        }
        Ok(())
    }

    /// Fills `out`, which is as long as the stream.
    pub fn fill(mut self, out: &mut [u8]) -> Result<()> {
        self.tasks().iter().try_for_each(|task| self.produce(task, &mut out[task.position as usize..]))
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len() as usize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes from start to end.
    pub fn write_to(mut self, out: &mut impl Write) -> Result<()> {
        let mut buffer = Vec::new();
        for task in self.tasks() {
            buffer.resize(task.len, 0);
            self.produce(&task, &mut buffer)?;
            out.write_all(&buffer)?;
        }
        Ok(())
    }

    /// Writes an empty regular file, on several threads if it is large.
    pub(super) fn write_file(mut self, mut file: &File) -> Result<()> {
        if self.len() < WORTH_THREADS {
            return self.write_to(&mut file);
        }
        let (tasks, next, file) = (self.tasks(), AtomicUsize::new(0), Mutex::new(file));
        let work = || {
            let mut buffer = Vec::new();
            while let Some(task) = tasks.get(next.fetch_add(1, Ordering::Relaxed)) {
                buffer.resize(task.len, 0);
                self.produce(task, &mut buffer)?;
                let mut file = file.lock().unwrap();
                std::io::Seek::seek(&mut *file, std::io::SeekFrom::Start(task.position))?;
                file.write_all(&buffer)?;
            }
            Ok(())
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            helpers.into_iter().fold(work(), |result: Result<()>, helper| result.and(helper.join().unwrap()))
        })
    }
}

impl From<Data> for Stream {
    fn from(data: Data) -> Self {
        let mut stream = Self::default();
        stream.push(data);
        stream
    }
}

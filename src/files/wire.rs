//! Protobuf's wire format, walked without reading the payloads.

use std::ops::Range;
use std::sync::Arc;

use prost::encoding::{WireType, encode_key, encode_varint};

use super::source::{Source, memory_size};
use crate::{Error, Result};

const SMALLEST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 256 << 10;

/// One field of a message.
#[derive(Clone, Debug)]
pub struct Field {
    pub number: u32,
    pub kind: WireType,
    /// Where its key starts.
    pub start: u64,
    /// Where its value is, without key and length.
    pub payload: Range<u64>,
    /// The value, if it is a varint.
    pub varint: u64,
}

impl Field {
    /// Whether this is the message, string or packed list `number`.
    pub fn is_bytes(&self, number: u32) -> bool {
        self.number == number && self.kind == WireType::LengthDelimited
    }

    pub fn len(&self) -> u64 {
        self.payload.end - self.payload.start
    }
}

/// A buffered reader of fields.
pub struct Wire {
    pub source: Arc<Source>,
    buffer: Vec<u8>,
    buffer_start: u64,
}

impl Wire {
    pub fn new(source: &Arc<Source>) -> Self {
        Self { source: source.clone(), buffer: Vec::new(), buffer_start: 0 }
    }

    /// The bytes of `range`, which lies in the file.
    pub fn bytes(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if range.start < self.buffer_start || range.end > buffer_end {
            // Read ahead ever further while the reader runs on, and little after it has skipped a blob.
            let runs_on = (self.buffer_start..=buffer_end).contains(&range.start);
            let ahead =
                if runs_on { (self.buffer.len() * 2).clamp(SMALLEST_READ, LARGEST_READ) } else { SMALLEST_READ };
            let end = range.end.max(self.source.len().min(range.start + ahead as u64));
            self.buffer.resize(memory_size(end - range.start)?, 0);
            self.buffer_start = range.start;
            self.source.read_at(range.start, &mut self.buffer)?;
        }
        Ok(&self.buffer[(range.start - self.buffer_start) as usize..(range.end - self.buffer_start) as usize])
    }

    /// Takes a varint off the front of `rest`.
    pub fn varint(&mut self, rest: &mut Range<u64>) -> Result<u64> {
        let mut bytes = self.bytes(rest.start..rest.end.min(rest.start + 10))?;
        let available = bytes.len();
        let value = prost::encoding::decode_varint(&mut bytes);
        let used = (available - bytes.len()) as u64;
        let value = value.map_err(|_| if available < 10 { self.overrun(rest) } else { self.damaged(rest.start) })?;
        rest.start += used;
        Ok(value)
    }

    /// Takes the next field off the front of `rest`, the unread part of a message.
    pub fn next(&mut self, rest: &mut Range<u64>) -> Result<Option<Field>> {
        if rest.is_empty() {
            return Ok(None);
        }
        let start = rest.start;
        let key = self.varint(rest)?;
        let number = u32::try_from(key >> 3).ok().filter(|&number| number > 0).ok_or_else(|| self.damaged(start))?;
        let (kind, len) = match key & 7 {
            0 => {
                let from = rest.start;
                let varint = self.varint(rest)?;
                return Ok(Some(Field { number, kind: WireType::Varint, start, payload: from..rest.start, varint }));
            }
            1 => (WireType::SixtyFourBit, 8),
            2 => (WireType::LengthDelimited, self.varint(rest)?),
            5 => (WireType::ThirtyTwoBit, 4),
            _ => return Err(self.damaged(start)),
        };
        if len > rest.end - rest.start {
            return Err(self.overrun(rest));
        }
        let payload = rest.start..rest.start + len;
        rest.start = payload.end;
        Ok(Some(Field { number, kind, start, payload, varint: 0 }))
    }

    fn overrun(&self, rest: &Range<u64>) -> Error {
        if rest.end < self.source.len() {
            return self.damaged(rest.start);
        }
        error!("the file is truncated: it ends at byte {}, in the middle of a record", self.source.len())
            .remedy("download or copy it again, and compare its size with the original's")
            .in_file(self.source.path())
    }

    pub fn damaged(&self, offset: u64) -> Error {
        error!("the file is damaged at byte {offset}, or is another kind of file")
            .remedy("download or copy it again, in binary mode")
            .in_file(self.source.path())
    }
}

/// Writes the key and length of a field whose `len` bytes follow.
pub fn put_length(number: u32, len: u64, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(len, out);
}

pub fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    put_length(number, bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

pub fn put_integer(number: u32, value: i64, out: &mut Vec<u8>) {
    encode_key(number, WireType::Varint, out);
    encode_varint(value as u64, out);
}

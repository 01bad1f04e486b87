//! Bytes that are described instead of held: a range of a file, and what is still to be done to it.

use std::fmt;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::source::{Source, memory_size};
use crate::Result;

/// The unit of streaming: large enough to hide system calls, small enough to stay in the L2 cache.
pub(super) const CHUNK: usize = 256 << 10;
/// Floats converted at a time on the stack.
const BATCH: usize = 16 << 10;

/// A cheap handle to a run of bytes, any part of which can be produced on demand.
#[derive(Clone, Debug)]
pub struct Data {
    len: u64,
    recipe: Arc<Recipe>,
}

#[derive(Debug)]
enum Recipe {
    Memory(Vec<u8>),
    File(Arc<Source>, u64),
    Part(Data, u64),
    /// Each part with the offset at which it ends.
    Joined(Vec<(u64, Data)>),
    Repeated(Data),
    /// Numbers `stride` bytes apart, as float32.
    Decoded {
        numbers: Data,
        encoding: Encoding,
        stride: usize,
    },
    Scaled(Data, Channels, Vec<f32>),
    Times(Data, f32),
    Mapped(Data, Mapping),
    /// Runs of this many floats, each backwards.
    Reversed(Data, usize),
    Halved(Data),
}

/// A function that is applied to each float.
struct Mapping(Box<dyn Fn(f32) -> f32 + Send + Sync + RefUnwindSafe>);

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Mapping")
    }
}

/// How a file stores a little-endian floating-point number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Half,
    Float,
    Double,
}

impl Encoding {
    pub fn size(self) -> usize {
        match self {
            Self::Half => 2,
            Self::Float => 4,
            Self::Double => 8,
        }
    }

    fn decode(self, b: &[u8]) -> f32 {
        match self {
            Self::Half => f16::from_le_bytes([b[0], b[1]]).to_f32(),
            Self::Float => f32::from_le_bytes([b[0], b[1], b[2], b[3]]),
            Self::Double => b.first_chunk().map_or(0.0, |bytes| f64::from_le_bytes(*bytes) as f32),
        }
    }

    pub fn encode(self, value: f32, out: &mut Vec<u8>) {
        match self {
            Self::Half => out.extend(f16::from_f32(value).to_le_bytes()),
            Self::Float => out.extend(value.to_le_bytes()),
            Self::Double => out.extend(f64::from(value).to_le_bytes()),
        }
    }
}

/// Which output channel element `i` of a weight belongs to: `i / group × cycle + i / run % cycle`.
#[derive(Clone, Copy, Debug)]
pub struct Channels {
    /// Neighbouring elements of one channel.
    pub run: u64,
    /// Channels that take turns within a group.
    pub cycle: u64,
    /// Elements in a group.
    pub group: u64,
}

impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes.len() as u64, Recipe::Memory(bytes))
    }
}

impl Data {
    fn new(len: u64, recipe: Recipe) -> Self {
        Self { len, recipe: Arc::new(recipe) }
    }

    pub fn from_file(source: &Arc<Source>, range: Range<u64>) -> Self {
        Self::new(range.end - range.start, Recipe::File(source.clone(), range.start))
    }

    pub fn whole_file(source: &Arc<Source>) -> Self {
        Self::from_file(source, 0..source.len())
    }

    pub fn from_floats(values: &[f32]) -> Self {
        values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>().into()
    }

    /// `count` copies of one float.
    pub fn filled(value: f32, count: u64) -> Self {
        Self::from_floats(&[value]).repeated(count.saturating_mul(4))
    }

    pub fn joined(parts: impl IntoIterator<Item = Data>) -> Self {
        let mut len = 0;
        let mut ends = Vec::new();
        for part in parts.into_iter().filter(|part| part.len > 0) {
            len += part.len;
            ends.push((len, part));
        }
        match &ends[..] {
            [(_, only)] => only.clone(),
            _ => Self::new(len, Recipe::Joined(ends)),
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn part(&self, range: Range<u64>) -> Self {
        match &*self.recipe {
            Recipe::File(source, start) => Self::from_file(source, start + range.start..start + range.end),
            // Reading and dropping recurse through the recipes, so a chain of cuts must not nest.
            Recipe::Part(whole, start) => whole.part(start + range.start..start + range.end),
            _ => Self::new(range.end - range.start, Recipe::Part(self.clone(), range.start)),
        }
    }

    /// These bytes over and over, up to `len` bytes.
    pub fn repeated(self, len: u64) -> Self {
        Self::new(len, Recipe::Repeated(self))
    }

    /// The numbers that start every `stride` bytes, as float32.
    pub fn decoded(self, encoding: Encoding, stride: usize) -> Self {
        if (encoding, stride) == (Encoding::Float, 4) {
            return self;
        }
        let count = (self.len + (stride - encoding.size()) as u64) / stride as u64;
        Self::new(count * 4, Recipe::Decoded { numbers: self, encoding, stride })
    }

    /// Floats, each multiplied by its channel's factor. Reading them fails if that makes one infinite.
    pub fn scaled(self, channels: Channels, factors: Vec<f32>) -> Self {
        Self::new(self.len, Recipe::Scaled(self, channels, factors))
    }

    /// Floats, all multiplied by one factor.
    pub fn times(self, factor: f32) -> Self {
        if factor == 1.0 { self } else { Self::new(self.len, Recipe::Times(self, factor)) }
    }

    /// Floats, each passed through `map`.
    pub fn mapped(self, map: impl Fn(f32) -> f32 + Send + Sync + RefUnwindSafe + 'static) -> Self {
        Self::new(self.len, Recipe::Mapped(self, Mapping(Box::new(map))))
    }

    /// Floats in whole runs of `run`, each run backwards.
    pub fn reversed_in_runs(self, run: usize) -> Self {
        if run == 1 { self } else { Self::new(self.len, Recipe::Reversed(self, run)) }
    }

    /// Floats as float16.
    pub fn halved(self) -> Self {
        Self::new(self.len / 2, Recipe::Halved(self))
    }

    /// A number that this handle shares with its clones, and with no other while it lives.
    #[cfg(feature = "engine")]
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.recipe).addr()
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        match &*self.recipe {
            Recipe::Memory(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Whether the bytes stand somewhere as they are, so that any range of them can be read.
    pub(super) fn is_plain(&self) -> bool {
        matches!(*self.recipe, Recipe::Memory(_) | Recipe::File(..))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; memory_size(self.len)?];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn to_floats(&self) -> Result<Vec<f32>> {
        let mut floats = vec![0.0; memory_size(self.len)? / 4];
        self.read_floats(0, &mut floats)?;
        Ok(floats)
    }

    /// Fills `floats` with those from the `first` on.
    pub fn read_floats(&self, first: u64, floats: &mut [f32]) -> Result<()> {
        self.read(first * 4, bytemuck::cast_slice_mut(floats))?;
        floats.iter_mut().for_each(|value| *value = f32::from_bits(u32::from_le(value.to_bits())));
        Ok(())
    }

    /// Shows `visit` the floats, a chunk at a time.
    pub fn for_each_floats(&self, mut visit: impl FnMut(&[f32])) -> Result<()> {
        let count = self.len / 4;
        let mut buffer = vec![0.0; count.min(CHUNK as u64 / 4) as usize];
        for first in (0..count).step_by(CHUNK / 4) {
            let floats = &mut buffer[..(count - first).min(CHUNK as u64 / 4) as usize];
            self.read_floats(first, floats)?;
            visit(floats);
        }
        Ok(())
    }

    /// Fills `out` from `offset` on. Both must fall on whole numbers of the data's type.
    pub fn read(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        match &*self.recipe {
            Recipe::Memory(bytes) => out.copy_from_slice(&bytes[offset as usize..][..out.len()]),
            Recipe::File(source, start) => source.read_at(start + offset, out)?,
            Recipe::Part(whole, start) => whole.read(start + offset, out)?,
            Recipe::Joined(parts) => {
                let first = parts.partition_point(|(end, _)| *end <= offset);
                for (end, part) in &parts[first..] {
                    if out.is_empty() {
                        break;
                    }
                    let (now, rest) = out.split_at_mut(((end - offset).min(out.len() as u64)) as usize);
                    part.read(offset + part.len - end, now)?;
                    (offset, out) = (*end, rest);
                }
            }
            Recipe::Repeated(pattern) => read_repeated(pattern, offset, out)?,
            Recipe::Decoded { numbers, encoding, stride } => {
                for (index, out) in out.chunks_mut(CHUNK).enumerate() {
                    let mut stored = vec![0; (out.len() / 4 - 1) * stride + encoding.size()];
                    numbers.read((offset + (index * CHUNK) as u64) / 4 * *stride as u64, &mut stored)?;
                    for (out, number) in out.as_chunks_mut().0.iter_mut().zip(stored.chunks(*stride)) {
                        *out = encoding.decode(number).to_le_bytes();
                    }
                }
            }
            Recipe::Scaled(floats, channels, factors) => {
                floats.read(offset, out)?;
                if scale(out.as_chunks_mut().0, offset / 4, *channels, factors) > 0 {
                    refuse_new_infinities(floats, offset, out)?;
                }
            }
            Recipe::Times(floats, factor) => {
                floats.read(offset, out)?;
                for bytes in out.as_chunks_mut().0 {
                    multiply(bytes, *factor);
                }
            }
            Recipe::Mapped(floats, Mapping(map)) => {
                floats.read(offset, out)?;
                for bytes in out.as_chunks_mut().0 {
                    *bytes = map(f32::from_le_bytes(*bytes)).to_le_bytes();
                }
            }
            Recipe::Reversed(floats, run) => read_reversed(floats, *run, offset, out)?,
            Recipe::Halved(floats) => read_halved(floats, offset, out)?,
        }
        Ok(())
    }
}

/// Never inlined, or its buffers would take stack at every level of [`Data::read`].
#[inline(never)]
fn read_halved(floats: &Data, offset: u64, out: &mut [u8]) -> Result<()> {
    let mut wide = [0.0; BATCH];
    let mut narrow = [f16::ZERO; BATCH];
    for (index, out) in out.chunks_mut(BATCH * 2).enumerate() {
        let count = out.len() / 2;
        floats.read_floats(offset / 2 + (index * BATCH) as u64, &mut wide[..count])?;
        narrow[..count].convert_from_f32_slice(&wide[..count]);
        out.as_chunks_mut().0.iter_mut().zip(&narrow).for_each(|(out, half)| *out = half.to_le_bytes());
    }
    Ok(())
}

fn read_reversed(floats: &Data, run: usize, offset: u64, out: &mut [u8]) -> Result<()> {
    let lead = (offset % (run as u64 * 4)) as usize;
    let mut runs = vec![0; (lead + out.len()).next_multiple_of(run * 4)];
    floats.read(offset - lead as u64, &mut runs)?;
    runs.as_chunks_mut::<4>().0.chunks_mut(run).for_each(<[_]>::reverse);
    out.copy_from_slice(&runs[lead..][..out.len()]);
    Ok(())
}

fn read_repeated(pattern: &Data, offset: u64, out: &mut [u8]) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let phase = offset % pattern.len;
    let period = pattern.len.min(out.len() as u64) as usize;
    let (tail, head) = out[..period].split_at_mut((pattern.len - phase).min(period as u64) as usize);
    pattern.read(phase, tail)?;
    pattern.read(0, head)?;
    let mut filled = period;
    while filled < out.len() {
        let more = filled.min(out.len() - filled);
        out.copy_within(..more, filled);
        filled += more;
    }
    Ok(())
}

/// Gives 1 if the product is infinite, else 0: a sum of these vectorises better than a flag.
/// Works on bytes because a blob in a file is rarely aligned for `f32`.
#[inline]
fn multiply(bytes: &mut [u8; 4], factor: f32) -> u32 {
    let product = f32::from_le_bytes(*bytes) * factor;
    *bytes = product.to_le_bytes();
    u32::from(product.abs() == f32::INFINITY)
}

/// Counts the infinite products.
fn scale(mut floats: &mut [[u8; 4]], mut index: u64, channels: Channels, factors: &[f32]) -> u32 {
    let Channels { run, cycle, group } = channels;
    let mut infinite = 0;
    while !floats.is_empty() {
        let channel = (index / group * cycle + index / run % cycle) as usize;
        let stretch = if run == 1 { cycle - index % cycle } else { run - index % run };
        let (now, rest) = floats.split_at_mut(stretch.min(floats.len() as u64) as usize);
        if run == 1 {
            now.iter_mut().zip(&factors[channel..]).for_each(|(bytes, factor)| infinite += multiply(bytes, *factor));
        } else {
            let factor = factors[channel];
            now.iter_mut().for_each(|bytes| infinite += multiply(bytes, factor));
        }
        floats = rest;
        index += stretch;
    }
    infinite
}

/// `scaled` came from `floats` at `offset`. A weight that was stored as infinite may stay so.
fn refuse_new_infinities(floats: &Data, offset: u64, scaled: &[u8]) -> Result<()> {
    let mut stored = vec![0; scaled.len()];
    floats.read(offset, &mut stored)?;
    let is_infinite = |bytes: &[u8; 4]| f32::from_le_bytes(*bytes).is_infinite();
    let mut pairs = stored.as_chunks().0.iter().zip(scaled.as_chunks().0);
    if pairs.any(|(before, after)| is_infinite(after) && !is_infinite(before)) {
        return Err(error!("a weight is so large that folding a scale into it would make it infinite")
            .remedy("convert with --no-optimize, which folds nothing"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_window_of_a_recipe_equals_that_window_of_the_whole() {
        let counting = Data::from_floats(&[1.0, 2.0, 3.0]).repeated(8 * 4);
        let data = Data::joined([counting, Data::filled(5.0, 4)])
            .scaled(Channels { run: 2, cycle: 2, group: 8 }, vec![1.0, 10.0, 100.0, 1000.0]);
        let whole = [1.0, 2.0, 30.0, 10.0, 2.0, 3.0, 10.0, 20.0, 500.0, 500.0, 5000.0, 5000.0];
        for start in 0..whole.len() {
            for end in start..=whole.len() {
                let window = data.part(start as u64 * 4..end as u64 * 4);
                assert_eq!(window.to_floats().unwrap(), whole[start..end]);
                assert_eq!(window.halved().decoded(Encoding::Half, 2).to_floats().unwrap(), whole[start..end]);
            }
        }
    }

    #[test]
    fn a_window_may_start_and_end_within_reversed_runs() {
        let data = Data::from_floats(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).reversed_in_runs(3);
        assert_eq!(data.part(4..20).to_floats().unwrap(), [2.0, 1.0, 6.0, 5.0]);
    }

    #[test]
    fn a_long_chain_of_cuts_is_one_cut() {
        let counting: Vec<f32> = (0..100_001).map(|number| number as f32).collect();
        let mut data = Data::from_floats(&counting);
        while data.len() > 4 {
            data = data.part(4..data.len());
        }
        assert_eq!(data.to_floats().unwrap(), [100_000.0]);
    }

    #[test]
    fn scaling_fails_only_on_an_overflow_of_its_own() {
        let scaled =
            |value| Data::from_floats(&[1.0, value]).scaled(Channels { run: 2, cycle: 1, group: 2 }, vec![4.0]);
        assert!(scaled(-1e38).to_floats().is_err());
        assert_eq!(scaled(f32::INFINITY).to_floats().unwrap(), [4.0, f32::INFINITY]);
    }
}

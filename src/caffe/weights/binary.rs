//! Indexes a binary caffemodel in current, V1 or V0 form, or in that of C3D-v1.0.
//!
//! Forks reuse field numbers, so only names, types and blobs are read, and everything else is skipped.

use std::ops::Range;
use std::sync::Arc;

use prost::Message;
use prost::encoding::WireType;

use super::{Blob, Run, StoredLayer, Weights};
use crate::Result;
use crate::caffe::limits::{Records, check_name};
use crate::caffe::proto::{ConvolutionParameter, PoolingParameter};
use crate::caffe::upgrade::current_type;
use crate::files::wire::{Field, Wire};
use crate::files::{Data, Encoding, Source};
use crate::words::name_from_bytes;

/// Where one generation of the format keeps a layer's fields.
pub(super) struct Numbers {
    name: u32,
    kind: u32,
    bottom: u32,
    top: u32,
    blobs: u32,
    convolution: u32,
    pooling: u32,
    /// V0's layer lies inside V1's.
    inner: Option<(u32, &'static Numbers)>,
    is_c3ds: bool,
}

pub(super) const NET_LAYER: u32 = 100;
pub(super) const NET_V1_LAYER: u32 = 2;
const CURRENT: Numbers = Numbers {
    name: 1,
    kind: 2,
    bottom: 3,
    top: 4,
    blobs: 7,
    convolution: 106,
    pooling: 121,
    inner: None,
    is_c3ds: false,
};
const V1: Numbers = Numbers {
    name: 4,
    kind: 5,
    bottom: 2,
    top: 3,
    blobs: 6,
    convolution: 10,
    pooling: 19,
    inner: Some((1, &V0)),
    is_c3ds: false,
};
const V0: Numbers =
    Numbers { name: 1, kind: 2, bottom: 0, top: 0, blobs: 50, convolution: 0, pooling: 0, inner: None, is_c3ds: false };
/// C3D-v1.0's layers are V1's. Only its blobs tell it apart: see [`Reader::blob`].
const C3D: Numbers = Numbers { is_c3ds: true, ..V1 };
/// The types of BVLC's whose numbers C3D-v1.0 uses for its own.
const C3D_TYPES: &[(&str, &str)] =
    &[("ArgMax", "CONVOLUTION3D"), ("Threshold", "POOLING3D"), ("Slice", "VIDEO_DATA"), ("MVN", "DECONVOLUTION3D")];

impl StoredLayer {
    pub(super) fn is_c3ds(&self) -> bool {
        self.record.as_ref().is_some_and(|(_, numbers)| numbers.is_c3ds)
    }

    fn read_as_c3ds(&mut self) {
        if let Some((_, numbers)) = &mut self.record {
            *numbers = &C3D;
        }
        if let Some((_, kind)) = C3D_TYPES.iter().find(|(bvlcs, _)| *bvlcs == self.kind) {
            self.kind = (*kind).to_owned();
        }
    }
}

pub(super) fn index(source: &Arc<Source>) -> Result<Vec<StoredLayer>> {
    let mut reader = Reader::new(source);
    let mut rest = 0..source.len();
    let mut layers = Vec::new();
    while let Some(field) = reader.wire.next(&mut rest)? {
        // A net starts with its name or a layer.
        if field.start == 0 && (field.number, field.kind) == (1, WireType::Varint) {
            return Err(error!(
                "this is not a caffemodel; it starts like a solver state, a mean file or an ONNX model"
            )
            .remedy("pass the .caffemodel file"));
        }
        let numbers = if field.is_bytes(NET_LAYER) {
            &CURRENT
        } else if field.is_bytes(NET_V1_LAYER) {
            &V1
        } else {
            continue;
        };
        reader.records.count()?;
        let mut layer = StoredLayer { record: Some((field.payload.clone(), numbers)), ..StoredLayer::default() };
        reader.layer(field.payload, numbers, &mut layer)?;
        layers.push(layer);
    }
    if reader.has_seen_c3d {
        layers.iter_mut().for_each(StoredLayer::read_as_c3ds);
    }
    Ok(layers)
}

/// The blob of a file that holds nothing else, as a mean file does; `None` for any other file.
pub fn read_blob_file(source: &Arc<Source>) -> Result<Option<Blob>> {
    let blob = Reader::new(source).blob(0..source.len())?;
    Ok((!blob.runs.is_empty() && blob.check().is_ok()).then_some(blob))
}

struct Reader {
    wire: Wire,
    records: Records,
    has_seen_c3d: bool,
}

impl Reader {
    fn new(source: &Arc<Source>) -> Self {
        Self { wire: Wire::new(source), records: Records::default(), has_seen_c3d: false }
    }

    fn layer(&mut self, mut rest: Range<u64>, numbers: &Numbers, layer: &mut StoredLayer) -> Result<()> {
        while let Some(field) = self.wire.next(&mut rest)? {
            if field.is_bytes(numbers.name) {
                layer.name = read_name(&mut self.wire, field)?;
            } else if field.is_bytes(numbers.kind) {
                layer.kind = current_type(&read_name(&mut self.wire, field)?).to_owned();
            } else if field.number == numbers.kind {
                layer.kind = current_type(&field.varint.to_string()).to_owned();
            } else if field.is_bytes(numbers.blobs) {
                self.records.count()?;
                layer.blobs.push(self.blob(field.payload)?);
            } else if let Some((_, inner)) = numbers.inner.filter(|(number, _)| field.is_bytes(*number)) {
                self.layer(field.payload, inner, layer)?;
            } else if [numbers.bottom, numbers.top, numbers.convolution, numbers.pooling].contains(&field.number) {
                // These are read on demand.
                self.records.count()?;
            }
        }
        Ok(())
    }

    /// C3D-v1.0 has five sizes, and its values and gradients are each one number later. The sign is field 5 as a
    /// varint, which is its width and BVLC's values.
    fn blob(&mut self, mut rest: Range<u64>) -> Result<Blob> {
        let mut dims = Vec::new();
        let mut padded_dims = None;
        let mut c3d_width = None;
        let mut floats = Vec::new();
        let mut doubles = Vec::new();
        let mut raw = None;
        let mut raw_type = 0;
        while let Some(field) = self.wire.next(&mut rest)? {
            match (field.number, field.kind) {
                (1..=4, WireType::Varint) => {
                    padded_dims.get_or_insert([0; 4])[field.number as usize - 1] = field.varint as i64;
                }
                (5, WireType::Varint) => c3d_width = Some(field.varint as i64),
                (6, _) if c3d_width.is_some() => self.add_run(&mut floats, field, Encoding::Float)?,
                _ if c3d_width.is_some() => {}
                (5, _) => self.add_run(&mut floats, field, Encoding::Float)?,
                (8, _) => self.add_run(&mut doubles, field, Encoding::Double)?,
                (7, WireType::LengthDelimited) => read_shape(&mut self.wire, field.payload, &mut dims)?,
                (10, WireType::Varint) => raw_type = field.varint,
                (12, WireType::LengthDelimited) => raw = Some(field),
                _ => {}
            }
        }
        // The same order of preference as Caffe and NVCaffe have.
        let mut runs = if doubles.is_empty() { floats } else { doubles };
        let is_raw = raw.is_some() && runs.is_empty();
        if let Some(raw) = raw.filter(|_| is_raw) {
            self.add_run(&mut runs, raw, nvcaffe_encoding(raw_type)?)?;
        }
        let decode =
            |run: &Run| Data::from_file(&self.wire.source, run.range.clone()).decoded(run.encoding, run.stride);
        let data = Data::joined(runs.iter().map(decode));
        let dims = match (padded_dims, c3d_width) {
            (Some([num, channels, length, height]), Some(width)) => {
                self.has_seen_c3d = true;
                // Blobs from before the fork had a length leave it out.
                vec![num, channels, length.max(1), height, width]
            }
            (Some(padded), None) => padded.to_vec(),
            (None, _) => dims,
        };
        Ok(Blob { dims, data, is_raw, runs })
    }

    fn add_run(&mut self, runs: &mut Vec<Run>, field: Field, encoding: Encoding) -> Result<()> {
        let size = encoding.size();
        let is_packed = field.kind == WireType::LengthDelimited;
        if field.kind == WireType::Varint || !field.len().is_multiple_of(size as u64) {
            return Err(self.wire.damaged(field.start));
        }
        ensure!(
            is_packed || field.len() == size as u64,
            "a blob's values have the wrong width at byte {}",
            field.start
        );
        if field.payload.is_empty() {
            return Ok(());
        }
        let stride = if is_packed { size } else { size + 1 };
        match runs.last_mut() {
            Some(run) if !is_packed && run.stride == stride && run.range.end + 1 == field.payload.start => {
                run.range.end = field.payload.end;
            }
            _ => {
                self.records.count()?;
                runs.push(Run { range: field.payload, encoding, stride });
            }
        }
        Ok(())
    }
}

fn nvcaffe_encoding(raw_type: u64) -> Result<Encoding> {
    match raw_type {
        0 => Ok(Encoding::Double),
        1 => Ok(Encoding::Float),
        2 => Ok(Encoding::Half),
        _ => Err(error!(Unsupported: "a blob has NVCaffe's type {raw_type}, which is not floating-point")
            .remedy("save it as FLOAT")),
    }
}

fn read_name(wire: &mut Wire, field: Field) -> Result<String> {
    check_name(field.len())?;
    Ok(name_from_bytes(wire.bytes(field.payload)?))
}

fn read_shape(wire: &mut Wire, mut rest: Range<u64>, dims: &mut Vec<i64>) -> Result<()> {
    while let Some(mut field) = wire.next(&mut rest)? {
        // Packed or not, the payload is a row of varints.
        while field.number == 1 && !field.payload.is_empty() {
            if dims.len() == crate::caffe::MAX_AXES {
                return Err(wire.damaged(field.start));
            }
            dims.push(wire.varint(&mut field.payload)? as i64);
        }
    }
    Ok(())
}

impl Weights {
    /// The fields of a stored layer that have the number which `pick` takes from its generation's.
    fn fields(&self, layer: &StoredLayer, pick: fn(&Numbers) -> u32) -> (Wire, Vec<Field>) {
        let mut wire = Wire::new(&self.source);
        let mut fields = Vec::new();
        if let Some((mut rest, numbers)) = layer.record.clone() {
            while let Ok(Some(field)) = wire.next(&mut rest) {
                if field.is_bytes(pick(numbers)) {
                    fields.push(field);
                }
            }
        }
        (wire, fields)
    }

    /// The bottoms and the tops that are stored with a layer.
    pub fn stored_wiring(&self, layer: &StoredLayer) -> (Vec<String>, Vec<String>) {
        let names = |pick| {
            let (mut wire, fields) = self.fields(layer, pick);
            fields.into_iter().filter_map(|field| read_name(&mut wire, field).ok()).collect()
        };
        (names(|numbers| numbers.bottom), names(|numbers| numbers.top))
    }

    /// The stock parameters that are stored with a layer. Fields whose numbers forks have reused are left out.
    pub fn stored_parameters(&self, layer: &StoredLayer) -> (Option<ConvolutionParameter>, Option<PoolingParameter>) {
        if layer.is_c3ds() {
            // Its windows have a depth and reuse most numbers, so these messages would show them wrongly.
            return (None, None);
        }
        let convolution =
            self.decode(layer, |numbers| numbers.convolution, &[1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 18]);
        (convolution, self.decode(layer, |numbers| numbers.pooling, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12]))
    }

    fn decode<M: Message + Default>(&self, layer: &StoredLayer, pick: fn(&Numbers) -> u32, stock: &[u32]) -> Option<M> {
        let (mut wire, mut fields) = self.fields(layer, pick);
        let mut rest = fields.pop()?.payload;
        let mut message = M::default();
        while let Some(field) = wire.next(&mut rest).ok()? {
            if stock.contains(&field.number) {
                message.merge(wire.bytes(field.start..field.payload.end).ok()?).ok()?;
            }
        }
        Some(message)
    }
}

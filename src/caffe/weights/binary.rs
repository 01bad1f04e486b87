//! Indexes a binary caffemodel in current, V1 or V0 form.
//!
//! Forks reuse field numbers, so only names, types and blobs are read, and everything else is skipped.

use std::ops::Range;
use std::sync::Arc;

use prost::Message;
use prost::encoding::WireType;

use super::{Blob, Run, StoredLayer, Weights};
use crate::Result;
use crate::caffe::proto::{ConvolutionParameter, PoolingParameter};
use crate::caffe::upgrade::current_type;
use crate::files::wire::{Field, Wire};
use crate::files::{Data, Encoding, Source};
use crate::words::name_from_bytes;

const MAX_NAME: u64 = 64 << 10;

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
}

pub(super) const NET_LAYER: u32 = 100;
pub(super) const NET_V1_LAYER: u32 = 2;
const CURRENT: Numbers =
    Numbers { name: 1, kind: 2, bottom: 3, top: 4, blobs: 7, convolution: 106, pooling: 121, inner: None };
const V1: Numbers =
    Numbers { name: 4, kind: 5, bottom: 2, top: 3, blobs: 6, convolution: 10, pooling: 19, inner: Some((1, &V0)) };
const V0: Numbers = Numbers { name: 1, kind: 2, bottom: 0, top: 0, blobs: 50, convolution: 0, pooling: 0, inner: None };

pub(super) fn index(source: &Arc<Source>) -> Result<Vec<StoredLayer>> {
    let (mut wire, mut rest, mut layers) = (Wire::new(source), 0..source.len(), Vec::new());
    let mut is_other_file = false;
    while let Some(field) = wire.next(&mut rest)? {
        // A net starts with its name or a layer; a solver state, a mean and an ONNX model with a number.
        is_other_file |= field.start == 0 && (field.number, field.kind) == (1, WireType::Varint);
        let numbers = match () {
            _ if is_other_file => break,
            _ if field.is_bytes(NET_LAYER) => &CURRENT,
            _ if field.is_bytes(NET_V1_LAYER) => &V1,
            _ => continue,
        };
        let mut layer = StoredLayer { record: Some((field.payload.clone(), numbers)), ..StoredLayer::default() };
        read_layer(&mut wire, field.payload, numbers, &mut layer)?;
        layers.push(layer);
    }
    if is_other_file {
        return Err(error!("this is not a caffemodel; it starts like a solver state, a mean file or an ONNX model")
            .remedy("pass the .caffemodel file"));
    }
    Ok(layers)
}

fn read_layer(wire: &mut Wire, mut rest: Range<u64>, numbers: &Numbers, layer: &mut StoredLayer) -> Result<()> {
    while let Some(field) = wire.next(&mut rest)? {
        if field.is_bytes(numbers.name) {
            layer.name = read_name(wire, field)?;
        } else if field.is_bytes(numbers.kind) {
            layer.kind = current_type(&read_name(wire, field)?).to_owned();
        } else if field.number == numbers.kind {
            layer.kind = current_type(&field.varint.to_string()).to_owned();
        } else if field.is_bytes(numbers.blobs) {
            layer.blobs.push(read_blob(wire, field.payload)?);
        } else if let Some((_, inner)) = numbers.inner.filter(|(number, _)| field.is_bytes(*number)) {
            read_layer(wire, field.payload, inner, layer)?;
        }
    }
    Ok(())
}

fn read_name(wire: &mut Wire, field: Field) -> Result<String> {
    if field.len() > MAX_NAME {
        return Err(wire.damaged(field.start));
    }
    Ok(name_from_bytes(wire.bytes(field.payload)?))
}

/// The blob of a file that holds nothing else, as a mean file does; `None` for any other file.
pub fn read_blob_file(source: &Arc<Source>) -> Result<Option<Blob>> {
    let blob = read_blob(&mut Wire::new(source), 0..source.len())?;
    Ok((!blob.runs.is_empty() && blob.check().is_ok()).then_some(blob))
}

fn read_blob(wire: &mut Wire, mut rest: Range<u64>) -> Result<Blob> {
    let (mut dims, mut padded_dims) = (Vec::new(), None);
    let (mut floats, mut doubles, mut raw, mut raw_type) = (Vec::new(), Vec::new(), None, 0);
    while let Some(field) = wire.next(&mut rest)? {
        match (field.number, field.kind) {
            (1..=4, WireType::Varint) => {
                padded_dims.get_or_insert([0; 4])[field.number as usize - 1] = field.varint as i64;
            }
            (5, _) => add_run(wire, &mut floats, field, Encoding::Float)?,
            (8, _) => add_run(wire, &mut doubles, field, Encoding::Double)?,
            (7, WireType::LengthDelimited) => read_shape(wire, field.payload, &mut dims)?,
            (10, WireType::Varint) => raw_type = field.varint,
            (12, WireType::LengthDelimited) => raw = Some(field),
            _ => {}
        }
    }
    // The same order of preference as Caffe and NVCaffe have.
    let mut runs = if doubles.is_empty() { floats } else { doubles };
    if let Some(raw) = raw.filter(|_| runs.is_empty()) {
        let encoding = [Encoding::Double, Encoding::Float, Encoding::Half].get(raw_type as usize).ok_or_else(|| {
            error!("a blob has NVCaffe's type {raw_type}, which is not floating-point").remedy("save it as FLOAT")
        })?;
        add_run(wire, &mut runs, raw, *encoding)?;
    }
    let decode = |run: &Run| Data::from_file(&wire.source, run.range.clone()).decoded(run.encoding, run.stride);
    let data = Data::joined(runs.iter().map(decode));
    Ok(Blob { dims: padded_dims.map_or(dims, Vec::from), data, runs })
}

fn add_run(wire: &Wire, runs: &mut Vec<Run>, field: Field, encoding: Encoding) -> Result<()> {
    let (size, is_packed) = (encoding.size(), field.kind == WireType::LengthDelimited);
    if field.kind == WireType::Varint || !field.len().is_multiple_of(size as u64) {
        return Err(wire.damaged(field.start));
    }
    ensure!(is_packed || field.len() == size as u64, "a blob's values have the wrong width at byte {}", field.start);
    let stride = if is_packed { size } else { size + 1 };
    match runs.last_mut() {
        _ if field.payload.is_empty() => {}
        Some(run) if !is_packed && run.stride == stride && run.range.end + 1 == field.payload.start => {
            run.range.end = field.payload.end;
        }
        _ => runs.push(Run { range: field.payload, encoding, stride }),
    }
    Ok(())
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
        let (mut wire, mut fields) = (Wire::new(&self.source), Vec::new());
        if let Some((mut rest, numbers)) = layer.record.clone() {
            fields.extend(
                std::iter::from_fn(|| wire.next(&mut rest).ok()?).filter(|field| field.is_bytes(pick(numbers))),
            );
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
        let convolution =
            self.decode(layer, |numbers| numbers.convolution, &[1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 18]);
        (convolution, self.decode(layer, |numbers| numbers.pooling, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12]))
    }

    fn decode<M: Message + Default>(&self, layer: &StoredLayer, pick: fn(&Numbers) -> u32, stock: &[u32]) -> Option<M> {
        let (mut wire, mut fields) = self.fields(layer, pick);
        let (mut rest, mut message) = (fields.pop()?.payload, M::default());
        while let Some(field) = wire.next(&mut rest).ok()? {
            if stock.contains(&field.number) {
                message.merge(wire.bytes(field.start..field.payload.end).ok()?).ok()?;
            }
        }
        Some(message)
    }
}

//! Writes a caffemodel with some values replaced and every other byte as it was.

use std::collections::BTreeMap;
use std::path::Path;

use prost::Message;

use super::binary::{NET_LAYER, NET_V1_LAYER};
use super::{Blob, Run, StoredLayer, Weights};
use crate::Result;
use crate::caffe::proto::{BlobProto, BlobShape, LayerParameter};
use crate::files::wire::{Wire, put_bytes, put_integer};
use crate::files::{Data, Encoding, Kind, Output, Stream};

impl Weights {
    /// Writes the file with new float32 values for some of its blobs, followed by layers that it does not have.
    /// `path` may be the file itself, so the new one is on the disk before it takes the old one's place.
    pub fn save_edited(&self, path: &Path, edits: &[(&Blob, Data)], added: &[(String, Vec<Blob>)]) -> Result<()> {
        if self.is_hdf5 {
            let remedy = "convert with --set-weight instead, or start from a binary caffemodel";
            return Err(error!(Unsupported: "HDF5 weights can be read but not written")
                .remedy(remedy)
                .in_file(self.path()));
        }
        let mut patches = BTreeMap::new();
        for (blob, values) in edits {
            ensure!(blob.data.len() == values.len(), "the new values do not fill the blob");
            let mut done = 0;
            for run in &blob.runs {
                let stored = Data::from_file(&self.source, run.range.clone());
                let len = stored.clone().decoded(run.encoding, run.stride).len();
                patches.insert(run.range.start, encode(run, &stored, values.part(done..done + len))?);
                done += len;
            }
        }
        let mut stream = Stream::default();
        let mut position = 0;
        for (start, patch) in patches {
            stream.push(Data::from_file(&self.source, position..start));
            position = start + patch.len();
            stream.push(patch);
        }
        stream.push(Data::from_file(&self.source, position..self.source.len()));
        for (name, blobs) in added {
            self.append_layer(name, blobs, stream.bytes())?;
        }
        let mut output = Output::create(path, Kind::Caffemodel)?.filled(stream)?;
        if path.exists() {
            output = output.durable()?;
        }
        // Windows cannot replace an open file on FAT or a network share.
        if cfg!(windows) {
            self.source.let_go_of(path)?;
        }
        output.commit()
    }

    fn append_layer(&self, name: &str, blobs: &[Blob], out: &mut Vec<u8>) -> Result<()> {
        let mut protos = Vec::new();
        for blob in blobs {
            let shape = Some(BlobShape { dim: blob.dims.clone() });
            protos.push(BlobProto { shape, data: blob.data.to_floats()?, ..BlobProto::default() });
        }
        // Caffe refuses a file that mixes the two generations.
        let mut wire = Wire::new(&self.source);
        let mut rest = 0..self.source.len();
        let mut is_v1 = false;
        while let Some(field) = wire.next(&mut rest)? {
            is_v1 |= field.is_bytes(NET_V1_LAYER);
        }
        if is_v1 {
            let mut layer = Vec::new();
            put_bytes(4, name.as_bytes(), &mut layer);
            let is_c3ds = self.layers.iter().any(StoredLayer::is_c3ds);
            for (blob, proto) in blobs.iter().zip(&protos) {
                let bytes = if is_c3ds { encode_for_c3d(blob)? } else { proto.encode_to_vec() };
                put_bytes(6, &bytes, &mut layer);
            }
            put_bytes(NET_V1_LAYER, &layer, out);
        } else {
            let layer = LayerParameter { name: Some(name.to_owned()), blobs: protos, ..LayerParameter::default() };
            put_bytes(NET_LAYER, &layer.encode_to_vec(), out);
        }
        Ok(())
    }
}

/// A blob as C3D-v1.0 stores it: five sizes, padded on the left, and then the values.
fn encode_for_c3d(blob: &Blob) -> Result<Vec<u8>> {
    ensure!(blob.dims.len() <= 5, "a blob in C3D's format has at most five axes");
    let mut sizes = vec![1; 5 - blob.dims.len()];
    sizes.extend(&blob.dims);
    let mut bytes = Vec::new();
    for (number, size) in (1..).zip(sizes) {
        put_integer(number, size, &mut bytes);
    }
    put_bytes(6, &blob.data.to_bytes()?, &mut bytes);
    Ok(bytes)
}

/// `values` in the run's own encoding. One that did not change keeps its bytes, so a double keeps its precision.
fn encode(run: &Run, stored: &Data, values: Data) -> Result<Data> {
    if (run.encoding, run.stride) == (Encoding::Float, 4) {
        return Ok(values);
    }
    let earlier = stored.clone().decoded(run.encoding, run.stride).to_floats()?;
    let mut bytes = stored.to_bytes()?;
    let mut number = Vec::new();
    for ((slot, value), earlier) in bytes.chunks_mut(run.stride).zip(values.to_floats()?).zip(earlier) {
        if value.to_bits() != earlier.to_bits() {
            let overflows =
                run.encoding == Encoding::Half && value.is_finite() && value.abs() > half::f16::MAX.to_f32();
            ensure!(!overflows, "{value} does not fit the float16 in which the file stores this blob");
            number.clear();
            run.encoding.encode(value, &mut number);
            slot[..number.len()].copy_from_slice(&number);
        }
    }
    Ok(bytes.into())
}

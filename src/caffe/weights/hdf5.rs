//! Indexes a `.caffemodel.h5`, where blob `i` of a layer is the dataset `/data/LAYER/i`.

use std::sync::Arc;

use hdf5_pure::{DType, Dataset, Group, Layout};

use super::{Blob, StoredLayer};
use crate::caffe::limits::{Records, check_name};
use crate::files::{Data, Encoding, Source};
use crate::{Error, Result};

/// A slash in a layer's name nests a group. The limit also ends a loop of links.
const MAX_DEPTH: usize = 32;
/// No group takes less of the file, so a file that seems to hold more has links that multiply.
const SMALLEST_GROUP: u64 = 16;

struct Reader(Arc<Source>);

impl hdf5_pure::Source for Reader {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), hdf5_pure::FormatError> {
        self.0.read_at(offset, buffer).map_err(|error| hdf5_pure::FormatError::Source(error.cause().to_owned()))
    }
}

fn damaged(error: hdf5_pure::Error) -> Error {
    error!("the HDF5 file is truncated or damaged: {error}").remedy("download or copy it again")
}

pub(super) fn index(source: &Arc<Source>) -> Result<Vec<StoredLayer>> {
    let file = hdf5_pure::File::from_source(Reader(source.clone())).map_err(damaged)?;
    if !file.root().groups().map_err(damaged)?.iter().any(|name| name == "data") {
        return Err(error!("this HDF5 file has no group \"data\", so it is not a caffemodel")
            .remedy("pass the .caffemodel.h5 file, not the solver state"));
    }
    let mut layers = Vec::new();
    walk(source, &file.group("data").map_err(damaged)?, "", 0, &mut layers, &mut Records::default())?;
    Ok(layers)
}

fn walk(
    source: &Arc<Source>,
    group: &Group,
    prefix: &str,
    depth: usize,
    layers: &mut Vec<StoredLayer>,
    records: &mut Records,
) -> Result<()> {
    for (name, group) in group.iter_groups().map_err(damaged)? {
        let is_plausible = depth < MAX_DEPTH && (layers.len() as u64) < source.len() / SMALLEST_GROUP;
        ensure!(is_plausible, "the HDF5 file's groups are nested more than {MAX_DEPTH} deep, or form a loop");
        let name = format!("{prefix}{name}");
        check_name(name.len() as u64)?;
        records.count()?;
        let mut datasets: Vec<_> = group.iter_datasets().map_err(damaged)?.collect();
        let mut blobs = Vec::new();
        while !datasets.is_empty() {
            // A blob that is shared is stored only with the layer that owns it.
            let found = datasets.iter().position(|(key, _)| *key == blobs.len().to_string());
            ensure!(blobs.len() < 64, "the datasets of \"{name}\" are not numbered as Caffe's blobs are");
            records.count()?;
            blobs.push(match found {
                Some(at) => read_blob(source, &datasets.swap_remove(at).1)?,
                None => Blob::missing(vec![0]),
            });
        }
        layers.push(StoredLayer { name: name.clone(), blobs, ..StoredLayer::default() });
        walk(source, &group, &format!("{name}/"), depth + 1, layers, records)?;
    }
    Ok(())
}

fn read_blob(source: &Arc<Source>, dataset: &Dataset) -> Result<Blob> {
    let dims: Vec<i64> = dataset.shape().map_err(damaged)?.into_iter().map(|size| size as i64).collect();
    let count = crate::caffe::element_count(&dims).ok_or_else(|| error!("a dataset is larger than a blob can be"))?;
    let is_little_endian = matches!(
        dataset.datatype().map_err(damaged)?,
        hdf5_pure::Datatype::FloatingPoint(layout) if layout.byte_order() == hdf5_pure::DatatypeByteOrder::LittleEndian
    );
    let encoding = match dataset.dtype().map_err(damaged)? {
        DType::F32 if is_little_endian => Some(Encoding::Float),
        DType::F64 if is_little_endian => Some(Encoding::Double),
        _ => None,
    };
    let data = match (dataset.layout().map_err(damaged)?, encoding) {
        (Layout::Contiguous { address: Some(start), size }, Some(encoding)) => {
            let end = start.checked_add(size).filter(|&end| end <= source.len());
            let end = end.ok_or_else(|| error!("the file is truncated").remedy("download or copy it again"))?;
            Data::from_file(source, start..end).decoded(encoding, encoding.size())
        }
        // Caffe writes nothing else; a file that was repacked is read into memory.
        _ => {
            const BEST_COMPRESSION: u64 = 1100;
            ensure!(count as u64 * 4 / BEST_COMPRESSION <= source.len(), "a dataset is larger than the file can hold");
            Data::from_floats(&dataset.read_f32().map_err(damaged)?)
        }
    };
    Ok(Blob::new(dims, data))
}

//! Weight files. Opening one notes where each blob is; the values stay on disk.

mod binary;
mod hdf5;
mod splice;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayD;
use rustc_hash::FxHashMap;

pub use self::binary::read_blob_file;
use crate::files::{Data, Encoding, Source, mixups, numpy};
use crate::words::{count, list, unknown_name};
use crate::{ErrorKind, Result};

/// The index of a caffemodel.
#[derive(Clone)]
pub struct Weights {
    pub source: Arc<Source>,
    /// In the file's order, with those that have no blobs.
    pub layers: Vec<StoredLayer>,
    /// What a `Net` has put in place of blobs. Unlike an option's arrays, these are not copied for each conversion.
    pub edits: Vec<Edit>,
    /// The layers that have blobs.
    by_name: FxHashMap<String, Vec<usize>>,
    is_hdf5: bool,
}

#[derive(Clone)]
pub struct Edit {
    /// As in `LAYER:INDEX`.
    pub layer: String,
    pub index: usize,
    pub blob: Blob,
}

#[derive(Clone, Default)]
pub struct StoredLayer {
    pub name: String,
    /// Empty in HDF5.
    pub kind: String,
    pub blobs: Vec<Blob>,
    /// Where it stands in a binary file, and in which generation's form.
    record: Option<(Range<u64>, &'static binary::Numbers)>,
}

#[derive(Clone)]
pub struct Blob {
    /// Old files pad every shape to four axes on the left.
    pub dims: Vec<i64>,
    /// As float32. A damaged file may have more or fewer than `dims` call for.
    pub data: Data,
    /// Whether the values stand in `raw_data`, which only NVCaffe writes.
    pub is_raw: bool,
    /// Where the values stand in a binary file.
    runs: Vec<Run>,
}

/// Numbers at equal distances: a packed list, or unpacked ones with a key between each two.
#[derive(Clone, Debug)]
struct Run {
    range: Range<u64>,
    encoding: Encoding,
    stride: usize,
}

impl Blob {
    pub fn new(dims: Vec<i64>, data: Data) -> Self {
        Self { dims, data, is_raw: false, runs: Vec::new() }
    }

    /// One of which only the shape is known.
    pub fn missing(dims: Vec<i64>) -> Self {
        Self::new(dims, Vec::new().into())
    }

    pub fn is_missing(&self) -> bool {
        self.data.len() == 0
    }

    pub fn from_array(array: &ArrayD<f32>) -> Self {
        Self::new(numpy::dims_of(array), numpy::data_of(array))
    }

    /// Fails unless the values fill the shape.
    pub fn check(&self) -> Result<()> {
        let values = self.data.len() / 4;
        if super::element_count(&self.dims) != Some(values as i64) {
            let error = error!("its shape is {} but it holds {}", list(&self.dims), count(values as usize, "value"));
            return Err(error.remedy("the weights file is damaged; download or save it again"));
        }
        Ok(())
    }

    pub fn to_array(&self) -> Result<ArrayD<f32>> {
        self.check()?;
        numpy::array_of(&self.dims, &self.data)
    }
}

/// Whether two shapes differ only in axes of size 1 at their ends, so that they order the values alike.
pub fn same_layout(a: &[i64], b: &[i64]) -> bool {
    fn core(dims: &[i64]) -> &[i64] {
        &dims[dims.iter().take_while(|&&size| size == 1).count()..]
    }
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let is_vector = |dims: &[i64]| dims.iter().filter(|&&size| size != 1).count() <= 1;
    core(a) == core(b)
        || (long.starts_with(short) && long[short.len()..].iter().all(|&size| size == 1))
        || (short.len() <= 1 && is_vector(long) && super::element_count(a) == super::element_count(b))
}

/// Splits `LAYER:INDEX`. The layer's name may itself hold colons.
pub fn parse_key(key: &str) -> Result<(&str, usize)> {
    let parts = key.rsplit_once(':').and_then(|(layer, index)| Some((layer, index.parse().ok()?)));
    parts.ok_or_else(|| error!("\"{key}\" does not name a blob").remedy("write LAYER:INDEX, such as conv1:0"))
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        Self::possibly_empty(Source::open(path)?)
    }

    /// Takes an empty file too, which is what Caffe reads for a net that has no weights.
    pub fn possibly_empty(source: Arc<Source>) -> Result<Self> {
        match source {
            source if source.len() > 0 => Self::from_source(source),
            source => Ok(Self {
                source,
                layers: Vec::new(),
                edits: Vec::new(),
                by_name: FxHashMap::default(),
                is_hdf5: false,
            }),
        }
    }

    pub fn from_source(source: Arc<Source>) -> Result<Self> {
        let head = source.head()?;
        let path = source.path();
        mixups::refuse(path, &head)?;
        let is_hdf5 = head.starts_with(mixups::HDF5_MAGIC);
        let layers = if is_hdf5 { hdf5::index(&source) } else { binary::index(&source) };
        let layers = layers.map_err(|error| {
            if error.kind() == ErrorKind::Invalid && mixups::is_text(&head) {
                error!("this is a text file, not a caffemodel")
                    .remedy("check the order of the arguments: the prototxt comes first, then the caffemodel")
            } else {
                error
            }
        });
        let layers = layers.map_err(|error| error.in_file(path))?;
        let keys = layers.iter().map(|layer| layer.name.len() * layer.blobs.len()).sum();
        super::limits::check_keys(keys).map_err(|error| error.in_file(path))?;
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (index, layer) in layers.iter().enumerate().filter(|(_, layer)| !layer.blobs.is_empty()) {
            by_name.entry(layer.name.clone()).or_default().push(index);
        }
        Ok(Self { source, layers, edits: Vec::new(), by_name, is_hdf5 })
    }

    /// Reads the small blobs into memory, for a net that is converted again and again. One that cannot be read is
    /// left to fail when it is needed.
    pub fn load_small_blobs(&mut self) {
        /// A bias or a statistic of 4,096 channels.
        const SMALL_BYTES: u64 = 16 << 10;
        let blobs = self.layers.iter_mut().flat_map(|layer| &mut layer.blobs);
        for blob in blobs.filter(|blob| blob.data.len() <= SMALL_BYTES) {
            if let Ok(bytes) = blob.data.to_bytes() {
                blob.data = bytes.into();
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.source.path()
    }

    /// The positions in `layers` of those that are called `name` and have blobs.
    pub fn positions(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().filter(|layer| !layer.blobs.is_empty()).map(|layer| layer.name.as_str())
    }

    /// What keys call the layer at `position`: its name, with `#2`, `#3`, … if it repeats an earlier one's.
    pub fn key_name(&self, position: usize) -> String {
        let name = &self.layers[position].name;
        match self.positions(name).binary_search(&position) {
            Ok(earlier @ 1..) => format!("{name}#{}", earlier + 1),
            _ => name.clone(),
        }
    }

    /// The inverse of [`Self::key_name`].
    pub fn position_of(&self, key_name: &str) -> Option<usize> {
        let repeated = || {
            let (name, number) = key_name.rsplit_once('#')?;
            self.positions(name).get(number.parse::<usize>().ok()?.checked_sub(1)?)
        };
        self.positions(key_name).first().or_else(repeated).copied()
    }

    /// Every blob under its key, `LAYER:INDEX`.
    pub fn blobs(&self) -> impl Iterator<Item = (String, &Blob)> {
        self.layers.iter().enumerate().flat_map(|(position, layer)| {
            let name = self.key_name(position);
            layer.blobs.iter().enumerate().map(move |(index, blob)| (format!("{name}:{index}"), blob))
        })
    }

    pub fn blob(&self, layer: &str, index: usize) -> Result<&Blob> {
        let position =
            self.position_of(layer).ok_or_else(|| unknown_name("layer with weights", layer, self.names()))?;
        let blobs = &self.layers[position].blobs;
        blobs.get(index).ok_or_else(|| {
            error!("there is no blob {index}: the layer has {}, counted from 0", count(blobs.len(), "blob"))
                .in_layer(layer)
        })
    }
}

//! What outlasts one graph: weights in their packed form, tract's plans, and spare memory.
//!
//! A net is converted anew for each input size and choice of blobs. Its weights are the same [`Data`] each time, which
//! is how they are recognised.

use std::hash::Hash;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use caffe2onnx_kernels::{Array, Filters, Window, Workspace, transposed_filters};
use rustc_hash::FxHashMap;

use super::library::{self, Plan};
use super::tensor::{Tensor, out_of_memory};
use crate::Result;
use crate::files::Data;
use crate::graph::{self, DType, Graph, Value};
use crate::threads::lock;

/// Smaller constants are read again sooner than they are looked up.
const SMALLEST_SHARED_BYTES: u64 = 256;

#[derive(Default)]
pub struct Cache {
    /// By their data's identity, their type and their shape.
    constants: Shared<(usize, DType, Vec<i64>), Constant>,
    /// By their identity, the weights that stay when no engine holds them.
    kept: Mutex<FxHashMap<usize, Kept>>,
    pub(super) plans: Shared<Vec<u8>, Plan>,
    workspace: Mutex<Workspace>,
}

struct Kept {
    /// Holding it keeps its identity from being given to another.
    _data: Data,
    /// One for each shape in which it is used.
    constants: Vec<Arc<Constant>>,
}

/// Finds things for as long as an engine holds them.
pub(super) struct Shared<K, V>(Mutex<FxHashMap<K, Weak<V>>>);

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Shared<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        lock(&self.0).get(key)?.upgrade()
    }

    pub fn insert(&self, key: K, value: &Arc<V>) {
        let mut entries = lock(&self.0);
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.strong_count() > 0);
            // The next sweep is then as far off as this one was long.
            let kept = entries.len();
            entries.reserve(kept);
        }
        entries.insert(key, Arc::downgrade(value));
    }
}

impl Cache {
    /// Keeps what is made of these weights until they are released.
    pub fn keep(&self, weights: &Data) {
        lock(&self.kept).insert(weights.identity(), Kept { _data: weights.clone(), constants: Vec::new() });
    }

    pub fn release(&self, weights: &Data) {
        lock(&self.kept).remove(&weights.identity());
    }

    /// One for each value of the graph.
    pub(super) fn constants_of(&self, graph: &Graph) -> Vec<Option<Arc<Constant>>> {
        let constant = |value: &Value| value.tensor.as_ref().map(|source| self.constant(source));
        graph.values.iter().map(constant).collect()
    }

    fn constant(&self, source: &graph::Tensor) -> Arc<Constant> {
        if source.data.len() < SMALLEST_SHARED_BYTES || !source.is_plain() {
            return Constant::new(source);
        }
        let key = (source.data.identity(), source.dtype, source.dims.clone());
        self.constants.get(&key).unwrap_or_else(|| {
            let constant = Constant::new(source);
            self.constants.insert(key, &constant);
            if let Some(kept) = lock(&self.kept).get_mut(&source.data.identity()) {
                kept.constants.push(constant.clone());
            }
            constant
        })
    }

    /// The workspace is taken out meanwhile, so that passes on other threads need not wait.
    pub(super) fn with_workspace<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut workspace = std::mem::take(&mut *lock(&self.workspace));
        let result = workspace.serve(work);
        *lock(&self.workspace) = workspace;
        result
    }
}

/// How a node uses its weights, which decides how they are packed.
#[derive(Clone, PartialEq)]
pub(super) enum Usage {
    /// They are (outputs, inputs of a group, kernel…).
    Filters {
        groups: usize,
    },
    /// They are (inputs, outputs).
    Columns,
    TransposedConvolution {
        groups: usize,
        windows: Vec<Window>,
    },
}

impl Usage {
    pub fn pack(&self, weights: &Array) -> Option<Filters> {
        match self {
            Self::Filters { groups } => Filters::new(weights, *groups),
            Self::Columns => Filters::new(&weights.permuted(&[1, 0])?, 1),
            Self::TransposedConvolution { groups, windows } => transposed_filters(weights, *groups, windows),
        }
    }
}

/// A constant of a graph, which is read when it is first needed.
///
/// Its cells are set when the work is done and not filled under a lock, which a forked child could inherit.
pub(super) struct Constant {
    /// No other constant ever has this number.
    pub serial: u64,
    source: graph::Tensor,
    loaded: OnceLock<Tensor>,
    packed: OnceLock<(Usage, Arc<Filters>)>,
}

impl Constant {
    fn new(source: &graph::Tensor) -> Arc<Self> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { serial, source: source.clone(), loaded: OnceLock::new(), packed: OnceLock::new() })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.source.dims.iter().map(|&size| size as usize).collect()
    }

    fn is_floats(&self) -> bool {
        self.source.dtype == DType::FLOAT && self.source.is_plain() && self.source.count() > 0
    }

    pub fn tensor(&self) -> Result<Tensor> {
        if let Some(tensor) = self.loaded.get() {
            return Ok(tensor.clone());
        }
        let tensor = if self.is_floats() {
            Tensor::Floats(self.read(0, &self.shape())?)
        } else {
            library::load_constant(&self.source)?
        };
        _ = self.loaded.set(tensor.clone());
        Ok(tensor)
    }

    /// `None` if the weights do not suit this usage.
    pub fn filters(&self, usage: &Usage) -> Result<Option<Arc<Filters>>> {
        if let Some((_, filters)) = self.packed.get().filter(|(packed_for, _)| packed_for == usage) {
            return Ok(Some(filters.clone()));
        }
        if !self.is_floats() {
            return Ok(None);
        }
        let filters = match usage {
            Usage::Filters { groups } => self.pack_in_pieces(*groups)?,
            _ => usage.pack(&self.read(0, &self.shape())?),
        };
        let Some(filters) = filters.map(Arc::new) else { return Ok(None) };
        _ = self.packed.set((usage.clone(), filters.clone()));
        Ok(Some(filters))
    }

    /// Goes straight from the file to the packed form.
    fn pack_in_pieces(&self, groups: usize) -> Result<Option<Filters>> {
        let shape = self.shape();
        let failure = OnceLock::new();
        let read = |outputs: Range<usize>| {
            let filter_len: usize = shape[1..].iter().product();
            let piece = self.read(outputs.start * filter_len, &[&[outputs.len()], &shape[1..]].concat());
            piece.map_err(|error| failure.set(error)).ok()
        };
        let filters = Filters::read(&shape, groups, &read);
        failure.into_inner().map_or(Ok(filters), Err)
    }

    /// The floats from the `first` on.
    fn read(&self, first: usize, shape: &[usize]) -> Result<Array> {
        let mut outcome = Ok(());
        let array = Array::from_fill(shape, &mut |floats| {
            outcome = self.source.data.read_floats(first as u64, floats);
            Some(())
        });
        outcome?;
        array.ok_or_else(|| out_of_memory(shape))
    }
}

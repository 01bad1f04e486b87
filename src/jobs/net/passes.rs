//! What a net keeps between its forward passes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::caffe::weights::{Blob, Weights};
use crate::convert::InputShape;
use crate::run::{Cache, Engine};
use crate::threads::lock;

/// The requests that are kept ready. An image pyramid has about a dozen sizes.
const MAX_KEPT: usize = 32;
/// Fewer are kept if they have more nodes than this between them, at a few KiB each.
const MAX_KEPT_NODES: usize = 50_000;

/// What one forward pass leaves for the next. No lock is held during a pass.
#[derive(Default)]
pub struct Passes {
    /// The last one that was used comes first.
    kept: Mutex<VecDeque<Arc<Prepared>>>,
    pub cache: Arc<Cache>,
    pub notes: Mutex<Vec<String>>,
}

#[derive(PartialEq)]
pub struct Request {
    /// Of the arrays that were fed.
    pub shapes: Vec<InputShape>,
    pub blobs: Vec<String>,
}

pub struct Prepared {
    pub request: Request,
    /// For each of the engine's inputs, its position among the arrays that were fed.
    pub inputs: Vec<usize>,
    pub outputs: Vec<String>,
    pub node_count: usize,
    pub engine: Engine,
}

impl Passes {
    /// For a net with these weights, none of which is read yet.
    pub fn new(weights: &Weights) -> Self {
        let passes = Self::default();
        for blob in weights.layers.iter().flat_map(|layer| &layer.blobs) {
            passes.cache.keep(&blob.data);
        }
        passes
    }

    /// For another net with the same weights.
    pub fn sibling(&self) -> Self {
        Self { cache: self.cache.clone(), ..Self::default() }
    }

    /// Only the new blob will have to be packed.
    pub fn replace_weight(&mut self, old: &Blob, new: &Blob) {
        lock(&self.kept).clear();
        self.cache.release(&old.data);
        self.cache.keep(&new.data);
    }

    pub fn find(&self, request: &Request) -> Option<Arc<Prepared>> {
        let mut kept = lock(&self.kept);
        let position = kept.iter().position(|prepared| prepared.request == *request)?;
        let prepared = kept.remove(position)?;
        kept.push_front(prepared.clone());
        Some(prepared)
    }

    pub fn keep(&self, prepared: Arc<Prepared>) {
        let mut kept = lock(&self.kept);
        kept.push_front(prepared);
        let nodes = |kept: &VecDeque<Arc<Prepared>>| kept.iter().map(|prepared| prepared.node_count).sum::<usize>();
        while kept.len() > MAX_KEPT || (kept.len() > 2 && nodes(&kept) > MAX_KEPT_NODES) {
            kept.pop_back();
        }
    }
}

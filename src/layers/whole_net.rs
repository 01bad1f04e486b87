//! The rest of the net, for markers that lie outside the layer itself.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::caffe::LayerDefinition;
use crate::caffe::weights::Blob;

/// A layer as it is written and stored.
pub struct NetLayer<'a> {
    pub definition: &'a LayerDefinition,
    pub blobs: &'a [Option<Blob>],
}

pub struct WholeNet<'a> {
    /// All the layers of the chosen phase, whether or not the outputs need them.
    pub layers: Vec<NetLayer<'a>>,
    /// The `engine` outside any layer.
    pub engine: Option<&'a str>,
    answers: RefCell<FxHashMap<&'static str, bool>>,
}

impl NetLayer<'_> {
    pub fn is_a(&self, layer_type: &str) -> bool {
        self.definition.proto.r#type() == layer_type
    }

    pub fn blob(&self, index: usize) -> Option<&Blob> {
        self.blobs.get(index)?.as_ref()
    }

    /// The number of values in a blob.
    pub fn blob_len(&self, index: usize) -> Option<u64> {
        Some(self.blob(index)?.data.len() / 4)
    }
}

impl<'a> WholeNet<'a> {
    pub fn new(layers: Vec<NetLayer<'a>>, engine: Option<&'a str>) -> Self {
        Self { layers, engine, answers: RefCell::default() }
    }

    /// Answers `question` once, however many layers ask it, which keeps a long net linear.
    pub fn ask(&self, question: &'static str, answer: impl FnOnce(&[NetLayer]) -> bool) -> bool {
        let earlier = self.answers.borrow().get(question).copied();
        let found = earlier.unwrap_or_else(|| answer(&self.layers));
        self.answers.borrow_mut().insert(question, found);
        found
    }
}

//! Layers that the user supplies as ONNX graphs: in a file, or from a function.

mod function;
mod load;
mod own_layer;
mod splice;

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

pub use self::function::{LayerFunction, LayerGraph};
pub use self::own_layer::{FieldValue, OwnLayer};
use self::splice::{Weights, splice};
use crate::caffe::{Definition, LayerDefinition};
use crate::graph::Var;
use crate::layers::Layer;
use crate::{Result, onnx};

/// The key that stands for every layer which would otherwise be refused for its type.
pub const ANY_UNSUPPORTED: &str = "*";

/// Where a layer's graph comes from.
#[derive(Clone, Copy)]
pub enum StandIn<'a> {
    File(&'a Path),
    Function(&'a LayerFunction),
}

/// Builds the stand-ins of one net, and reads each file once.
pub struct StandIns<'a> {
    definition: &'a Definition,
    files: FxHashMap<&'a Path, onnx::Loaded>,
}

impl<'a> StandIns<'a> {
    pub fn new(definition: &'a Definition) -> Self {
        Self { definition, files: FxHashMap::default() }
    }

    pub fn build<'g>(
        &mut self,
        stand_in: StandIn<'a>,
        written: &LayerDefinition,
        layer: &Layer<'g>,
    ) -> Result<Vec<Var<'g>>> {
        match stand_in {
            StandIn::File(path) => {
                let loaded = match self.files.entry(path) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert(load::file(path)?),
                };
                splice(layer, &loaded.graph, Weights::AsInputs).map_err(|error| error.context(path.display()))
            }
            StandIn::Function(function) => {
                let answer = function.ask(OwnLayer::new(layer, &self.definition.fields(written)))?;
                let weights = if answer.has_read_weights { Weights::MayBeBuiltIn } else { Weights::AsInputs };
                splice(layer, &answer.graph, weights).map_err(|error| error.context("the graph of its function"))
            }
        }
    }

    /// The files that hold the external data of the graphs that were read.
    pub fn data_files(self) -> Vec<PathBuf> {
        self.files.into_values().flat_map(|loaded| loaded.data_files).collect()
    }
}

//! A net with its weights.

use std::path::Path;

use crate::Result;
use crate::caffe::Definition;
use crate::caffe::weights::Weights;

pub struct Model {
    pub definition: Definition,
    /// `None` where only the net's structure matters.
    pub weights: Option<Weights>,
}

impl Model {
    pub fn open(prototxt: &Path, caffemodel: Option<&Path>) -> Result<Self> {
        Ok(Self { definition: Definition::read(prototxt)?, weights: caffemodel.map(Weights::open).transpose()? })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.weights.iter().map(Weights::path).chain([&*self.definition.path])
    }
}

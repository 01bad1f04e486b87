//! What stands in for the engine and the image codecs in a build without the `engine` feature.

use std::path::Path;
use std::sync::Arc;

use ndarray::{Array3, ArrayD, ArrayViewD};

use crate::Result;
use crate::files::Data;
use crate::graph::Graph;

fn missing<T>() -> Result<T> {
    Err(error!("this build of caffe2onnx cannot run nets").remedy("build it with the `engine` feature"))
}

#[derive(Default)]
pub struct Cache {}

impl Cache {
    pub fn keep(&self, _: &Data) {}

    pub fn release(&self, _: &Data) {}
}

pub enum Engine {}

impl Engine {
    pub fn new(_: Graph) -> Result<Self> {
        missing()
    }

    pub fn sharing(_: Graph, _: Arc<Cache>) -> Result<Self> {
        missing()
    }

    pub fn run(&self, _: &[ArrayViewD<f32>]) -> Result<Vec<ArrayD<f32>>> {
        match *self {}
    }
}

pub fn read_image(_: &[u8], _: [Option<usize>; 2]) -> Result<Array3<f32>> {
    missing()
}

/// Needs the `engine` feature.
pub fn save_picture(_: &Path, _: ArrayViewD<f32>) -> Result<()> {
    missing()
}

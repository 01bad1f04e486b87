//! A model's two files, on the disk or in memory.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::caffe::Definition;
use crate::caffe::weights::Weights;
use crate::convert::Model;
use crate::files::Source;

/// A prototxt or a caffemodel. Any path converts into one.
///
/// ```
/// use caffe2onnx::{Input, convert_to_bytes};
///
/// let prototxt = Input::Bytes(std::fs::read("examples/edges.prototxt")?);
/// let (model, summary) = convert_to_bytes(prototxt, "examples/edges.caffemodel", &Default::default())?;
/// assert_eq!(model.len() as u64, summary.bytes);
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// A file.
    Path(PathBuf),
    /// What a file would hold. Messages call it `<prototxt>` or `<caffemodel>`.
    Bytes(Vec<u8>),
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::Path(path.as_ref().to_owned())
    }
}

impl Input {
    pub(super) fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }
}

pub(super) fn open_model(prototxt: Input, caffemodel: Input) -> Result<Model> {
    let definition = match prototxt {
        Input::Path(path) => Definition::read(&path)?,
        Input::Bytes(bytes) => Definition::from_source(&Source::from_bytes("<prototxt>", bytes))?,
    };
    let weights = match caffemodel {
        Input::Path(path) => Weights::open(&path)?,
        Input::Bytes(bytes) => Weights::possibly_empty(Source::from_bytes("<caffemodel>", bytes))?,
    };
    Ok(Model { definition, weights: Some(weights) })
}

//! A model's two files, on the disk or in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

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

    pub(super) fn open_as_prototxt(self) -> Result<Arc<Source>> {
        self.open("<prototxt>")
    }

    pub(super) fn open_as_weights(self) -> Result<Weights> {
        Weights::possibly_empty(self.open("<caffemodel>")?)
    }

    fn open(self, name_of_bytes: &str) -> Result<Arc<Source>> {
        match self {
            Self::Path(path) => Source::open(&path),
            Self::Bytes(bytes) => Ok(Source::from_bytes(name_of_bytes, bytes)),
        }
    }
}

pub(super) fn open_model(prototxt: Input, caffemodel: Input) -> Result<Model> {
    let definition = match prototxt {
        // This way a pipe is read no further than the limit for text.
        Input::Path(path) => Definition::read(&path)?,
        bytes => Definition::from_source(&*bytes.open_as_prototxt()?)?,
    };
    Ok(Model { definition, weights: Some(caffemodel.open_as_weights()?) })
}

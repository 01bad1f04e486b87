//! Weights in a file beside the model.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::write::Encoder;
use super::{MAX_MESSAGE, Written};
use crate::Result;
use crate::files::{Data, Output, Source, refuse_to_overwrite};
use crate::graph::Graph;
use crate::graph::proto::TensorProto;

/// The weights of `model.onnx` go to `model.onnx.data`.
pub fn data_path(model: &Path) -> PathBuf {
    model.with_added_extension("data")
}

/// Writes a model and its data file so that the two on disk match at every moment.
pub(super) fn save_pair(graph: &Graph, path: &Path, inputs: &[&Path]) -> Result<Written> {
    let data_path = data_path(path);
    refuse_to_overwrite(&data_path, inputs.iter().copied())?;
    let stage_model = |data_path: &Path| {
        let name = data_path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| error!("ONNX needs the data file's name to be Unicode").in_file(data_path))?;
        let mut encoder = Encoder::external(graph, name);
        let (model, output) = (encoder.model(), Output::create(path)?);
        ensure!(model.len() <= MAX_MESSAGE, "the graph is over protobuf's limit of 2 GiB even without its weights");
        if output.is_direct() {
            return Err(error!("a model with external data needs a folder").remedy("write it to a file").in_file(path));
        }
        let bytes = model.len() + encoder.data.len();
        Ok((output.filled(model)?, encoder.data, bytes))
    };
    let (model, weights, bytes) = stage_model(&data_path)?;
    if weights.len() == 0 {
        model.commit()?;
        return Ok(Written { bytes, data_file: None });
    }
    let data = Output::create(&data_path)?.filled(weights)?;

    // Two renames are not one step. So an earlier model first gives way to one that reads the new weights under
    // a second name; only then are its weights replaced. File systems without links skip this.
    let mut bridge = (path.exists() && data_path.exists()).then(|| data.link().ok()).flatten();
    if let Some(bridge) = &mut bridge {
        stage_model(bridge)?.0.commit()?;
        bridge.disable_cleanup(true);
    }
    data.commit()?;
    model.commit()?;
    bridge.iter_mut().for_each(|bridge| bridge.disable_cleanup(false));
    Ok(Written { bytes, data_file: Some(data_path) })
}

/// The data files of a model that is being read.
pub(super) struct DataFiles {
    folder: PathBuf,
    pub open: HashMap<String, Arc<Source>>,
}

impl DataFiles {
    pub fn beside(model: &Path) -> Self {
        let folder = model.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Self { folder: folder.to_owned(), open: HashMap::new() }
    }

    /// The bytes of an external tensor, which takes `size` if that is known.
    pub fn data(&mut self, tensor: &TensorProto, size: Option<u64>) -> Result<Data> {
        let entry = |key| tensor.external_data.iter().rfind(|entry| entry.key() == key).map(|entry| entry.value());
        let number = |key| {
            entry(key).map(|text| text.parse().map_err(|_| error!("its external {key} is \"{text}\""))).transpose()
        };
        let location = entry("location").unwrap_or_default();
        if !self.open.contains_key(location) {
            self.open.insert(location.to_owned(), Source::open(&self.resolve(location)?)?);
        }
        let source = &self.open[location];
        let start: u64 = number("offset")?.unwrap_or(0);
        let len = number("length")?.or(size).unwrap_or(source.len().saturating_sub(start));
        match start.checked_add(len).filter(|&end| end <= source.len()) {
            Some(end) => Ok(Data::from_file(source, start..end)),
            None => Err(error!("its external data runs past the end of \"{location}\", which is truncated")
                .remedy("copy the data file again")),
        }
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let outside = || {
            error!("its external data, \"{location}\", lies outside the model's folder")
                .remedy("put the data file itself, not a link to it, beside the model, under a relative name")
        };
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if location.is_empty() || !Path::new(location).components().all(is_inside) {
            return Err(outside());
        }
        let path = self.folder.join(location).canonicalize().ok().filter(|path| path.is_file());
        let path =
            path.ok_or_else(|| error!("its data file \"{location}\" is missing").remedy("put it beside the model"))?;
        if path.starts_with(self.folder.canonicalize()?) { Ok(path) } else { Err(outside()) }
    }
}

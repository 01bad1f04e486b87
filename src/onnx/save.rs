//! Writes a model to one file, or to two if its weights go beside it.

use std::path::{Path, PathBuf};

use super::write::Encoder;
use crate::Result;
use crate::files::{Output, Stream, refuse_to_overwrite};
use crate::graph::Graph;

/// Protobuf's limit on a message.
const MAX_MESSAGE: u64 = i32::MAX as u64;

/// What was written.
pub struct Written {
    /// Of both files together.
    pub bytes: u64,
    pub data_file: Option<PathBuf>,
}

/// The whole model as one message, whatever its size. The graph has been settled and checked.
pub fn encode(graph: &Graph) -> Stream {
    Encoder::inline(graph).model()
}

/// [`encode`], for readers that keep to protobuf's limit.
pub fn encode_within_limit(graph: &Graph) -> Result<Stream> {
    let stream = encode(graph);
    if stream.len() > MAX_MESSAGE {
        return Err(error!("the model is over protobuf's limit of 2 GiB").remedy("write it to a file instead"));
    }
    Ok(stream)
}

/// Writes the model, with its weights in a second file if `external` or if they need one. Spares `inputs`.
pub fn save(graph: &Graph, path: &Path, external: bool, inputs: &[&Path]) -> Result<Written> {
    refuse_to_overwrite(path, inputs.iter().copied())?;
    match (!external).then(|| encode(graph)).filter(|stream| stream.len() <= MAX_MESSAGE) {
        Some(stream) => {
            let bytes = stream.len();
            Output::save(path, stream)?;
            Ok(Written { bytes, data_file: None })
        }
        None => save_pair(graph, path, inputs),
    }
}

/// The weights of `model.onnx` go to `model.onnx.data`.
pub fn data_path(model: &Path) -> PathBuf {
    model.with_added_extension("data")
}

/// Writes a model and its data file so that the two on disk match at every moment.
fn save_pair(graph: &Graph, path: &Path, inputs: &[&Path]) -> Result<Written> {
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

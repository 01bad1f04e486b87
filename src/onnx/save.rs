//! Writes a model to one file, or to two if its weights go beside it.

use std::path::{Path, PathBuf};

use super::write::Encoder;
use crate::Result;
use crate::files::place::{canonical, folder_of, target_of};
use crate::files::{Guard, Kind, Output, Stream};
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
        return Err(
            error!(Unsupported: "the model is over protobuf's limit of 2 GiB").remedy("write it to a file instead")
        );
    }
    Ok(stream)
}

/// Writes the model, with its weights in a second file if `external` or if they need one.
pub fn save(graph: &Graph, path: &Path, external: bool, mut guard: Guard) -> Result<Written> {
    guard.writes(path)?;
    if !external {
        let stream = encode(graph);
        let bytes = stream.len();
        if bytes <= MAX_MESSAGE {
            Output::save(path, stream)?;
            return Ok(Written { bytes, data_file: None });
        }
    }
    save_pair(graph, path, guard)
}

/// The weights of `model.onnx` go to `model.onnx.data`. Those of a symbolic link go with its target.
pub fn data_path(model: &Path) -> PathBuf {
    target_of(model).with_added_extension("data")
}

fn save_pair(graph: &Graph, path: &Path, mut guard: Guard) -> Result<Written> {
    let output = Output::create(path, Kind::Other)?;
    if output.is_direct() {
        return Err(error!("a model with external data needs a folder").remedy("write it to a file").in_file(path));
    }
    let data_path = data_path(path);
    let data_name = data_path.file_name().and_then(|name| name.to_str());
    let data_name =
        data_name.ok_or_else(|| error!("ONNX needs the data file's name to be Unicode").in_file(&data_path))?;

    let mut encoder = Encoder::external(graph, data_name);
    let model = encoder.model();
    let weights = encoder.data;
    ensure!(model.len() <= MAX_MESSAGE, Unsupported: "the graph is over protobuf's limit of 2 GiB even without its weights");
    let bytes = model.len() + weights.len();
    if weights.len() == 0 {
        output.filled(model)?.commit()?;
        return Ok(Written { bytes, data_file: None });
    }

    guard.writes(&data_path)?;
    refuse_data_beside_link(path, &data_path, data_name)?;
    let data = output.companion(&data_path)?.filled(weights)?;
    output.filled(model)?.commit_with(data)?;
    Ok(Written { bytes, data_file: Some(data_path) })
}

/// Engines look for the data beside the path that they are given. Beside a link, they must not find other weights.
fn refuse_data_beside_link(link: &Path, data_path: &Path, data_name: &str) -> Result<()> {
    if canonical(folder_of(link)) == canonical(folder_of(data_path)) {
        return Ok(());
    }
    for beside in [link.with_file_name(data_name), link.with_added_extension("data")] {
        let leads_to_new_data = !data_path.is_symlink() && canonical(&beside) == canonical(data_path);
        if beside.exists() && !leads_to_new_data {
            return Err(error!("this is a link into another folder, so {} would no longer match it", beside.display())
                .remedy("delete the link or that data file first, or choose another output path")
                .in_file(link));
        }
    }
    Ok(())
}

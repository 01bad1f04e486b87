//! The files that a job's options make it read.

use std::path::{Path, PathBuf};

use crate::convert::{Options, Values};
use crate::onnx;

/// Those that the options name, and the external data of the graphs that stand in for layers.
pub fn option_files(options: &Options) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = options.files().map(PathBuf::from).collect();
    // A pipe can be read only once. A graph that is unreadable is reported by the job that needs it.
    for (_, graph) in options.custom_layers.iter().filter(|(_, graph)| graph.is_file()) {
        if let Ok(loaded) = onnx::read(graph) {
            files.extend(loaded.data_files);
        }
    }
    files
}

/// Makes the relative paths among the options start at `folder`.
pub fn anchor(options: &mut Options, folder: &Path) {
    let weights = options.set_weights.iter_mut().map(|weight| &mut weight.values);
    for values in weights.chain(&mut options.preprocessing.mean) {
        if let Values::File(path) = values {
            *path = folder.join(&path);
        }
    }
    for (_, graph) in &mut options.custom_layers {
        *graph = folder.join(&graph);
    }
}

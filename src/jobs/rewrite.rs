//! ONNX to ONNX.

use std::path::Path;

use super::verify::compare_with_original;
use crate::convert::Summary;
use crate::files::Guard;
use crate::graph::Graph;
use crate::run::Feed;
use crate::target::{Obstacle, Target};
use crate::{Result, onnx, passes};

/// The options of a rewrite.
#[derive(Clone, Debug, Default)]
pub struct RewriteOptions {
    /// The passes to run, in order. If `None`, the default ones.
    pub passes: Option<Vec<String>>,
    /// The tool that the file goes on to. Its passes run too, and what it would get wrong is refused.
    pub target: Option<Target>,
    /// Allows suppression for a target that runs it only in some editions.
    pub keep_nms: bool,
    /// Compares the result with the original before it is written. Needs the `engine` feature.
    pub verify: bool,
    /// The error that verification allows, relative to an output's largest magnitude.
    pub tolerance: Option<f64>,
    /// Inputs for verification, in place of random ones.
    pub feeds: Vec<Feed>,
    /// Other names for inputs and outputs, as (old, new). Feeds go by the old ones.
    pub renames: Vec<(String, String)>,
}

/// Runs passes on any ONNX file. What they do not touch survives.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let (literal, folded) = (folder.path().join("literal.onnx"), folder.path().join("folded.onnx"));
/// let options = caffe2onnx::Options { optimize: false, ..Default::default() };
/// let before = caffe2onnx::convert("examples/edges.prototxt", "examples/edges.caffemodel", &literal, &options)?;
/// let after = caffe2onnx::rewrite(&literal, &folded, &Default::default())?;
/// assert!(after.nodes < before.nodes);
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub fn rewrite(input: impl AsRef<Path>, output: impl AsRef<Path>, options: &RewriteOptions) -> Result<Summary> {
    let input = input.as_ref();
    let onnx::Loaded { mut graph, data_files } = onnx::read(input)?;
    let mut guard = Guard::reading([input]);
    guard.reads(&data_files);
    guard.reads(options.feeds.iter().map(|feed| &feed.path));
    let summary = rewrite_graph(&mut graph, options).map_err(|error| error.in_file(input))?;
    Ok(summary.written(onnx::save(&graph, output.as_ref(), !data_files.is_empty(), guard)?))
}

pub(crate) fn rewrite_graph(graph: &mut Graph, options: &RewriteOptions) -> Result<Summary> {
    let mut names = options.passes.clone().unwrap_or_else(|| vec!["default".to_owned()]);
    if let Some(target) = options.target {
        names = target.passes_after(&names);
    }
    let selected = passes::select(&names)?;
    let original = options.verify.then(|| graph.clone());
    let passes = passes::run(graph, &selected)?;
    graph.settle();
    onnx::check(graph)?;
    let obstacle = options.target.and_then(|target| target.first_obstacle(graph, options.keep_nms));
    if let Some(Obstacle { node, error }) = obstacle {
        let place = format!("the {} that computes \"{}\"", node.op, graph.values[node.output(0)].name);
        return Err(error.context(place).remedy("export the model without it, or leave out --target"));
    }
    let verification = match original {
        Some(original) => Some(compare_with_original(graph, &original, &options.feeds, options.tolerance)?.require()?),
        None => None,
    };
    if !options.renames.is_empty() {
        graph.rename_ends(&options.renames)?;
        onnx::check(graph)?;
    }
    Ok(Summary { passes, verification, ..Summary::of(graph) })
}

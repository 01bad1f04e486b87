//! The tools that a file goes on to, and what each of them can take.

mod limits;
mod table;

use self::table::{Row, Suppression};
use crate::Error;
use crate::graph::infer::Site;
use crate::graph::{Graph, Node};

/// The tool that a model is meant for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// OpenCV's dnn module, from 4.6 to 4.14.
    Opencv4,
    /// ncnn, through pnnx.
    Ncnn,
    /// MNN.
    Mnn,
    /// TensorRT.
    Tensorrt,
    /// Rockchip's NPUs, through RKNN-Toolkit2.
    Rknn,
    /// LiteRT, through onnx2tf.
    Litert,
}

/// A node that a tool refuses or miscomputes.
pub(crate) struct Obstacle<'a> {
    pub node: &'a Node,
    pub error: Error,
}

impl Target {
    fn row(self) -> &'static Row {
        match self {
            Self::Opencv4 => &table::OPENCV4,
            Self::Ncnn => &table::NCNN,
            Self::Mnn => &table::MNN,
            Self::Tensorrt => &table::TENSORRT,
            Self::Rknn => &table::RKNN,
            Self::Litert => &table::LITERT,
        }
    }

    /// As its makers write it.
    pub(crate) fn tool(self) -> &'static str {
        self.row().tool
    }

    /// The opset nearest to `wanted` that the tool reads well.
    pub(crate) fn nearest_opset(self, wanted: i64) -> i64 {
        let opsets = &self.row().opsets;
        wanted.clamp(*opsets.start(), *opsets.end())
    }

    /// The passes in `chosen`, and then those that the tool needs.
    pub(crate) fn passes_after(self, chosen: &[String]) -> Vec<String> {
        let needed = ["portable"].iter().chain(self.row().passes).map(|name| name.to_string());
        chosen.iter().cloned().chain(needed.filter(|name| !chosen.contains(name))).collect()
    }

    /// Whether NonMaxSuppression may be in the graph, given whether the user vouches for it.
    pub(crate) fn takes_suppression(self, keep_nms: bool) -> bool {
        match self.row().suppression {
            Suppression::Depends => keep_nms,
            Suppression::Never => false,
        }
    }

    /// Whether a graph should end before a last layer of this type.
    pub(crate) fn ends_before(self, layer_type: &str) -> bool {
        self.row().tails.contains(&layer_type)
    }

    /// The first node that the tool cannot be trusted with.
    pub(crate) fn first_obstacle(self, graph: &Graph, keep_nms: bool) -> Option<Obstacle<'_>> {
        let mut nodes = Vec::new();
        graph.body.walk(&mut |body| nodes.extend(&body.nodes));
        // Suppression explains more than the sorting that leads up to it.
        let suppression = nodes.iter().find(|node| node.standard_op() == "NonMaxSuppression");
        if let Some(&node) = suppression.filter(|_| !self.takes_suppression(keep_nms)) {
            return Some(Obstacle { node, error: self.suppression_error() });
        }
        nodes.into_iter().find_map(|node| {
            let what = self.row().objection(Site { node, values: &graph.values, opset: graph.opset })?;
            Some(Obstacle { node, error: error!(Unsupported: "{} refuses or miscomputes {what}", self.tool()) })
        })
    }

    fn suppression_error(self) -> Error {
        if self.row().suppression == Suppression::Depends {
            return error!(Unsupported: "{} does not always run NonMaxSuppression; if it does for you, add --keep-nms", self.tool());
        }
        error!(Unsupported: "{} cannot run NonMaxSuppression", self.tool())
    }
}

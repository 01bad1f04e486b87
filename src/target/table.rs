//! One row for each tool. `docs/targets.md` says which versions they were tried on.

use std::ops::RangeInclusive;

use super::limits::{self, Limit};
use crate::graph::infer::Site;
use crate::graph::opset::OFFERED;

pub struct Row {
    pub tool: &'static str,
    pub opsets: RangeInclusive<i64>,
    /// What it needs beyond the portable passes.
    pub passes: &'static [&'static str],
    pub suppression: Suppression,
    /// The layer types that it cannot run, and that a caller can do instead at the end of a net.
    pub tails: &'static [&'static str],
    /// The operators that it cannot take in any form.
    lacks: &'static [&'static str],
    /// The forms that it refuses or miscomputes.
    limits: &'static [Limit],
}

/// Whether a tool runs NonMaxSuppression.
#[derive(PartialEq)]
pub enum Suppression {
    /// On the edition, or on the net.
    Depends,
    Never,
}

impl Row {
    /// What the tool cannot take about a node.
    pub fn objection(&self, site: Site) -> Option<String> {
        let op = site.node.standard_op();
        if self.lacks.contains(&op) {
            return Some(op.to_owned());
        }
        self.limits.iter().find(|limit| (limit.applies)(site)).map(|limit| limit.form.to_owned())
    }
}

pub static OPENCV4: Row = Row {
    tool: "OpenCV 4",
    // 4.6 does not read the axes and sizes that opset 13 made inputs.
    opsets: 11..=12,
    passes: &["repeat-by-concat", "spell-out-broadcasts"],
    suppression: Suppression::Never,
    tails: &["ArgMax", "CTCGreedyDecoder"],
    lacks: &["And", "TopK", "Mod", "NonZero", "Scan", "LpNormalization"],
    limits: &[
        limits::REVERSAL,
        limits::SUM_WITH_AXES_INPUT,
        limits::DILATED_DECONVOLUTION,
        limits::PADDED_AVERAGE,
        limits::HALF_WEIGHTS,
        limits::POOLING_INDICES,
        limits::BROADCAST,
        limits::VOLUME_DECONVOLUTION,
    ],
};

pub static NCNN: Row = Row {
    tool: "ncnn",
    // From opset 13 on, pnnx loses the axis of a ReduceSum.
    opsets: 11..=12,
    passes: &["fix-average-divisors", "repeat-by-concat"],
    suppression: Suppression::Never,
    tails: &["ArgMax", "CTCGreedyDecoder"],
    lacks: &[
        "Cast",
        "Equal",
        "Greater",
        "Less",
        "Where",
        "ArgMax",
        "Tile",
        "TopK",
        "NonZero",
        "Scan",
        "LpNormalization",
    ],
    limits: &[
        limits::REVERSAL,
        limits::SUM_WITH_AXES_INPUT,
        limits::POOLING_INDICES,
        limits::UNEVEN_AVERAGE,
        limits::BATCH_REDUCTION,
        limits::UNEVEN_DYNAMIC_MAX,
        limits::SIX_AXES,
        limits::REVERSE_LSTM,
    ],
};

pub static MNN: Row = Row {
    tool: "MNN",
    opsets: OFFERED,
    passes: &[],
    suppression: Suppression::Depends,
    tails: &[],
    lacks: &[],
    limits: &[
        limits::REVERSAL,
        limits::POOLING_INDICES,
        limits::DOUBLES,
        limits::DILATED_VOLUME,
        limits::VOLUME_DECONVOLUTION,
        limits::REVERSE_LSTM,
    ],
};

pub static TENSORRT: Row = Row {
    tool: "TensorRT",
    opsets: OFFERED,
    passes: &[],
    suppression: Suppression::Depends,
    tails: &[],
    lacks: &["NonZero"],
    limits: &[limits::POOLING_INDICES, limits::DILATED_DECONVOLUTION, limits::LARGE_TOP_K],
};

pub static RKNN: Row = Row {
    tool: "RKNN",
    opsets: OFFERED,
    passes: &["fix-average-divisors"],
    suppression: Suppression::Never,
    tails: &[],
    lacks: &["NonZero"],
    limits: &[
        limits::POOLING_INDICES,
        limits::DOUBLES,
        limits::DILATED_VOLUME,
        limits::VOLUME_DECONVOLUTION,
        limits::FIVE_AXIS_ARITHMETIC,
    ],
};

pub static LITERT: Row = Row {
    tool: "LiteRT",
    opsets: OFFERED,
    passes: &[],
    suppression: Suppression::Depends,
    tails: &["ArgMax"],
    lacks: &[],
    limits: &[limits::LAST_MAXIMUM, limits::DOUBLES],
};

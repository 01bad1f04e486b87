//! Forms of operators that some tool refuses or miscomputes, although it takes the operator.

use crate::graph::infer::{Operator, Site};
use crate::graph::{DType, ValueId};
use crate::passes::has_unusual_broadcast;

pub struct Limit {
    /// For the message.
    pub form: &'static str,
    pub applies: fn(Site) -> bool,
}

fn is(site: Site, op: &str) -> bool {
    site.node.standard_op() == op
}

fn output_rank(site: Site) -> usize {
    site.values[site.node.output(0)].shape.as_ref().map_or(0, Vec::len)
}

fn is_dilated(site: Site) -> bool {
    site.node.ints("dilations").unwrap_or_default().iter().any(|&dilation| dilation > 1)
}

fn pads<'a>(site: Site<'a>) -> &'a [i64] {
    site.node.ints("pads").unwrap_or_default()
}

fn has_uneven_pads(site: Site) -> bool {
    let (before, after) = pads(site).split_at(pads(site).len() / 2);
    before != after
}

pub const REVERSAL: Limit = Limit {
    form: "a Slice that reverses an axis",
    applies: |site| is(site, "Slice") && site.input(4).integers().unwrap_or_default().iter().any(|&step| step < 0),
};

pub const REVERSE_LSTM: Limit = Limit {
    form: "an LSTM that runs only backward",
    applies: |site| is(site, "LSTM") && site.node.text("direction") == Some("reverse"),
};

pub const LAST_MAXIMUM: Limit = Limit {
    form: "an ArgMax that takes the last of equal values",
    applies: |site| is(site, "ArgMax") && site.node.int("select_last_index") == Some(1),
};

pub const SUM_WITH_AXES_INPUT: Limit =
    Limit { form: "the ReduceSum of opset 13 and later", applies: |site| is(site, "ReduceSum") && site.has_input(1) };

pub const DILATED_DECONVOLUTION: Limit =
    Limit { form: "a dilated ConvTranspose", applies: |site| is(site, "ConvTranspose") && is_dilated(site) };

pub const DILATED_VOLUME: Limit =
    Limit { form: "a dilated window over three axes", applies: |site| is_dilated(site) && output_rank(site) > 4 };

pub const VOLUME_DECONVOLUTION: Limit = Limit {
    form: "a ConvTranspose over three axes",
    applies: |site| is(site, "ConvTranspose") && output_rank(site) > 4,
};

pub const PADDED_AVERAGE: Limit = Limit {
    form: "an AveragePool that counts its own padding",
    applies: |site| site.node.int("count_include_pad") == Some(1) && pads(site).iter().any(|&pad| pad > 0),
};

pub const UNEVEN_AVERAGE: Limit = Limit {
    form: "an AveragePool whose windows overhang a map of unknown size",
    applies: |site| is(site, "AveragePool") && has_uneven_pads(site),
};

pub const POOLING_INDICES: Limit = Limit {
    form: "the indices of a MaxPool",
    applies: |site| is(site, "MaxPool") && site.node.output(1) != ValueId::ABSENT,
};

/// Region pooling divides in float64, and its bins move where a tool does not.
pub const DOUBLES: Limit =
    Limit { form: "arithmetic in float64", applies: |site| site.values[site.node.output(0)].dtype == DType::DOUBLE };

pub const HALF_WEIGHTS: Limit = Limit {
    form: "weights that are stored as float16",
    applies: |site| is(site, "Cast") && site.input(0).dtype == DType::FLOAT16,
};

pub const SIX_AXES: Limit = Limit { form: "a tensor of more than five axes", applies: |site| output_rank(site) > 5 };

pub const FIVE_AXIS_ARITHMETIC: Limit = Limit {
    form: "element-wise arithmetic on more than four axes",
    applies: |site| Operator::is_elementwise(site.node.standard_op()) && output_rank(site) > 4,
};

pub const LARGE_TOP_K: Limit = Limit {
    form: "a TopK of over 3,840",
    applies: |site| is(site, "TopK") && site.input(1).integers().unwrap_or_default().iter().any(|&count| count > 3840),
};

pub const BROADCAST: Limit =
    Limit { form: "broadcasting over a large or dynamic shape", applies: has_unusual_broadcast };

/// The portable form of a MaxPool is chosen by the map's size.
pub const UNEVEN_DYNAMIC_MAX: Limit = Limit {
    form: "a MaxPool whose windows overhang a map of unknown size",
    applies: |site| {
        let is_dynamic = site.input(0).shape.iter().flatten().skip(2).any(|size| size.known().is_none());
        is(site, "MaxPool") && has_uneven_pads(site) && is_dynamic
    },
};

/// pnnx takes the first axis for the batch, and drops it from a reduction.
pub const BATCH_REDUCTION: Limit = Limit {
    form: "a reduction over the batch",
    applies: |site| {
        let is_reduction = site.node.standard_op().starts_with("Reduce");
        let has_batch = matches!(site.input(0).shape.as_deref(), Some([batch, _, ..]) if *batch != 1);
        is_reduction && has_batch && site.reduced_axes().is_ok_and(|axes| axes.contains(&0))
    },
};

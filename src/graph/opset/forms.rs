//! Rewrites between an operator's older and newer form. Each gives `None` for a node that the other form cannot say.

use crate::graph::infer::{Site, argument_is_input};
use crate::graph::{Attr, Builder, DType, Dim, Node, ValueId};

/// It may add nodes to the builder, which then go before this one.
pub type Rewrite = fn(&mut Node, &Builder) -> Option<()>;

pub fn keep(_: &mut Node, _: &Builder) -> Option<()> {
    Some(())
}

/// The attribute `axis`, counted from the front.
fn axis(node: &Node, g: &Builder, default: i64) -> Option<usize> {
    Site { node, values: &g.values(), opset: g.opset() }.axis(default).ok()
}

/// Before opset 13 a softmax spanned its axis and all later ones, so the two agree on the last axis.
fn on_last_axis(node: &mut Node, g: &Builder, default: i64) -> Option<()> {
    let is_last =
        node.int("axis").unwrap_or(default) == -1 || axis(node, g, default)? + 1 == g.var(node.input(0)).rank();
    node.set("axis", Attr::Int(-1));
    is_last.then_some(())
}

pub fn last_axis_up(node: &mut Node, g: &Builder) -> Option<()> {
    on_last_axis(node, g, 1)
}

pub fn last_axis_down(node: &mut Node, g: &Builder) -> Option<()> {
    on_last_axis(node, g, -1)
}

pub fn list_to_input(node: &mut Node, g: &Builder) -> Option<()> {
    let (name, _) = argument_is_input(&node.op, g.opset())?;
    if let Some(list) = node.ints(name).filter(|list| !list.is_empty()) {
        let list = g.integers(list);
        node.inputs.push(list.id);
    }
    node.unset(name);
    Some(())
}

pub fn list_to_attribute(node: &mut Node, g: &Builder) -> Option<()> {
    let (name, _) = argument_is_input(&node.op, g.opset())?;
    let is_given = node.input(1) != ValueId::ABSENT;
    let list = if is_given { g.var(node.input(1)).value().integers()? } else { Vec::new() };
    if list.is_empty() {
        // To the old form, no list means every axis.
        let is_reduction = node.op.starts_with("Reduce");
        let means_no_axis =
            node.int("noop_with_empty_axes").is_some_and(|flag| flag != 0) || (is_given && !is_reduction);
        if means_no_axis {
            return None;
        }
    } else {
        node.set(name, Attr::Ints(list));
    }
    node.inputs.truncate(1);
    node.unset("noop_with_empty_axes");
    Some(())
}

pub fn split_up(node: &mut Node, _: &Builder) -> Option<()> {
    if node.input(1) == ValueId::ABSENT {
        node.inputs.truncate(1);
        node.set("num_outputs", Attr::Int(node.outputs.len() as i64));
    }
    Some(())
}

/// `num_outputs` lets the last part be shorter, which the old form can say only by listing the sizes.
pub fn split_down(node: &mut Node, g: &Builder) -> Option<()> {
    let Some(count) = node.int("num_outputs") else { return Some(()) };
    if count < 1 || count != node.outputs.len() as i64 {
        return None;
    }
    node.unset("num_outputs");
    let size = g.var(node.input(0)).dim(axis(node, g, 0)?);
    if size.div_floor(count) * count == size {
        return Some(());
    }
    let part = size.div_ceil(count).known()?;
    let last = Some(size.known()? - part * (count - 1)).filter(|&last| last > 0)?;
    let mut sizes = vec![part; count as usize - 1];
    sizes.push(last);
    node.inputs = vec![node.input(0), g.integers(&sizes).id];
    Some(())
}

/// `allowzero` matters only where the target has a 0, and PyTorch sets it on every Reshape.
pub fn without_allowzero(node: &mut Node, g: &Builder) -> Option<()> {
    let allows_zero = node.int("allowzero").is_some_and(|flag| flag != 0);
    node.unset("allowzero");
    if !allows_zero {
        return Some(());
    }
    let target = g.var(node.input(1)).value().elements()?;
    let input = g.var(node.input(0));
    let keeps_count = Dim::product(&target) == Dim::product(&input.shape()) && input.value().shape.is_some();
    let is_harmless = |(axis, size): (usize, &Dim)| match size.known() {
        Some(size) => size != 0,
        None => keeps_count || g.values().is_positive(size) || input.dim(axis) == *size,
    };
    target.iter().enumerate().all(is_harmless).then_some(())
}

pub fn cast_like_as_cast(node: &mut Node, g: &Builder) -> Option<()> {
    let to = Some(g.var(node.input(1)).dtype()).filter(|&dtype| dtype != DType::UNKNOWN)?;
    node.op = "Cast".into();
    node.inputs.truncate(1);
    node.set("to", Attr::Int(to.0.into()));
    Some(())
}

/// Shape clamps its `start` and `end` as Slice does.
pub fn shape_part_as_slice(node: &mut Node, g: &Builder) -> Option<()> {
    let start = node.int("start").unwrap_or(0);
    let end = node.int("end");
    node.attributes.clear();
    if start != 0 || end.is_some() {
        let whole = g.var(node.input(0)).apply("Shape");
        let end = end.unwrap_or(i32::MAX.into());
        node.op = "Slice".into();
        node.inputs = vec![whole.id, g.integers(&[start]).id, g.integers(&[end]).id];
    }
    Some(())
}

/// Before opset 29, ONNX's own checker fails on a MeanVarianceNormalization that leaves its axes out.
pub fn with_default_axes(node: &mut Node, _: &Builder) -> Option<()> {
    if node.attr("axes").is_none() {
        node.set("axes", Attr::Ints(vec![0, 2, 3]));
    }
    Some(())
}

const COORDINATES: &str = "coordinate_transformation_mode";
/// What RoiAlign did before it had a choice, which is not its default since.
const OLD_COORDINATES: &str = "output_half_pixel";

pub fn roi_align_up(node: &mut Node, _: &Builder) -> Option<()> {
    node.set(COORDINATES, Attr::Text(OLD_COORDINATES.into()));
    Some(())
}

pub fn roi_align_down(node: &mut Node, _: &Builder) -> Option<()> {
    let is_old = node.text(COORDINATES) == Some(OLD_COORDINATES);
    node.unset(COORDINATES);
    is_old.then_some(())
}

pub fn grid_sample_up(node: &mut Node, _: &Builder) -> Option<()> {
    if let Some(mode) = node.text("mode").and_then(|mode| mode.strip_prefix("bi")) {
        node.set("mode", Attr::Text(mode.into()));
    }
    Some(())
}

/// The old form samples only images.
pub fn grid_sample_down(node: &mut Node, g: &Builder) -> Option<()> {
    if let Some(mode @ ("linear" | "cubic")) = node.text("mode") {
        node.set("mode", Attr::Text(format!("bi{mode}")));
    }
    (g.var(node.input(0)).rank() == 4).then_some(())
}

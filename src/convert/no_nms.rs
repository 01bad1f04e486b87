//! Detectors that end before suppression, at their boxes and scores.

use super::plan::Plan;
use crate::Result;
use crate::graph::ValueId;
use crate::layers::Layer;

/// What follows the name of the detector's top in the names of its two outputs.
pub const SUFFIXES: [&str; 2] = ["_boxes", "_scores"];

/// The boxes and scores under their names, if the layer has ended at them.
pub(super) fn outputs_of(layer: &Layer, plan: &Plan) -> Result<Option<[ValueId; 2]>> {
    let (Some(decoded), Some(top)) = (layer.decoded.get(), layer.proto.top.first()) else { return Ok(None) };
    let outputs = decoded.map(|var| var.copy().id);
    for (id, suffix) in outputs.into_iter().zip(SUFFIXES) {
        let name = format!("{top}{suffix}");
        if plan.read(&name).is_some() {
            return Err(error!("with --no-nms its `top` becomes \"{name}\", but the net has a blob of that name")
                .remedy("give the top another name in the prototxt"));
        }
        layer.g.edit(|values, _| {
            values[id].name = name;
            values[id].is_named = true;
        });
    }
    Ok(Some(outputs))
}

/// Fails if the graph cannot do without this layer's suppression. Its nodes start at `first_node`.
pub(super) fn refuse_inner_suppression(layer: &Layer, plan: &Plan, first_node: usize) -> Result<()> {
    if layer.g.edit(|_, nodes| nodes[first_node..].iter().any(|node| node.op == "NonMaxSuppression")) {
        let error = error!(Unsupported: "it suppresses boxes, and is no single-shot head that --no-nms can end");
        return Err(error.remedy("leave out --no-nms, or end the graph before this layer with --outputs"));
    }
    if layer.decoded.get().is_none() {
        return Ok(());
    }
    let mut needed = plan.steps[layer.index + 1..].iter().filter(|step| step.is_needed);
    if let Some(reader) = needed.find(|step| step.reads.iter().any(|read| read.written.step == layer.index)) {
        let reader = reader.layer.proto.name();
        let error = error!(Unsupported: "the layer \"{reader}\" reads its rows, which --no-nms would leave out");
        return Err(error.remedy("leave out --no-nms, or end the graph at this layer's top with --outputs"));
    }
    Ok(())
}

//! Layers that compute nothing at inference: inputs, losses, and layers that only discard or write a blob.
//!
//! Forks have countless others. `convert/roles.rs` tells those by their names and their wiring.

use super::table::variant::Trait::{Bypassed, Data, Loss, Sink, Writer};
use super::table::variant::{ANY, Variant};
use super::{Layer, Tops};

pub const VARIANTS: &[Variant] = &[
    Variant::new("Input", nothing).bottoms(0..=0).tops(1..=ANY).traits(&[Data]),
    loss("Accuracy"),
    loss("ContrastiveLoss"),
    loss("EuclideanLoss"),
    loss("HDF5Output"),
    loss("HingeLoss"),
    loss("InfogainLoss"),
    loss("MultinomialLogisticLoss"),
    loss("SigmoidCrossEntropyLoss"),
    loss("SoftmaxWithLoss"),
    loss("DetectionEvaluate").fork("ssd", "SSD"),
    loss("MultiBoxLoss").fork("ssd", "SSD"),
    loss("SmoothL1Loss").fork("faster-rcnn", "Fast R-CNN, SSD"),
    loss("L1Loss").fork("flownet", "FlowNet"),
    loss("LpqLoss").fork("flownet", "FlowNet"),
    loss("implicit").fork("netscope", "Netscope").note("marks a blob as an output"),
    Variant::new("rpn.proposal_target_layer.ProposalTargetLayer", bypass)
        .fork("faster-rcnn", "Faster R-CNN (Python)")
        .bottoms(2..=ANY)
        .tops(1..=ANY)
        .traits(&[Bypassed])
        .note("passes on all the proposals, as the test net does"),
    Variant::new("Silence", nothing).bottoms(1..=ANY).tops(0..=0).traits(&[Sink]),
    writer("MatWrite").fork("deeplab", "DeepLab"),
    writer("MAT_WRITE").fork("deeplab", "DeepLab v1"),
    writer("FLOWriter").fork("flownet", "FlowNet"),
    writer("FloatWriter").fork("flownet", "FlowNet"),
    writer("ImgWriter").fork("flownet", "FlowNet"),
    writer("PFMWriter").fork("flownet", "FlowNet"),
];

const fn loss(layer_type: &'static str) -> Variant {
    Variant::new(layer_type, nothing).bottoms(1..=ANY).tops(0..=ANY).traits(&[Loss])
}

const fn writer(layer_type: &'static str) -> Variant {
    Variant::new(layer_type, nothing).bottoms(1..=ANY).tops(0..=0).traits(&[Writer])
}

/// rbgirshick/py-faster-rcnn's lib/rpn/proposal_target_layer.py draws a random sample of the proposals and the true
/// boxes. The same model's test net has no such layer.
fn bypass<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.note("it samples regions for training, so all the proposals go on instead, as in the model's test net");
    Ok(vec![layer.x()])
}

fn nothing<'g>(_: &Layer<'g>) -> Tops<'g> {
    Ok(Vec::new())
}

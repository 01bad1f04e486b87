//! Two-stage detectors. A region is a row of (image, x1, y1, x2, y2), in input pixels.

mod dropout;
mod proposal;
mod roi_pooling;

use super::table::variant::{Variant, always};
use crate::caffe::proto::{
    DropoutParameter, FastRcnnDropoutFields, ProposalParameter, PsroiPoolingParameter, RoiPoolingParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("Dropout", dropout::dropout)
        .fork("faster-rcnn", "Fast R-CNN")
        .block::<DropoutParameter>("dropout_param")
        .block::<FastRcnnDropoutFields>("dropout_param")
        .serves("Faster R-CNN ZF"),
    Variant::new("Proposal", proposal::pvanet)
        .fork("pvanet", "PVANet")
        .block::<ProposalParameter>("proposal_param")
        .bottoms(3..=3)
        .tops(1..=2)
        .serves("PVANet"),
    Variant::new("Proposal", proposal::happynear)
        .fork("happynear", "happynear")
        .block::<ProposalParameter>("proposal_param")
        .bottoms(3..=3)
        .tops(1..=2)
        .when("a scale is 128 or more, and so in pixels", proposal::has_scales_in_pixels)
        .rival_when("", always),
    Variant::new("PSROIPooling", roi_pooling::psroi_pooling)
        .fork("rfcn", "R-FCN")
        .block::<PsroiPoolingParameter>("psroi_pooling_param")
        .bottoms(2..=2)
        .serves("R-FCN"),
    Variant::new("ROIPooling", roi_pooling::roi_pooling)
        .fork("faster-rcnn", "Fast R-CNN")
        .block::<RoiPoolingParameter>("roi_pooling_param")
        .bottoms(2..=2)
        .serves("Fast and Faster R-CNN"),
    Variant::new("rpn.proposal_layer.ProposalLayer", proposal::python_proposal)
        .fork("faster-rcnn", "Faster R-CNN (Python)")
        .bottoms(3..=3)
        .tops(1..=2)
        .serves("Faster R-CNN, R-FCN")
        .note("its configuration comes from the `--proposal-…` options"),
    Variant::new("layers.text_proposal_layer.ProposalLayer", proposal::text_proposal)
        .fork("ctpn", "CTPN (Python)")
        .bottoms(3..=3)
        .tops(1..=2)
        .serves("CTPN"),
];

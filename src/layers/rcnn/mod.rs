//! Two-stage detectors. A region is a row of (image, x1, y1, x2, y2), in input pixels.

mod anchors;
mod box_output;
mod box_selection;
mod cascade;
mod dropout;
mod proposal;
mod psroi_pooling;
mod regions;
mod roi_align;
mod roi_gen;
mod roi_pooling;

use super::table::variant::{ANY, Variant, always};
use crate::caffe::proto::{
    BBoxRegParameter, BoxGroupOutputFields, BoxOutputFields, BoxSelectionParameter, CambriconAlignFields,
    CascadePoolingFields, DecodeBBoxParameter, DropoutParameter, FastRcnnDropoutFields, ProposalParameter,
    PsroiPoolingParameter, RoiGenParameter, RoiPoolingParameter, ScaleRouteParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("BoxGroupOutput", box_output::box_group_output)
        .fork("cascade", "Cascade R-CNN")
        .block::<BoxSelectionParameter>("box_group_output_param")
        .block::<BoxGroupOutputFields>("box_group_output_param")
        .block::<BBoxRegParameter>("bbox_reg_param")
        .bottoms(2..=ANY)
        .tops(1..=2)
        .serves("Cascade R-CNN")
        .note("IOMU and IOFU take up to 5,000 boxes"),
    Variant::new("BoxOutput", box_output::box_output)
        .fork("mscnn", "MS-CNN")
        .block::<BoxSelectionParameter>("box_output_param")
        .block::<BoxOutputFields>("box_output_param")
        .block::<BBoxRegParameter>("bbox_reg_param")
        .bottoms(1..=ANY)
        .tops(1..=2)
        .serves("MS-CNN")
        .note("IOMU and IOFU take up to 5,000 boxes"),
    Variant::new("DecodeBBox", cascade::decode_bbox)
        .fork("cascade", "Cascade R-CNN, MS-CNN")
        .block::<DecodeBBoxParameter>("decode_bbox_param")
        .block::<BBoxRegParameter>("bbox_reg_param")
        .bottoms(2..=3)
        .serves("Cascade R-CNN"),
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
    Variant::new("Proposal", proposal::opencv)
        .fork("opencv", "OpenCV")
        .block::<ProposalParameter>("proposal_param")
        .bottoms(3..=3)
        .tops(1..=2)
        .when("the net has OpenCV's DetectionOutput", proposal::net_has_opencvs_output)
        .rival_when("", always)
        .serves("OpenCV's Faster R-CNN and R-FCN"),
    Variant::new("PSROIPooling", psroi_pooling::psroi_pooling)
        .fork("rfcn", "R-FCN")
        .block::<PsroiPoolingParameter>("psroi_pooling_param")
        .bottoms(2..=2)
        .serves("R-FCN"),
    Variant::new("ROIAlign", roi_align::rfcn_priv::roi_align)
        .fork("rfcn-priv", "py-RFCN-priv")
        .block::<RoiPoolingParameter>("roi_align_param")
        .bottoms(2..=3)
        .note("the maximum of samples one cell apart"),
    Variant::new("ROIAlign", roi_align::cascade::roi_align)
        .fork("cascade", "Cascade R-CNN, MS-CNN")
        .block::<RoiPoolingParameter>("roi_pooling_param")
        .block::<CascadePoolingFields>("roi_pooling_param")
        .bottoms(2..=2)
        .serves("Cascade R-CNN with FPN")
        .note("a sample at each corner of the bins"),
    Variant::new("ROIAlign", roi_align::cambricon::roi_align)
        .fork("cambricon", "Cambricon")
        .block::<RoiPoolingParameter>("roi_align_param")
        .block::<CambriconAlignFields>("roi_align_param")
        .bottoms(2..=2)
        .when("it has an engine, or regions of (N, R, 1, 5)", roi_align::cambricon::has_engine_or_regions_by_image)
        .rival_when("", always)
        .note("Detectron's mean of samples"),
    Variant::new("ROIAlign", roi_align::synopsys::roi_align)
        .fork("synopsys", "Synopsys")
        .block::<RoiPoolingParameter>("roi_align_param")
        .bottoms(2..=2)
        .rival_when("", always)
        .note("weighs the first four pixels of a bin"),
    Variant::new("ROIAlignment", roi_align::affordance::roi_alignment)
        .fork("affordance", "AffordanceNet, MaskYolo")
        .block::<RoiPoolingParameter>("roi_alignment_param")
        .bottoms(2..=2)
        .serves("AffordanceNet, MaskYolo"),
    Variant::new("ROIPooling", roi_pooling::roi_pooling)
        .fork("faster-rcnn", "Fast R-CNN")
        .block::<RoiPoolingParameter>("roi_pooling_param")
        .bottoms(2..=2)
        .serves("Fast and Faster R-CNN"),
    Variant::new("ROIPooling", roi_pooling::roi_pooling)
        .fork("cascade", "Cascade R-CNN, MS-CNN")
        .block::<RoiPoolingParameter>("roi_pooling_param")
        .block::<CascadePoolingFields>("roi_pooling_param")
        .bottoms(2..=2)
        .serves("Cascade R-CNN, MS-CNN"),
    Variant::new("RoiGen", roi_gen::roi_gen)
        .fork("maskyolo", "MaskYolo")
        .block::<RoiGenParameter>("roi_gen_param")
        .tops(2..=2)
        .serves("MaskYolo"),
    Variant::new("ScaleRoute", cascade::scale_route)
        .fork("cascade", "Cascade R-CNN")
        .block::<ScaleRouteParameter>("scale_route_param")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .serves("Cascade R-CNN with FPN"),
    Variant::new("rpn.proposal_layer.ProposalLayer", proposal::python_proposal)
        .fork("faster-rcnn", "Faster R-CNN (Python)")
        .bottoms(3..=3)
        .tops(1..=2)
        .serves("Faster R-CNN, R-FCN")
        .note("its configuration comes from the `--proposal-…` options"),
    Variant::new("pylayer.proposal_layer.ProposalLayer", proposal::mnc)
        .fork("mnc", "MNC (Python)")
        .bottoms(3..=3)
        .note("as Faster R-CNN's"),
    Variant::new("layers.text_proposal_layer.ProposalLayer", proposal::text_proposal)
        .fork("ctpn", "CTPN (Python)")
        .bottoms(3..=3)
        .tops(1..=2)
        .serves("CTPN"),
    Variant::new("SSH.layers.proposal_layer.ProposalLayer", proposal::ssh)
        .fork("ssh", "SSH (Python)")
        .bottoms(3..=3)
        .tops(1..=2)
        .serves("SSH")
        .note("the best 1,000 boxes, with no suppression"),
];

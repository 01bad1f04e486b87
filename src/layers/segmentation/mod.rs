//! Cropping and unpooling, as nets for segmentation, edges and super-resolution use them.

mod crop;
mod dropout;
pub mod unpool;

use super::table::variant::Variant;
use crate::caffe::proto::{CropCenterParameter, CropParameter, DropoutParameter, SegnetDropoutFields};

pub const VARIANTS: &[Variant] = &[
    Variant::new("AutoCrop", crop::aligning).fork("rcf", "RCF").bottoms(2..=2).serves("RCF"),
    Variant::new("Crop", crop::bvlc)
        .block::<CropParameter>("crop_param")
        .bottoms(2..=2)
        .when("the net has a crop_param or a dilation", crop::net_is_newer_than_hed)
        .serves("FCN, DSS"),
    Variant::new("Crop", crop::aligning)
        .fork("hed", "HED")
        .bottoms(2..=2)
        .when("it is in V1 syntax", crop::is_in_v1_syntax)
        .likely_when("its bottoms line up after a padding wider than the kernel", crop::lines_up_after_wide_padding)
        .tied_when("its bottoms line up elsewhere than at the corner", crop::lines_up_past_the_corner)
        .serves("HED, COB, the first FCNs"),
    Variant::new("CropCenter", crop::crop_center)
        .fork("waifu2x", "waifu2x")
        .block::<CropCenterParameter>("crop_center_param")
        .serves("waifu2x"),
    Variant::new("Dropout", dropout::segnet)
        .fork("segnet", "SegNet")
        .block::<DropoutParameter>("dropout_param")
        .block::<SegnetDropoutFields>("dropout_param")
        .note("refused where it stays random"),
    Variant::new("spatial_dropout.SpatialDropoutLayer", dropout::spatial_dropout)
        .fork("enet", "ENet (Python)")
        .serves("ENet"),
];

//! Cropping, resizing and unpooling, as nets for segmentation, edges and super-resolution use them.

mod crop;
mod dropout;
mod resize;
mod unpool;

use super::table::variant::Variant;
use crate::caffe::proto::{
    CropCenterParameter, CropParameter, DarknetUpsampleParameter, DropoutParameter, InterpParameter,
    RfcnPrivInterpFields, SegnetDropoutFields, SegnetUpsampleParameter,
};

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
    Variant::new("Interp", resize::interp)
        .fork("deeplab", "DeepLab, PSPNet")
        .block::<InterpParameter>("interp_param")
        .bottoms(1..=2)
        .serves("DeepLab v2, PSPNet, ICNet"),
    Variant::new("Interp", resize::interp)
        .fork("rfcn-priv", "py-RFCN-priv")
        .block::<InterpParameter>("interp_param")
        .block::<RfcnPrivInterpFields>("interp_param")
        .bottoms(1..=2),
    Variant::new("Interp", resize::openvino_interp)
        .fork("openvino", "OpenVINO")
        .block::<InterpParameter>("interp_param")
        .bottoms(1..=2)
        .rival_when("it only zooms", resize::only_zooms),
    Variant::new("Upsample", resize::darknet_upsample)
        .fork("darknet", "darknet2caffe")
        .block::<DarknetUpsampleParameter>("upsample_param")
        .serves("YOLOv3, YOLOv4"),
    Variant::new("Upsample", unpool::segnet)
        .fork("segnet", "SegNet")
        .block::<SegnetUpsampleParameter>("upsample_param")
        .bottoms(2..=2)
        .serves("SegNet, ENet")
        .note("unpools by the mask in its second bottom"),
    Variant::new("Upsample", resize::pytorch_upsample)
        .fork("pytorch", "PytorchToCaffe")
        .block::<SegnetUpsampleParameter>("upsample_param"),
    Variant::new("spatial_dropout.SpatialDropoutLayer", dropout::spatial_dropout)
        .fork("enet", "ENet (Python)")
        .serves("ENet"),
];

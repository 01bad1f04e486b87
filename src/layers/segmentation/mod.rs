//! Cropping, unpooling and attention, as nets for segmentation, edges and super-resolution use them.

pub mod attention;
mod crop;
mod dropout;
mod merge_crop;
mod psa;
pub mod unpool;

use super::table::variant::Trait::HoldsSizes;
use super::table::variant::Variant;
use crate::caffe::proto::{
    CropCenterParameter, CropParameter, DeconvnetUnpoolingParameter, DeeplabPaddingParameter, DropoutParameter,
    EltwiseParameter, FusenetUnpoolingParameter, IrnnParameter, MaskCreateParameter, MergeCropParameter,
    PointwiseSpatialAttentionParameter, SegnetDropoutFields,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("AutoCrop", crop::aligning).fork("rcf", "RCF").bottoms(2..=2).serves("RCF").traits(&[HoldsSizes]),
    Variant::new("Crop", crop::bvlc)
        .block::<CropParameter>("crop_param")
        .bottoms(2..=2)
        .when("the net has a crop_param or a dilation", crop::net_is_newer_than_hed)
        .serves("FCN, DSS")
        .traits(&[HoldsSizes]),
    Variant::new("Crop", crop::aligning)
        .fork("hed", "HED")
        .bottoms(2..=2)
        .when("it is in V1 syntax", crop::is_in_v1_syntax)
        .likely_when("its bottoms line up after a padding wider than the kernel", crop::lines_up_after_wide_padding)
        .tied_when("its bottoms line up elsewhere than at the corner", crop::lines_up_past_the_corner)
        .serves("HED, COB, the first FCNs")
        .traits(&[HoldsSizes]),
    Variant::new("CropCenter", crop::crop_center)
        .fork("waifu2x", "waifu2x")
        .block::<CropCenterParameter>("crop_center_param")
        .serves("waifu2x"),
    Variant::new("Dropout", dropout::segnet)
        .fork("segnet", "SegNet")
        .block::<DropoutParameter>("dropout_param")
        .block::<SegnetDropoutFields>("dropout_param")
        .note("refused where it stays random"),
    Variant::new("EltwiseAdv", attention::eltwise_adv)
        .fork("dsc", "CF-Caffe")
        .block::<EltwiseParameter>("eltwise_param")
        .bottoms(2..=2)
        .serves("DSC")
        .note("a batch of 1"),
    Variant::new("IRNN", attention::irnn)
        .fork("dsc", "CF-Caffe")
        .block::<IrnnParameter>("irnn_param")
        .tops(4..=4)
        .serves("DSC"),
    Variant::new("MaskCreate", attention::mask_create)
        .fork("lip", "LIP_SSL")
        .block::<MaskCreateParameter>("mask_create_param")
        .serves("Look into Person"),
    Variant::new("MergeCrop", merge_crop::merge_crop)
        .fork("opencl", "OpenCL Caffe")
        .block::<MergeCropParameter>("mergecrop_param")
        .bottoms(2..=2)
        .serves("U-Net"),
    Variant::new("PADDING", crop::padding)
        .fork("deeplab", "DeepLab v1")
        .block::<DeeplabPaddingParameter>("padding_param")
        .serves("DeepLab v1")
        .traits(&[HoldsSizes]),
    Variant::new("PointwiseSpatialAttention", psa::attention)
        .fork("psanet", "PSANet")
        .block::<PointwiseSpatialAttentionParameter>("pointwise_spatial_attention_param")
        .bottoms(2..=2)
        .serves("PSANet"),
    Variant::new("SpatialProduct", attention::spatial_product)
        .fork("deeplab", "DeepLab")
        .bottoms(2..=2)
        .serves("Attention to Scale"),
    deconvnet_unpooling("UNPOOLING").serves("DeconvNet"),
    Variant::new("Unpooling", unpool::fusenet)
        .fork("fusenet", "FuseNet")
        .block::<FusenetUnpoolingParameter>("unpooling_param")
        .bottoms(2..=2)
        .serves("FuseNet"),
    deconvnet_unpooling("Unpooling"),
    deconvnet_unpooling("UnPooling"),
    Variant::new("spatial_dropout.SpatialDropoutLayer", dropout::spatial_dropout)
        .fork("enet", "ENet (Python)")
        .serves("ENet"),
];

/// Ports to the newer syntax spell its type in two ways.
const fn deconvnet_unpooling(layer_type: &'static str) -> Variant {
    Variant::new(layer_type, unpool::deconvnet)
        .fork("deconvnet", "DeconvNet")
        .block::<DeconvnetUnpoolingParameter>("unpooling_param")
        .bottoms(1..=2)
}

//! Layers that resize an image.

mod interp;
mod upsample;

use super::segmentation::unpool;
use super::table::variant::Variant;
use crate::caffe::proto::{DarknetUpsampleParameter, InterpParameter, RfcnPrivInterpFields, SegnetUpsampleParameter};

pub const VARIANTS: &[Variant] = &[
    Variant::new("Interp", interp::deeplab)
        .fork("deeplab", "DeepLab, PSPNet")
        .block::<InterpParameter>("interp_param")
        .bottoms(1..=2)
        .serves("DeepLab v2, PSPNet, ICNet"),
    Variant::new("Interp", interp::deeplab)
        .fork("rfcn-priv", "py-RFCN-priv")
        .block::<InterpParameter>("interp_param")
        .block::<RfcnPrivInterpFields>("interp_param")
        .bottoms(1..=2),
    Variant::new("Interp", interp::openvino)
        .fork("openvino", "OpenVINO")
        .block::<InterpParameter>("interp_param")
        .bottoms(1..=2)
        .rival_when("it only zooms", interp::only_zooms),
    Variant::new("Upsample", upsample::darknet)
        .fork("darknet", "darknet2caffe")
        .block::<DarknetUpsampleParameter>("upsample_param")
        .serves("YOLOv3, YOLOv4"),
    Variant::new("Upsample", unpool::segnet)
        .fork("segnet", "SegNet")
        .block::<SegnetUpsampleParameter>("upsample_param")
        .bottoms(2..=2)
        .serves("SegNet, ENet")
        .note("unpools by the mask in its second bottom"),
    Variant::new("Upsample", upsample::pytorch)
        .fork("pytorch", "PytorchToCaffe")
        .block::<SegnetUpsampleParameter>("upsample_param"),
];

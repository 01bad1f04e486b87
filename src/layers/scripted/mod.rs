//! The Python layers of single published models. A row is found by module and class, so a copy under another module
//! needs `--alias`.

mod demosaicnet;
mod small;

use super::normalization::norm;
use super::table::variant::Trait::HoldsSizes;
use super::table::variant::Variant;

pub const VARIANTS: &[Variant] = &[
    Variant::new("demosaicnet.layers.CropLikeLayer", demosaicnet::crop_like)
        .fork("demosaicnet", "demosaicnet")
        .bottoms(2..=2)
        .serves("demosaicnet")
        .traits(&[HoldsSizes]),
    Variant::new("demosaicnet.layers.ReplicateLikeLayer", demosaicnet::replicate_like)
        .fork("demosaicnet", "demosaicnet")
        .bottoms(2..=2)
        .serves("demosaicnet"),
    Variant::new("interp.UpsamplingBilinear2d", small::upsampling)
        .fork("yolov3-caffe", "YOLOv3-caffe")
        .serves("YOLOv3")
        .note("takes the nearest pixel, whatever its name says"),
    Variant::new("ordinal_decode_layer.OrdinalDecodeLayer", small::ordinal_decode).fork("dorn", "DORN").serves("DORN"),
    Variant::new("triplet.l2norm_layer.L2NormLayer", norm::triplet).fork("triplet", "hizhangp/triplet"),
];

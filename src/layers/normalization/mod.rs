//! Normalisation by statistics or by a norm.

mod batch_norm;
mod bn;
mod normalize;
pub mod statistics;

use super::table::variant::{Variant, always};
use crate::caffe::proto::{
    BatchNormParameter, HappynearNormalizeParameter, IntelBatchNormFields, MovingAverageBnParameter,
    NvcaffeBatchNormFields, PspnetBnParameter, ScaleParameter, SegnetBnParameter, SsdNormalizeParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("BatchNorm", batch_norm::bvlc).block::<BatchNormParameter>("batch_norm_param"),
    Variant::new("BatchNorm", batch_norm::nvcaffe)
        .fork("nvcaffe", "NVCaffe 0.16 and later")
        .block::<BatchNormParameter>("batch_norm_param")
        .block::<NvcaffeBatchNormFields>("batch_norm_param")
        .when("it has five blobs, or blobs in NVCaffe's raw_data", batch_norm::is_nvcaffes)
        .rival_when("it has statistics but a factor of 0", batch_norm::has_statistics_but_no_factor),
    Variant::new("BatchNorm", batch_norm::nvcaffe_015)
        .fork("nvcaffe-0.15", "NVCaffe 0.15")
        .block::<BatchNormParameter>("batch_norm_param")
        .block::<NvcaffeBatchNormFields>("batch_norm_param")
        .when("its fifth blob has one element", batch_norm::is_of_015),
    Variant::new("BatchNorm", batch_norm::nvcaffe_014)
        .fork("nvcaffe-0.14", "NVCaffe 0.14")
        .block::<BatchNormParameter>("batch_norm_param")
        .block::<NvcaffeBatchNormFields>("batch_norm_param")
        .when("it has five blobs of four axes, the third of one element", batch_norm::is_of_014)
        .serves("DIGITS 3"),
    Variant::new("BatchNorm", batch_norm::intel)
        .fork("intel", "Intel Caffe")
        .block::<BatchNormParameter>("batch_norm_param")
        .block::<IntelBatchNormFields>("batch_norm_param")
        .when("it has a scale, with an MKL engine or a factor that has grown", batch_norm::is_intels),
    Variant::new("BatchNorm", batch_norm::early)
        .fork("early", "BVLC in late 2015")
        .block::<BatchNormParameter>("batch_norm_param")
        .rival_when("no variance is below its mean squared", batch_norm::may_be_early)
        .serves("DeepSaliency"),
    Variant::new("Scale", batch_norm::absorbed_scale)
        .fork("intel", "Intel Caffe")
        .block::<ScaleParameter>("scale_param")
        .when("its weights are stored in the BatchNorm before it", batch_norm::is_absorbed),
    Variant::new("BN", bn::pspnet)
        .fork("pspnet", "PSPNet, yjxiong")
        .block::<PspnetBnParameter>("bn_param")
        .serves("PSPNet, ICNet, TSN, P3D, ECO"),
    Variant::new("BN", bn::segnet)
        .fork("segnet", "SegNet, DeconvNet")
        .block::<SegnetBnParameter>("bn_param")
        .tops(1..=3)
        .when("it does not have four blobs", bn::lacks_statistics)
        .serves("SegNet, ENet, DeconvNet"),
    Variant::new("BN", bn::inverse_deviation)
        .fork("invstd", "yjxiong in early 2016")
        .block::<PspnetBnParameter>("bn_param")
        .rival_when("", always),
    Variant::new("BN", bn::moving_average)
        .fork("moving-average", "yjxiong in 2015")
        .block::<MovingAverageBnParameter>("bn_param"),
    Variant::new("Normalize", normalize::happynear)
        .fork("happynear", "happynear")
        .block::<HappynearNormalizeParameter>("normalize_param")
        .tops(1..=2)
        .serves("NormFace, AM-Softmax"),
    Variant::new("Normalize", normalize::ssd)
        .fork("ssd", "SSD")
        .block::<SsdNormalizeParameter>("norm_param")
        .when("it has a weight", normalize::has_a_weight)
        .serves("SSD, ParseNet"),
    Variant::new("Normalize", normalize::yjxiong)
        .fork("yjxiong", "yjxiong")
        .rival_when("its bottom has a height or a width", normalize::has_a_map),
];

//! Normalisation by statistics or by a norm.

mod batch_norm;
mod bn;
mod group;
pub mod norm;
pub mod statistics;

use super::table::variant::{Variant, always};
use crate::caffe::proto::{
    BatchNormParameter, CtpnBnParameter, GrnParameter, GroupNormParameter, HappynearBatchNormFields,
    HappynearNormalizeParameter, IntelBatchNormFields, L2NormParameter, MovingAverageBnParameter,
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
    Variant::new("BatchNorm", batch_norm::happynear)
        .fork("happynear", "happynear")
        .block::<BatchNormParameter>("batch_norm_param")
        .block::<HappynearBatchNormFields>("batch_norm_param"),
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
    Variant::new("BN", bn::ctpn)
        .fork("ctpn", "CTPN")
        .block::<CtpnBnParameter>("bn_param")
        .when("it has four blobs and a scale_filler or shift_filler", bn::has_statistics_and_segnets_fillers)
        .rival_when("it has a moving_average", bn::has_moving_average),
    Variant::new("GRN", norm::grn).fork("openvino", "OpenVINO").block::<GrnParameter>("grn_param"),
    Variant::new("GroupNorm", group::group_norm)
        .fork("group-norm", "dongyf43")
        .block::<GroupNormParameter>("group_norm_param"),
    Variant::new("InstanceNorm", group::instance_norm)
        .fork("plain", "an unnamed fork")
        .note("no weights, and an epsilon of 1e-4"),
    Variant::new("L2Norm", norm::part_reid).fork("part-reid", "part_reid").serves("Part-aligned re-identification"),
    Variant::new("L2Norm", norm::face_parsing)
        .fork("face-parsing", "Face_Parsing_2016")
        .block::<L2NormParameter>("l2norm_param")
        .rival_when("", always),
    Variant::new("L2Normalization", norm::l2_normalization).fork("caffe-tea", "caffe-tea"),
    Variant::new("L2Normalize", norm::l2_normalize)
        .fork("compact-bilinear", "compact_bilinear_pooling")
        .serves("Bilinear CNN"),
    Variant::new("NormL2", norm::l2_normalize).fork("arcface", "arcface-caffe").serves("AdaCos"),
    Variant::new("Normalize", norm::happynear)
        .fork("happynear", "happynear")
        .block::<HappynearNormalizeParameter>("normalize_param")
        .tops(1..=2)
        .serves("NormFace, AM-Softmax"),
    Variant::new("Normalize", norm::ssd)
        .fork("ssd", "SSD")
        .block::<SsdNormalizeParameter>("norm_param")
        .when("it has a weight", norm::has_a_weight)
        .serves("SSD, ParseNet"),
    Variant::new("Normalize", norm::yjxiong)
        .fork("yjxiong", "yjxiong")
        .rival_when("its bottom has a height or a width", norm::has_a_map),
    Variant::new("Normalize", norm::sint)
        .fork("sint", "SINT")
        .rival_when("its bottom has a height or a width", norm::has_a_map)
        .serves("SINT"),
];

//! The layers of nets that recognise faces, persons and fine-grained classes.

mod bilinear;
mod features;
mod inner_product;
mod regions;

use super::table::variant::Trait::{Bypassed, Weights};
use super::table::variant::{ANY, Variant};
use crate::caffe::proto::{
    AuMaskBasedLandParameter, ChannelScaleParameter, CombinationParameter, CompactBilinearParameter, DivisionParameter,
    GuidedDropoutParameter, HappynearInnerProductFields, InnerProductParameter, InsanityParameter,
    LabelSpecificAddParameter, OpenvinoParameterFields, ParameterParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("AUMaskBasedLand", regions::action_unit_masks)
        .fork("jaanet", "JAA-Net")
        .block::<AuMaskBasedLandParameter>("au_mask_based_land_param")
        .tops(13..=13)
        .serves("JAA-Net")
        .note("as built by GCC 6 or later, whose `abs` keeps fractions"),
    Variant::new("Bilinear", bilinear::bilinear)
        .fork("compact-bilinear", "compact_bilinear_pooling")
        .bottoms(2..=2)
        .serves("Bilinear CNN"),
    Variant::new("ChannelScale", features::channel_scale)
        .fork("happynear", "happynear")
        .block::<ChannelScaleParameter>("channel_scale_param")
        .bottoms(2..=2)
        .tops(1..=2)
        .serves("AM-Softmax"),
    Variant::new("Combination", regions::combination)
        .fork("jaanet", "JAA-Net")
        .block::<CombinationParameter>("combination_param")
        .bottoms(1..=ANY)
        .serves("JAA-Net")
        .note("the tiles must fill the map row by row"),
    Variant::new("CompactBilinear", bilinear::compact_bilinear)
        .fork("compact-bilinear", "compact_bilinear_pooling")
        .block::<CompactBilinearParameter>("compact_bilinear_param")
        .bottoms(2..=2)
        .serves("Compact bilinear pooling")
        .note("for weights trained on Linux; without `sum_pool` it holds every product at every position"),
    Variant::new("Division", regions::division)
        .fork("jaanet", "JAA-Net")
        .block::<DivisionParameter>("division_param")
        .tops(1..=ANY)
        .serves("JAA-Net"),
    Variant::new("GuidedDropout", features::guided_dropout)
        .fork("dgd", "Cysu")
        .block::<GuidedDropoutParameter>("guided_dropout_param")
        .bottoms(2..=2)
        .serves("Domain Guided Dropout"),
    Variant::new("InnerProduct", inner_product::inner_product)
        .fork("happynear", "happynear, OpenVINO")
        .block::<InnerProductParameter>("inner_product_param")
        .block::<HappynearInnerProductFields>("inner_product_param")
        .bottoms(1..=2)
        .traits(&[Weights])
        .serves("NormFace, AM-Softmax, ArcFace")
        .note("as on the GPU; a second bottom is the weight"),
    Variant::new("Insanity", features::insanity)
        .fork("happynear", "happynear")
        .block::<InsanityParameter>("insanity_param")
        .serves("CASIA-WebFace"),
    Variant::new("LabelSpecificAdd", features::label_specific_add)
        .fork("happynear", "happynear, OpenVINO")
        .block::<LabelSpecificAddParameter>("label_specific_add_param")
        .bottoms(2..=2)
        .tops(1..=2)
        .traits(&[Bypassed])
        .serves("AM-Softmax"),
    Variant::new("Parameter", inner_product::parameter)
        .fork("openvino", "OpenVINO")
        .block::<ParameterParameter>("parameter_param")
        .block::<OpenvinoParameterFields>("parameter_param")
        .bottoms(0..=0),
    Variant::new("SignedSqrt", bilinear::signed_sqrt)
        .fork("compact-bilinear", "compact_bilinear_pooling")
        .serves("Bilinear CNN"),
];

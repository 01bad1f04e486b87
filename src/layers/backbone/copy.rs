//! Layers that serve training or a cluster, and at inference pass their bottoms on.

use crate::layers::{Layer, Tops};

/// Joins the batches of all MPI processes, of which a model is one (yjxiong/caffe, gather_layer.cpp).
pub fn gather<'g>(layer: &Layer<'g>) -> Tops<'g> {
    ensure!(layer.proto.top.len() == layer.bottoms.len(), "there must be one `top` for each bottom");
    Ok(layer.bottoms.clone())
}

/// Scales each channel at random in training (openvinotoolkit/training_toolbox_caffe, scale_filter_layer.cpp).
pub fn scale_filter<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.refuse_randomness_of_training()?;
    Ok(vec![layer.x()])
}

/// Distorts images at random, but only if fields ask for it, which are refused (naibaf7/caffe in 2015,
/// data_rand_transform_layer.cpp).
pub fn data_rand_transform<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().reshape(&layer.padded_shape(0)?)])
}

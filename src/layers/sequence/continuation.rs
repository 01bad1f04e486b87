//! ContinuationIndicator: an LSTM's markers for sequences of one length, a row of zeros and then rows of ones.

use crate::caffe::element_count;
use crate::caffe::proto::{DeepdetectContinuationParameter, WarpctcContinuationParameter};
use crate::graph::{DType, Dim};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

/// xmfbit/warpctc-caffe's (continuation_indicator_layer.cpp), which has no bottom.
pub fn warpctc<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<WarpctcContinuationParameter>();
    markers(layer, p.time_step(), positive("batch_size", p.batch_size())?.into())
}

/// beniz/caffe's, which has as many sequences as an axis of its bottom.
pub fn deepdetect<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DeepdetectContinuationParameter>();
    markers(layer, p.time_step(), layer.x().dim(layer.axis("axis", p.axis())?))
}

fn markers<'g>(layer: &Layer<'g>, steps: u32, batch: Dim) -> Tops<'g> {
    let steps = positive("time_step", steps)?;
    ensure!(element_count(&[steps, batch.known().unwrap_or(1)]).is_some(), "`time_step` is too large for a blob");
    let starts = layer.g.filled(DType::FLOAT, 0.0, &dims![1, batch]);
    if steps == 1 {
        return Ok(vec![starts]);
    }
    Ok(vec![layer.g.concat(&[starts, layer.g.filled(DType::FLOAT, 1.0, &dims![steps - 1, batch])], 0)])
}

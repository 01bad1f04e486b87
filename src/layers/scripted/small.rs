//! Python layers that are each the only one of their model.

use crate::graph::{DType, Reduce};
use crate::layers::context::{agree, fixed, positive};
use crate::layers::python::Arguments;
use crate::layers::{Layer, Tops};

/// The number of pairs of channels in which the second is the greater (hufu6371/DORN, ordinal_decode_layer.py).
pub fn ordinal_decode<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Arguments::parse(layer, &[])?;
    let [batch, channels, height, width] = layer.shape(0)?;
    // NumPy would broadcast a larger batch against itself.
    ensure!(agree(&batch, &1.into())?, "it takes one image at a time, but the `bottom` is {}", layer.describe(0));
    let pairs = positive("the number of pairs of channels", fixed(&channels)? / 2)?;
    let paired = layer.x().slice(1, 0, 2 * pairs).reshape(&dims![pairs, 2, height, width]);
    let [first, second] = paired.parts(1, dims![1, 1]);
    Ok(vec![second.above(first).cast(DType::FLOAT).reduce(Reduce::Sum, [0], true)])
}

/// Makes a square of each pixel (jasonlovescoding/YOLOv3-caffe, interp.py).
pub fn upsampling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let zoom = Arguments::parse(layer, &["zoom_factor"])?.number("zoom_factor")?;
    ensure!(zoom.fract() == 0.0, "the zoom_factor in `param_str` must be a whole number");
    let zoom = positive("param_str", zoom as i64)?;
    let [_, _, height, width] = layer.shape(0)?;
    // It swaps the two in the top's shape.
    ensure!(!height.differs_from(&width), "the map {} must be square: the layer fails on any other", layer.describe(0));
    Ok(vec![layer.x().repeat_pixels(zoom, zoom)])
}

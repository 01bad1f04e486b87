//! Resizes that differ in where a top pixel lies in the bottom, and in how they are told the size.

use super::axis::{nearest, whole_factor, within};
use super::size;
use crate::caffe::proto::deephi_resize_parameter::ResizeType;
use crate::caffe::proto::{DeephiResizeParameter, ResizeBilinearParameter};
use crate::graph::{Alignment, Dim, Var};
use crate::layers::{Layer, Tops};

/// To the size of the second bottom, with the corners aligned (ctensmeyer/caffe, bilinear_interpolation_layer.cu).
pub fn bilinear_interpolation<'g>(layer: &Layer<'g>) -> Tops<'g> {
    layer.shape::<4>(0)?;
    let top = size::of_bottom(layer, 1)?;
    size::require_two_pixels(&top)?;
    Ok(vec![layer.x().resize_linear(top, Alignment::Corners)])
}

/// TensorFlow's and PyTorch's modes (foss-for-synopsys-dwc-arc-processors/synopsys-caffe, resize_bilinear_layer.cpp).
pub fn synopsys<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ResizeBilinearParameter>();
    layer.shape::<4>(0)?;
    let (to_planes, back) = match p.data_format() {
        "NCHW" => ([0, 1, 2, 3], [0, 1, 2, 3]),
        "NHWC" => ([0, 3, 1, 2], [0, 2, 3, 1]),
        other => bail!("`data_format` must be \"NHWC\" or \"NCHW\", not \"{other}\""),
    };
    let is_float = p.input_scale() == 1.0 && p.output_scale() == 1.0;
    let is_float = is_float && p.input_zero_point() == 0 && p.output_zero_point() == 0 && p.saturate.unwrap_or(0) == 0;
    if !is_float {
        return Err(error!(Unsupported: "`resize_bilinear_param` asks for the fork's integer arithmetic")
            .remedy("convert the float model that this one was quantised from"));
    }
    let alignment = match (p.align_corners(), p.half_pixel_centers(), p.pytorch_half_pixel()) {
        (false, false, false) => Alignment::FirstPixels,
        (true, false, false) => Alignment::Corners,
        (false, true, false) | (false, false, true) => Alignment::Edges,
        _ => bail!("only one of `align_corners`, `half_pixel_centers` and `pytorch_half_pixel` can be set"),
    };

    let mut x = layer.x().transpose(&to_planes);
    let height = match p.output_height {
        Some(height) => size::given("output_height", height)?,
        None => size::scaled(&x.dim(2), "scale_height", p.scale_height())?,
    };
    let width = match p.output_width {
        Some(width) => size::given("output_width", width)?,
        None => size::scaled(&x.dim(3), "scale_width", p.scale_width())?,
    };
    for (axis, side) in [(2, &height), (3, &width)] {
        if p.half_pixel_centers() || side.known().is_some_and(|side| side > 1) {
            continue;
        }
        // A lone top pixel is the first of the bottom. That also holds where a dynamic side comes to 1.
        let kept = (side - 1).at_most(1) * (x.dim(axis) - 1) + 1;
        if *side == 1 || p.pytorch_half_pixel() && whole_factor(side, &x.dim(axis)).is_none() {
            x = x.slice(axis, 0, kept);
        }
    }
    Ok(vec![x.resize_linear([height, width], alignment).transpose(&back)])
}

/// OpenCV's `resize` of each plane (the Caffe of Xilinx's Vitis AI, deephi_resize_layer.cpp).
pub fn deephi<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DeephiResizeParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    let top = match (p.new_height, p.new_width, p.scale_h, p.scale_w) {
        (Some(height), Some(width), ..) => [size::given("new_height", height)?, size::given("new_width", width)?],
        (None, None, Some(down), Some(across)) => {
            [size::scaled(&h, "scale_h", down)?, size::scaled(&w, "scale_w", across)?]
        }
        _ => bail!("`deephi_resize_param` needs new_height and new_width, or scale_h and scale_w"),
    };
    if p.resize_type.is_none() {
        return Err(error!("`deephi_resize_param` has no resize_type, and the fork's default is not known")
            .remedy("add the one that it was trained with: resize_type: BILINEAR, or resize_type: NEAREST"));
    }
    Ok(vec![match p.resize_type() {
        ResizeType::Bilinear => layer.x().resize_linear(top, Alignment::Edges),
        ResizeType::Nearest => opencv_nearest(layer.x(), top),
    }])
}

/// OpenCV multiplies by a rounded reciprocal, which at some ratios takes the pixel before the exact one.
fn opencv_nearest(x: Var<'_>, top: [Dim; 2]) -> Var<'_> {
    let is_repetition = whole_factor(&top[0], &x.dim(2)).is_some() && whole_factor(&top[1], &x.dim(3)).is_some();
    let sizes = Dim::all_known(&dims![x.dim(2), x.dim(3), &top[0], &top[1]]).filter(|_| !is_repetition);
    let Some(&[h, w, height, width]) = sizes.as_deref() else { return nearest(x, top) };
    let mut y = x;
    for (axis, size, side) in [(2, h, height), (3, w, width)] {
        let step = (side as f64 / size as f64).recip();
        let pixels: Vec<f32> = (0..side).map(|at| (at as f64 * step).floor() as f32).collect();
        y = y.gather(axis, within(x.g.floats(&[side], &pixels), &size.into()));
    }
    y
}

//! Resize, from DenseBox: top pixel i lies at i · size / top size. Three forks do different things there.

use super::axis::{known_floats, nearest, within};
use super::size;
use crate::Result;
use crate::caffe::proto::face_parsing_resize_fields::Type;
use crate::caffe::proto::{DenseboxResizeParameter, FaceParsingResizeFields};
use crate::graph::{Alignment, Dim, Var};
use crate::layers::{Layer, Tops};

/// Bilinear, and a neighbour past the edge counts as 0 (util_img.cpp, as in Liusifei/Face_Parsing_2016).
pub fn bilinear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![fading_bilinear(layer.x(), top_size(layer, None)?)])
}

/// All four weights go to the first neighbour (leon-liangwu/MaskYolo_Caffe, resize_layer.cu).
pub fn maskyolo<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![nearest(layer.x(), top_size(layer, None)?)])
}

/// With a choice of type. NEAREST reads pixel ⌊i / `resize_ratio`⌋ whatever the top's size is
/// (Liusifei/Face_Parsing_2016, resize_layer.cu).
pub fn face_parsing<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<FaceParsingResizeFields>();
    let ratio = p.resize_ratio();
    ensure!(ratio > 0.0, "`resize_ratio` must be above 0");
    let top = top_size(layer, Some(ratio))?;
    let mut x = layer.x();
    if p.r#type() == Type::Bilinear {
        return Ok(vec![fading_bilinear(x, top)]);
    }
    for (axis, side) in [2, 3].into_iter().zip(top) {
        let size = x.dim(axis);
        let follows_ratio = size::scaled(&size, "resize_ratio", ratio).is_ok_and(|scaled| scaled == side);
        let last = (layer.g.float_size(&side - 1) / ratio).apply("Floor");
        let overshoot = known_floats(last - layer.g.float_size(&size));
        let is_inside = follows_ratio || overshoot.is_some_and(|overshoot| overshoot[0] < 0.0);
        ensure!(
            is_inside,
            "with the `type` NEAREST, and a size that resize_ratio does not give, the fork reads past {}",
            layer.describe(0)
        );
        let positions = layer.g.count_up(&side);
        let pixels = if side.known().is_some() { positions / ratio } else { positions.divided_exactly(ratio) };
        x = x.gather(axis, within(pixels.apply("Floor"), &size));
    }
    Ok(vec![x])
}

/// `ratio` applies if no other field gives a size.
fn top_size(layer: &Layer, ratio: Option<f32>) -> Result<[Dim; 2]> {
    let p = layer.param::<DenseboxResizeParameter>();
    let [_, _, h, w] = layer.shape(0)?;
    Ok(match ratio {
        _ if p.is_pyramid_test() => [
            size::scaled(&h, "out_height_scale", p.out_height_scale())?,
            size::scaled(&w, "out_width_scale", p.out_width_scale())?,
        ],
        Some(ratio) if p.height.is_none() => {
            [size::scaled(&h, "resize_ratio", ratio)?, size::scaled(&w, "resize_ratio", ratio)?]
        }
        _ => [size::given("height", p.height() as i64)?, size::given("width", p.width() as i64)?],
    })
}

fn fading_bilinear(x: Var<'_>, top: [Dim; 2]) -> Var<'_> {
    // The share of the weight that falls inside the image.
    let share = |axis: usize| {
        let side = &top[axis - 2];
        let size = x.g.float_size(x.dim(axis));
        let positions = x.g.count_up(side) * (size / x.g.float_size(side));
        (size - positions).at_most(1.0).aligned(axis, 4)
    };
    x.resize_linear(top.clone(), Alignment::FirstPixels) * (share(2) * share(3))
}

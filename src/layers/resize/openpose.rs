//! ImResize (CMU-Perceptual-Computing-Lab/caffe_rtpose, imresize_layer.cu): the items of the batch are one image at
//! several scales. Each is cropped to its content and resized by a Catmull-Rom cubic, and the top is their mean.

use super::axis::{Tap, mix};
use super::size;
use crate::caffe::proto::ImResizeParameter;
use crate::graph::{Dim, Var};
use crate::layers::context::fixed;
use crate::layers::{Layer, Tops};

/// Each scale has nodes of its own.
const MAX_SCALES: i64 = 64;

pub fn im_resize<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ImResizeParameter>();
    let [n, _, h, w] = layer.shape(0)?;
    let scales = fixed(&n)?;
    ensure!(scales <= MAX_SCALES, "the `bottom` {} has more than {MAX_SCALES} scales", layer.describe(0));
    let [height, width] = if p.factor() == 0.0 {
        [
            size::given("target_spatial_height", p.target_spatial_height())?,
            size::given("target_spatial_width", p.target_spatial_width())?,
        ]
    } else {
        [size::scaled(&h, "factor", p.factor())?, size::scaled(&w, "factor", p.factor())?]
    };

    let mut sum = None;
    for scale in 0..scales {
        let margin = 1.0 - p.start_scale() + scale as f32 * p.scale_gap();
        ensure!(
            (0.0..1.0).contains(&margin),
            "`start_scale` and `scale_gap` give item {scale} the scale {}, which must be above 0 and at most 1",
            1.0 - margin
        );
        let item = layer.x().slice(0, scale, scale + 1);
        let resized = cubic(cubic(item, 3, margin, &width), 2, margin, &height);
        sum = Some(sum.map_or(resized, |sum| resized + sum));
    }
    Ok(sum.map(|sum| sum / scales as f32).into_iter().collect())
}

/// Resizes an axis to `side`, without the share `margin` of each of its halves.
fn cubic<'g>(x: Var<'g>, axis: usize, margin: f32, side: &Dim) -> Var<'g> {
    let g = x.g;
    let cut = (g.float_size(x.dim(axis).div_floor(2)) * margin).apply("Floor");
    let kept = g.float_size(x.dim(axis)) - cut * 2.0;
    let positions = (g.count_up(side) + 0.5) * (kept / g.float_size(side)) - 0.5;
    let nearest = (positions + 1e-5).apply("Floor").at_least(0.0);
    // Before the first pixel this is negative, and the cubic is extrapolated.
    let d = positions - nearest;
    let weights = [
        ((d * -0.5 + 1.0) * d - 0.5) * d,
        (d * 1.5 - 2.5) * d * d + 1.0,
        ((d * -1.5 + 2.0) * d + 0.5) * d,
        (d * 0.5 - 0.5) * d * d,
    ];
    let mut taps = Vec::new();
    for (step, weights) in [-1.0, 0.0, 1.0, 2.0].into_iter().zip(weights) {
        let pixels = (nearest + step).at_least(0.0).at_most(kept - 1.0) + cut;
        taps.push(Tap { pixels, weights });
    }
    mix(x, axis, &taps)
}

//! Resizing one axis at a time, for the forks whose positions or weights ONNX's Resize does not have.
//!
//! Positions are a list of floats, one for each top pixel. At a fixed size all but the last step is constant.

use crate::graph::{DType, Dim, Reduce, Var};

/// A filter of more taps than this is faster as a matrix.
const MAX_TAPS: i64 = 12;
/// Added to a sum of weights, it changes only a sum of 0, whose weights then stay 0.
const TINY: f32 = 1e-30;

/// For each top pixel, one pixel of the axis and its weight.
pub struct Tap<'g> {
    pub pixels: Var<'g>,
    pub weights: Var<'g>,
}

/// The weighted sum of the taps along an axis of (N, C, H, W).
pub fn mix<'g>(x: Var<'g>, axis: usize, taps: &[Tap<'g>]) -> Var<'g> {
    let terms = taps.iter().map(|tap| x.gather(axis, tap.pixels) * tap.weights.aligned(axis, 4));
    terms.reduce(|sum, term| sum + term).unwrap_or(x)
}

/// Linear interpolation at positions from 0 to the last pixel.
pub fn interpolate<'g>(x: Var<'g>, axis: usize, positions: Var<'g>) -> Var<'g> {
    let before = positions.apply("Floor");
    let after = before + 1.0;
    let taps = [
        Tap { pixels: before, weights: after - positions },
        Tap { pixels: within(after, &x.dim(axis)), weights: positions - before },
    ];
    mix(x, axis, &taps)
}

/// Top pixel `i` is pixel `⌊i · size / top size⌋`, on both spatial axes.
pub fn nearest(x: Var<'_>, [height, width]: [Dim; 2]) -> Var<'_> {
    if let (Some(down), Some(across)) = (whole_factor(&height, &x.dim(2)), whole_factor(&width, &x.dim(3))) {
        return x.repeat_pixels(down, across);
    }
    let mut y = x;
    for (axis, size) in [(2, height), (3, width)] {
        let scaled = x.g.count_up(&size).cast(DType::INT64) * x.g.sizes(&[x.dim(axis)]);
        y = y.gather(axis, scaled / x.g.sizes(&[size]));
    }
    y
}

/// How many times `size` goes into `multiple`, if that is one whole number at any input size.
pub fn whole_factor(multiple: &Dim, size: &Dim) -> Option<i64> {
    let factor = Dim::ratio(&dims![multiple], &dims![size])?.known()?;
    (size * factor == *multiple).then_some(factor)
}

/// The nearest pixels that an axis of `size` has.
pub fn within<'g>(pixels: Var<'g>, size: &Dim) -> Var<'g> {
    pixels.at_least(0.0).at_most(pixels.g.float_size(size - 1))
}

#[derive(Clone, Copy)]
pub enum Kernel {
    Triangle,
    /// Keys' cubic with the coefficient −0.5, also known as Catmull-Rom.
    Cubic,
}

impl Kernel {
    /// The distance from which it is 0.
    fn reach(self) -> f32 {
        match self {
            Self::Triangle => 1.0,
            Self::Cubic => 2.0,
        }
    }

    fn at(self, offsets: Var<'_>) -> Var<'_> {
        let distance = offsets.apply("Abs");
        let near = distance.at_most(1.0);
        match self {
            Self::Triangle => near.apply("Neg") + 1.0,
            // Each piece is 0 at a distance of 1, so they can be added.
            Self::Cubic => {
                let far = distance.at_least(1.0).at_most(2.0);
                let inner = near * near * (near * 1.5 - 2.5) + 1.0;
                let outer = far * (far * (far * -0.5 + 2.5) - 4.0) + 2.0;
                inner + outer
            }
        }
    }
}

/// A kernel laid around each position. The weights of the pixels inside the image are scaled to sum to 1.
pub enum Filter<'g> {
    Taps(Vec<Tap<'g>>),
    /// (top size, size)
    Matrix(Var<'g>),
}

impl<'g> Filter<'g> {
    /// `width`, a list of one float, stretches the kernel. `size` is that of the axis.
    pub fn new(kernel: Kernel, width: Var<'g>, positions: Var<'g>, size: &Dim) -> Self {
        let per_pixel = width.apply("Reciprocal");
        let reach = known_floats(width).map(|width| (width[0] * kernel.reach()).ceil() as i64);
        let Some(reach) = reach.filter(|reach| (1..=MAX_TAPS / 2).contains(reach)) else {
            let weights = kernel.at((positions.unsqueeze(&[1]) - positions.g.count_up(size)) * per_pixel);
            return Self::Matrix(weights / (weights.reduce(Reduce::Sum, [1], true) + TINY));
        };

        let mut taps = Vec::new();
        let mut total = positions.g.scalar(DType::FLOAT, TINY);
        let before = positions.apply("Floor");
        for step in 1 - reach..=reach {
            let wanted = before + step as f32;
            let pixels = within(wanted, size);
            // 1 or 0. A comparison would not be computed at conversion.
            let is_inside = Kernel::Triangle.at(pixels - wanted);
            let weights = kernel.at((positions - wanted) * per_pixel) * is_inside;
            total = total + weights;
            taps.push(Tap { pixels, weights });
        }
        Self::Taps(taps.into_iter().map(|tap| Tap { weights: tap.weights / total, ..tap }).collect())
    }

    /// Filters axis 2 or 3 of (N, C, H, W).
    pub fn apply(&self, x: Var<'g>, axis: usize) -> Var<'g> {
        match self {
            Self::Taps(taps) => mix(x, axis, taps),
            Self::Matrix(weights) if axis == 2 => weights.with("MatMul", x),
            Self::Matrix(weights) => x.with("MatMul", weights.swap_axes(0, 1)),
        }
    }
}

/// The values of a tensor that does not depend on a dynamic size.
pub fn known_floats(values: Var<'_>) -> Option<Vec<f32>> {
    values.constant()?.floats().ok()
}

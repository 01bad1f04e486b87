//! Where a blob's pixels lie in an earlier blob. HED's Crop and AutoCrop find their offsets from this.

use crate::graph::Window;

/// The types whose pixels HED's Caffe could trace, besides those that report a window. It skipped in-place layers.
const TRACED_BY_HED: &[&str] = &[
    "AbsVal",
    "BNLL",
    "Concat",
    "Dropout",
    "Eltwise",
    "Exp",
    "LRN",
    "MVN",
    "Power",
    "PReLU",
    "ReLU",
    "Sigmoid",
    "Slice",
    "Softmax",
    "Split",
    "TanH",
    "Threshold",
];

/// Pixel `i` of an axis lies at `scale × i + offset` in the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// The index of the last layer, following first bottoms, that moved pixels in a way we cannot follow.
    origin: usize,
    scale: [f64; 2],
    offset: [f64; 2],
    /// Whether a convolution on the way was padded by more than its kernel, as in HED.
    pub is_overpadded: bool,
    /// The index of the last layer on the way that HED's Caffe could not trace.
    last_untraced: Option<usize>,
}

impl Grid {
    pub fn new(origin: usize) -> Self {
        Self { origin, scale: [1.0; 2], offset: [0.0; 2], is_overpadded: false, last_untraced: None }
    }

    /// After the layer at `index`, which leaves each pixel where it is.
    pub fn past(mut self, index: usize, layer_type: &str, is_in_place: bool) -> Self {
        if !is_in_place && !TRACED_BY_HED.contains(&layer_type) {
            self.last_untraced = Some(index);
        }
        self
    }

    /// Whether HED's Caffe could trace both back to the blob where their ways part.
    pub fn is_traceable_with(&self, other: &Grid) -> bool {
        self.last_untraced == other.last_untraced
    }

    /// The middle of the first window, in input pixels.
    fn centre(window: &Window, axis: usize) -> f64 {
        (window.extent(axis) - 1) as f64 / 2.0 - window.pad_before[axis] as f64
    }

    /// After a convolution or pooling over two axes.
    pub fn through(mut self, window: &Window) -> Option<Self> {
        if window.kernel.len() != 2 {
            return None;
        }
        for axis in 0..2 {
            self.offset[axis] += self.scale[axis] * Self::centre(window, axis);
            self.scale[axis] *= window.stride[axis] as f64;
            self.is_overpadded |= window.pad_before[axis] > window.extent(axis);
        }
        Some(self)
    }

    /// After a deconvolution over two axes.
    pub fn back_through(mut self, window: &Window) -> Option<Self> {
        if window.kernel.len() != 2 {
            return None;
        }
        for axis in 0..2 {
            self.scale[axis] /= window.stride[axis] as f64;
            self.offset[axis] -= self.scale[axis] * Self::centre(window, axis);
        }
        Some(self)
    }

    pub fn cropped(mut self, offsets: [i64; 2]) -> Self {
        (0..2).for_each(|axis| self.offset[axis] += self.scale[axis] * offsets[axis] as f64);
        self
    }

    /// Where the first pixel of `other` lies among these, if the two have one origin and scale.
    pub fn position_of(&self, other: &Grid) -> Option<[f64; 2]> {
        let same_scale = (0..2).all(|axis| (self.scale[axis] / other.scale[axis] - 1.0).abs() < 1e-9);
        (self.origin == other.origin && same_scale)
            .then(|| [0, 1].map(|axis| (other.offset[axis] - self.offset[axis]) / self.scale[axis]))
    }
}

//! Resizing, as ONNX's Resize does it.

use super::Var;
use crate::graph::{Attr, Dim};

/// What of a resized image lies on the same part of the original.
#[derive(Clone, Copy)]
pub enum Alignment {
    /// The centres of the corner pixels.
    Corners,
    /// The outer edges of the corner pixels.
    Edges,
    /// The centre of the first pixel. The others follow at the ratio of the sizes.
    FirstPixels,
}

impl Var<'_> {
    /// Bilinear. Past the centres of the outer pixels, those are repeated.
    pub fn resize_linear(self, [height, width]: [Dim; 2], alignment: Alignment) -> Self {
        if height == self.dim(2) && width == self.dim(3) {
            return self;
        }
        let mode = match alignment {
            Alignment::Corners => "align_corners",
            Alignment::Edges => "half_pixel",
            Alignment::FirstPixels => "asymmetric",
        };
        let sizes = self.g.sizes(&[self.dim(0), self.dim(1), height, width]);
        self.resize(self.g.absent(), sizes, &[("mode", "linear"), ("coordinate_transformation_mode", mode)])
    }

    /// Makes a rectangle of each pixel.
    pub fn repeat_pixels(self, down: i64, across: i64) -> Self {
        let modes = [("mode", "nearest"), ("coordinate_transformation_mode", "asymmetric"), ("nearest_mode", "floor")];
        self.resize(self.g.floats(&[4], &[1.0, 1.0, down as f32, across as f32]), self.g.absent(), &modes)
    }

    fn resize(self, scales: Self, sizes: Self, modes: &[(&'static str, &str)]) -> Self {
        // Before opset 13 the unused inputs must be there, as empty tensors.
        let unused = if self.g.opset < 13 { self.g.floats(&[0], &[]) } else { self.g.absent() };
        let scales = if scales.id == self.g.absent().id { unused } else { scales };
        let attrs = modes.iter().map(|(name, mode)| (*name, Attr::Text((*mode).into()))).collect();
        self.g.emit("Resize", &[self, unused, scales, sizes], attrs)
    }
}

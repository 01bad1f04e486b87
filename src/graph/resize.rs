//! Bilinear resizing, as ONNX's Resize does it.

use super::{Attr, Dim, Var};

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
    /// Past the centres of the outer pixels, those are repeated.
    pub fn resize_linear(self, [height, width]: [Dim; 2], alignment: Alignment) -> Self {
        if height == self.dim(2) && width == self.dim(3) {
            return self;
        }
        let mode = match alignment {
            Alignment::Corners => return self.resize_aligned(height, width),
            Alignment::Edges => "half_pixel",
            Alignment::FirstPixels => "asymmetric",
        };
        let g = self.g;
        let unused = if g.opset() < 13 { g.floats(&[0], &[]) } else { g.absent() };
        let sizes = g.sizes(&[self.dim(0), self.dim(1), height, width]);
        let attrs =
            vec![("mode", Attr::Text("linear".into())), ("coordinate_transformation_mode", Attr::Text(mode.into()))];
        g.emit("Resize", &[self, unused, unused, sizes], attrs)
    }
}

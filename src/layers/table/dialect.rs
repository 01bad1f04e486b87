//! Names for sets of variants.

/// A fork that changes layers without leaving a marker in the files. It stands for a set of variants.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Dialect {
    /// FaceBoxes: PriorBox repeats its boxes of size 32 and 64.
    Faceboxes,
    /// OpenVINO's Caffe: Interp multiplies the size by the zoom, and PriorBox keeps fractional sizes.
    Openvino,
    /// darknet2caffe: Pooling gives one more row and column when kernel minus stride is odd.
    Darknet,
}

impl Dialect {
    /// Its variants, as (type, fork).
    pub fn variants(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Faceboxes => &[("PriorBox", "faceboxes")],
            Self::Openvino => &[("Interp", "openvino"), ("PriorBox", "openvino")],
            Self::Darknet => &[("Pooling", "darknet")],
        }
    }
}

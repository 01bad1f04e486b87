//! Two-stage detectors. A region is a row of (image, x1, y1, x2, y2), in input pixels.

mod proposal;
mod roi_pooling;

pub use self::proposal::{proposal, python_proposal, text_proposal};
pub use self::roi_pooling::{psroi_pooling, roi_pooling};

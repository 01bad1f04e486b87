//! The options that layers heed.

use crate::caffe::Phase;

/// What Faster R-CNN's Python proposal layer takes from its configuration instead of the prototxt.
#[derive(Clone, Debug, PartialEq)]
pub struct ProposalOptions {
    /// How many of the best boxes enter suppression.
    pub pre_nms: u32,
    /// How many boxes leave it.
    pub post_nms: u32,
    /// The overlap above which a box is suppressed.
    pub nms_threshold: f32,
    /// The shortest side of a box, in pixels of the original image.
    pub min_size: f32,
}

/// py-faster-rcnn's values for testing.
impl Default for ProposalOptions {
    fn default() -> Self {
        Self { pre_nms: 6000, post_nms: 300, nms_threshold: 0.7, min_size: 16.0 }
    }
}

pub struct Settings {
    pub phase: Phase,
    pub proposal: ProposalOptions,
    /// Whether detectors go on to their rows.
    pub nms: bool,
}

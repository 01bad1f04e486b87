//! The tail of OpenPose's first nets (CMU-Perceptual-Computing-Lab/caffe_rtpose), which finds joints in heat maps.

mod peaks;
mod switch;

use super::table::variant::{ANY, Variant};
use crate::caffe::proto::PoseNmsParameter;

pub const VARIANTS: &[Variant] = &[
    Variant::new("Maximum", peaks::maximum).fork("rtpose", "caffe_rtpose").serves("Convolutional Pose Machines"),
    Variant::new("Nms", peaks::nms)
        .fork("rtpose", "caffe_rtpose")
        .block::<PoseNmsParameter>("nms_param")
        .serves("OpenPose")
        .note("as on the GPU"),
    Variant::new("Switch", switch::switch)
        .fork("rtpose", "caffe_rtpose")
        .bottoms(1..=ANY)
        .serves("OpenPose")
        .note("gives its last bottom"),
];

//! Optical flow and stereo, and the other layers that sample an image at computed positions.

mod warp;

use super::table::variant::Variant;
use crate::caffe::proto::FlowWarpParameter;

pub const VARIANTS: &[Variant] = &[
    Variant::new("FlowWarp", warp::flow_warp)
        .fork("flownet", "FlowNet")
        .block::<FlowWarpParameter>("flow_warp_param")
        .bottoms(2..=2)
        .serves("FlowNet2"),
    Variant::new("Grid", warp::grid).fork("liteflownet", "LiteFlowNet").serves("LiteFlowNet"),
    Variant::new("Warp", warp::pwcnet).fork("pwcnet", "PWC-Net").bottoms(2..=2).serves("PWC-Net"),
    Variant::new("Warp", warp::liteflownet)
        .fork("liteflownet", "LiteFlowNet")
        .bottoms(2..=2)
        .when("the net has a Grid layer", warp::net_has_a_grid)
        .serves("LiteFlowNet"),
];

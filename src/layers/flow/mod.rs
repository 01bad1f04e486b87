//! Optical flow and stereo, and the other layers that sample an image at computed positions.

mod augmentation;
mod correlation;
mod deformable;
mod pointwise;
mod resample;
mod transformer;
mod warp;

use super::table::variant::Trait::{SizedBySecond, Weights};
use super::table::variant::{ANY, Variant, always};
use crate::caffe::proto::{
    AccumParameter, AugmentationParameter, CoeffScheduleParameter, ConvolutionParameter, CorrelationParameter,
    DeformableFields, DownsampleParameter, EltwiseParameter, ExpParameter, FlowWarpParameter, MeanParameter,
    PowerFileParameter, RandomAugmentationFields, ReLuParameter, ResampleParameter, SpatialTransformerParameter,
};

pub const VARIANTS: &[Variant] = &[
    flownet(Variant::new("Accum", resample::accum))
        .block::<AccumParameter>("accum_param")
        .bottoms(1..=ANY)
        .serves("FlowNet2"),
    flownet(Variant::new("ChannelNorm", pointwise::channel_norm)).serves("FlowNet2, LiteFlowNet"),
    flownet(Variant::new("Correlation", correlation::correlation))
        .block::<CorrelationParameter>("correlation_param")
        .bottoms(2..=2)
        .serves("FlowNetC, FlowNet2, PWC-Net, LiteFlowNet"),
    flownet(Variant::new("Correlation1D", correlation::correlation_1d))
        .block::<CorrelationParameter>("correlation_param")
        .bottoms(2..=2)
        .serves("DispNet, CRL"),
    augmenting(Variant::new("DataAugmentation", augmentation::data_augmentation))
        .bottoms(1..=2)
        .tops(1..=2)
        .serves("FlowNet2, PWC-Net, LiteFlowNet, DispNet"),
    Variant::new("DeformableConvolution", deformable::deformable_convolution)
        .fork("deformable", "Deformable-ConvNets-caffe, py-RFCN-priv")
        .block::<ConvolutionParameter>("deformable_convolution_param")
        .block::<DeformableFields>("deformable_convolution_param")
        .bottoms(2..=2)
        .traits(&[Weights])
        .serves("Deformable Faster R-CNN"),
    flownet(Variant::new("Downsample", resample::downsample))
        .block::<DownsampleParameter>("downsample_param")
        .bottoms(1..=2)
        .traits(&[SizedBySecond])
        .serves("LiteFlowNet"),
    flownet(Variant::new("Eltwise", pointwise::lone_eltwise))
        .block::<EltwiseParameter>("eltwise_param")
        .note("scales its one bottom"),
    Variant::new("ExpMax", pointwise::exp_max)
        .fork("liteflownet", "LiteFlowNet")
        .block::<ExpParameter>("expmax_param")
        .serves("LiteFlowNet"),
    augmenting(Variant::new("FlowAugmentation", augmentation::flow_augmentation)).bottoms(3..=3),
    flownet(Variant::new("FlowWarp", warp::flow_warp))
        .block::<FlowWarpParameter>("flow_warp_param")
        .bottoms(2..=2)
        .serves("FlowNet2"),
    augmenting(Variant::new("GenerateAugmentationParameters", augmentation::generate_parameters)).bottoms(1..=3),
    Variant::new("Grid", warp::grid).fork("liteflownet", "LiteFlowNet").serves("LiteFlowNet"),
    flownet(Variant::new("Mean", pointwise::mean))
        .block::<MeanParameter>("mean_param")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .serves("FlowNetS, FlowNetC")
        .note("a mean `file` is given with `--set-weight`"),
    flownet(Variant::new("NegReLU", pointwise::neg_relu)).block::<ReLuParameter>("relu_param").serves("DispNet"),
    Variant::new("NegSquare", pointwise::neg_square).fork("liteflownet", "LiteFlowNet").serves("LiteFlowNet"),
    Variant::new("PowerFile", pointwise::power_file)
        .fork("stn", "SpatialTransformerLayer")
        .block::<PowerFileParameter>("power_file_param")
        .note("its `shift_file` is given with `--set-weight`"),
    flownet(Variant::new("Resample", resample::resample))
        .block::<ResampleParameter>("resample_param")
        .bottoms(1..=2)
        .traits(&[SizedBySecond])
        .serves("FlowNet2, PWC-Net, LiteFlowNet, DispNet"),
    Variant::new("SpatialTransformer", transformer::spatial_transformer)
        .fork("stn", "SpatialTransformerLayer, RMPE")
        .block::<SpatialTransformerParameter>("st_param")
        .bottoms(2..=2)
        .note("not with `de_transform`"),
    Variant::new("Transformer", transformer::transformer)
        .fork("happynear", "happynear's caffe-windows")
        .bottoms(2..=2)
        .note("square images only"),
    Variant::new("Warp", warp::pwcnet).fork("pwcnet", "PWC-Net").bottoms(2..=2).serves("PWC-Net"),
    Variant::new("Warp", warp::liteflownet)
        .fork("liteflownet", "LiteFlowNet")
        .bottoms(2..=2)
        .when("the net has a Grid layer", warp::net_has_a_grid)
        .rival_when("", always)
        .serves("LiteFlowNet"),
];

const fn flownet(variant: Variant) -> Variant {
    variant.fork("flownet", "FlowNet")
}

const fn augmenting(variant: Variant) -> Variant {
    flownet(variant)
        .block::<AugmentationParameter>("augmentation_param")
        .block::<RandomAugmentationFields>("augmentation_param")
        .block::<CoeffScheduleParameter>("coeff_schedule_param")
        .note("refused where it stays random")
}

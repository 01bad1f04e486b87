//! The small layers that classifiers and the backbones of detectors are built from.

mod activation;
mod axpy;
mod copy;
mod dense_block;
pub mod permute;
mod pooling;

use super::stock::conv;
use super::table::variant::Trait::Weights;
use super::table::variant::{ANY, Variant};
use crate::caffe::proto::{
    BreluParameter, CeilModeFields, ConvolutionParameter, DenseBlockParameter, FlipParameter, LeakyRelu6Fields,
    MishParameter, OpenvinoRelu6Fields, PoolingParameter, ReLu6Parameter, ScaleFilterParameter,
    ShuffleChannelParameter, SparsifyParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("Axpy", axpy::axpy).fork("senet", "SENet").bottoms(3..=3).serves("SENet"),
    Variant::new("BReLU", activation::brelu)
        .fork("fpcnet", "yanhuama")
        .block::<BreluParameter>("brelu_param")
        .serves("FPCNet"),
    Variant::new("ConvolutionDepthwise", conv::depthwise)
        .fork("mobilenet", "caffe-mobilenet")
        .block::<ConvolutionParameter>("convolution_param")
        .traits(&[Weights])
        .serves("MobileNet, ShuffleNet"),
    Variant::new("DataRandTransform", copy::data_rand_transform)
        .fork("opencl", "OpenCL Caffe")
        .note("only without any transformation"),
    Variant::new("DenseBlock", dense_block::dense_block)
        .fork("ocr", "caffe_ocr, Tongcheng")
        .block::<DenseBlockParameter>("denseblock_param")
        .traits(&[Weights])
        .serves("DenseNet, caffe_ocr"),
    Variant::new("DepthwiseConvolution", conv::convolution)
        .fork("dwconv", "DepthwiseConvolution")
        .block::<ConvolutionParameter>("convolution_param")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .traits(&[Weights])
        .serves("MobileNet"),
    Variant::new("Flip", permute::flip).fork("happynear", "happynear").block::<FlipParameter>("flip_param"),
    Variant::new("Gather", copy::gather)
        .fork("yjxiong", "yjxiong")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .note("as in a single process"),
    Variant::new("Mish", activation::mish)
        .fork("darknet", "darknet2caffe")
        .block::<MishParameter>("mish_param")
        .serves("YOLOv4"),
    Variant::new("Pooling", pooling::ceil_mode)
        .fork("ceil-mode", "py-RFCN-priv, OpenVINO, OpenCV")
        .block::<PoolingParameter>("pooling_param")
        .block::<CeilModeFields>("pooling_param")
        .tops(1..=2)
        .serves("DenseNet, nets from PyTorch"),
    Variant::new("Pooling", pooling::darknet)
        .fork("darknet", "darknet2caffe")
        .block::<PoolingParameter>("pooling_param")
        .block::<CeilModeFields>("pooling_param")
        .tops(1..=2)
        .rival_when("a MAX pooling has an even kernel and stride 1", pooling::has_even_kernel_and_no_stride)
        .serves("YOLOv3-tiny"),
    Variant::new("ReLU6", activation::relu6)
        .fork("chuanqi305", "chuanqi305")
        .block::<ReLu6Parameter>("relu6_param")
        .serves("MobileNet-v2, SSDLite"),
    Variant::new("ReLU6", activation::relu6)
        .fork("mobilenet-yolo", "MobileNet-YOLO")
        .block::<ReLu6Parameter>("relu6_param")
        .block::<LeakyRelu6Fields>("relu6_param"),
    Variant::new("ReLU6", activation::relu6)
        .fork("openvino", "OpenVINO")
        .block::<ReLu6Parameter>("relu6_param")
        .block::<OpenvinoRelu6Fields>("relu6_param"),
    Variant::new("ScaleFilter", copy::scale_filter)
        .fork("openvino", "OpenVINO")
        .block::<ScaleFilterParameter>("scale_filter_param"),
    Variant::new("ShuffleChannel", permute::shuffle_channel)
        .fork("shufflenet", "ShuffleNet")
        .block::<ShuffleChannelParameter>("shuffle_channel_param")
        .serves("ShuffleNet"),
    Variant::new("Sparsify", activation::sparsify)
        .fork("ssl", "wenwei202")
        .block::<SparsifyParameter>("sparsify_param"),
];

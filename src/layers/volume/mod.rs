//! Volumes and video.

mod c3d;
mod conv_lstm;
pub mod pooling;
mod video_caffe;

use super::table::variant::Trait::Weights;
use super::table::variant::{ANY, Variant};
use crate::caffe::proto::{
    C3dConvolutionParameter, C3dPoolingParameter, ConvolutionParameter, InnerProductParameter, LstmConvolutionFields,
    LstmDebugParameter, P3dPoolingFields, PoolingDilationFields, PoolingListFields, PoolingParameter,
    RecurrentParameter, WindowShapeFields,
};

const IS_C3D: &str = "the net is in V1 syntax, with five input_dim or a type of C3D's";
const CUDNN_AVERAGE: &str = "an average that overhangs is refused";

pub const VARIANTS: &[Variant] = &[
    Variant::new("Pooling", pooling::caffe_3d)
        .fork("3d-caffe", "3D-Caffe, 3-D U-Net, ECO")
        .block::<PoolingParameter>("pooling_param")
        .block::<PoolingListFields>("pooling_param")
        .tops(1..=2)
        .when("its bottom has five axes", pooling::is_plain_volume)
        .serves("3-D U-Net, ECO, R-C3D, SSCNet"),
    Variant::new("Pooling", pooling::r_c3d)
        .fork("r-c3d", "R-C3D, sscnet")
        .block::<PoolingParameter>("pooling_param")
        .block::<PoolingListFields>("pooling_param")
        .rival_when("only some axes are padded, and another's stride exceeds its kernel", pooling::has_unpadded_gaps)
        .note(CUDNN_AVERAGE),
    Variant::new("Pooling", pooling::opencl)
        .fork("opencl", "OpenCL Caffe")
        .block::<PoolingParameter>("pooling_param")
        .block::<PoolingListFields>("pooling_param")
        .block::<PoolingDilationFields>("pooling_param")
        .tops(1..=2)
        .serves("PyGreentea's U-Nets")
        .note("`dilation`, as on the GPU"),
    Variant::new("PoolingND", pooling::caffe_3d)
        .fork("3d-caffe", "3D-Caffe")
        .block::<PoolingParameter>("pooling_nd_param")
        .block::<PoolingListFields>("pooling_nd_param")
        .tops(1..=2)
        .serves("DenseVoxNet"),
    Variant::new("Pooling3D", c3d::pooling)
        .fork("c3d", "C3D-v1.1")
        .block::<C3dPoolingParameter>("pooling3d_param")
        .serves("C3D, Res3D"),
    Variant::new("Pooling3D", pooling::p3d)
        .fork("p3d", "P3D")
        .block::<PoolingParameter>("pooling3d_param")
        .block::<P3dPoolingFields>("pooling3d_param")
        .tops(1..=2)
        .serves("P3D"),
    Variant::new("Convolution3D", c3d::convolution)
        .fork("c3d", "C3D-v1.1")
        .block::<C3dConvolutionParameter>("convolution3d_param")
        .traits(&[Weights])
        .serves("C3D, Res3D"),
    Variant::new("Deconvolution3D", c3d::deconvolution_1_1)
        .fork("c3d", "C3D-v1.1")
        .block::<C3dConvolutionParameter>("convolution3d_param")
        .block::<ConvolutionParameter>("convolution_param")
        .traits(&[Weights]),
    Variant::new("CONVOLUTION3D", c3d::convolution)
        .fork("c3d", "C3D-v1.0")
        .block::<C3dConvolutionParameter>("convolution_param")
        .traits(&[Weights])
        .serves("C3D Sports-1M"),
    Variant::new("DECONVOLUTION3D", c3d::deconvolution_1_0)
        .fork("c3d", "C3D-v1.0")
        .block::<C3dConvolutionParameter>("convolution_param")
        .traits(&[Weights])
        .serves("V2V"),
    Variant::new("POOLING3D", c3d::pooling)
        .fork("c3d", "C3D-v1.0")
        .block::<C3dPoolingParameter>("pooling_param")
        .serves("C3D Sports-1M"),
    Variant::new("InnerProduct", c3d::inner_product)
        .fork("c3d", "C3D-v1.0")
        .block::<InnerProductParameter>("inner_product_param")
        .traits(&[Weights])
        .when(IS_C3D, c3d::is_of_1_0),
    Variant::new("Softmax", c3d::softmax).fork("c3d", "C3D-v1.0").when(IS_C3D, c3d::is_of_1_0),
    Variant::new("VOXEL_SOFTMAX", c3d::voxel_softmax).fork("c3d", "C3D-v1.0").serves("V2V"),
    Variant::new("ELTWISE_PRODUCT", c3d::product).fork("c3d", "C3D-v1.0").bottoms(2..=ANY),
    Variant::new("NdConvolution", video_caffe::convolution)
        .fork("video-caffe", "video-caffe")
        .block::<ConvolutionParameter>("convolution_param")
        .block::<WindowShapeFields>("convolution_param")
        .bottoms(1..=ANY)
        .tops(1..=ANY)
        .traits(&[Weights])
        .serves("C3D"),
    Variant::new("NdPooling", video_caffe::pooling)
        .fork("video-caffe", "video-caffe")
        .block::<PoolingParameter>("pooling_param")
        .block::<WindowShapeFields>("pooling_param")
        .serves("C3D")
        .note(CUDNN_AVERAGE),
    Variant::new("ConvLSTM", conv_lstm::conv_lstm)
        .fork("convlstm", "ConvLSTM-for-Caffe")
        .repeated_block::<ConvolutionParameter>("lstm_conv_param")
        .repeated_block::<LstmConvolutionFields>("lstm_conv_param")
        .block::<RecurrentParameter>("recurrent_param")
        .block::<LstmDebugParameter>("lstm_debug_param")
        .bottoms(2..=5)
        .tops(1..=ANY)
        .traits(&[Weights])
        .serves("PDB, DAVSOD, AGS")
        .note("`expose` is refused"),
];

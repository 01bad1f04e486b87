//! Layers that resize an image.

pub mod axis;
mod bilinear;
mod densebox;
mod interp;
mod openpose;
pub mod size;
mod upsample;

use super::segmentation::unpool;
use super::table::variant::Trait::HoldsSizes;
use super::table::variant::{Variant, always};
use crate::caffe::proto::{
    DarknetUpsampleParameter, DeephiResizeParameter, DenseboxResizeParameter, FaceParsingResizeFields,
    ImResizeParameter, InterpParameter, OnnxUpsampleParameter, ResizeBilinearParameter, RfcnPrivInterpFields,
    SegnetUpsampleParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("BilinearInterpolation", bilinear::bilinear_interpolation)
        .fork("ctensmeyer", "ctensmeyer's Caffe")
        .bottoms(2..=2)
        .traits(&[HoldsSizes]),
    Variant::new("DeephiResize", bilinear::deephi)
        .fork("xilinx", "Vitis AI")
        .block::<DeephiResizeParameter>("deephi_resize_param"),
    Variant::new("ImResize", openpose::im_resize)
        .fork("rtpose", "caffe_rtpose")
        .block::<ImResizeParameter>("imresize_param")
        .serves("OpenPose"),
    Variant::new("INTERP", interp::deeplab_v1)
        .fork("deeplab", "DeepLab v1")
        .block::<InterpParameter>("interp_param")
        .serves("DeepLab v1")
        .traits(&[HoldsSizes]),
    Variant::new("Interp", interp::deeplab)
        .fork("deeplab", "DeepLab, PSPNet")
        .block::<InterpParameter>("interp_param")
        .bottoms(1..=2)
        .serves("DeepLab v2, PSPNet, ICNet")
        .traits(&[HoldsSizes]),
    Variant::new("Interp", interp::deeplab)
        .fork("rfcn-priv", "py-RFCN-priv")
        .block::<InterpParameter>("interp_param")
        .block::<RfcnPrivInterpFields>("interp_param")
        .bottoms(1..=2)
        .traits(&[HoldsSizes]),
    Variant::new("Interp", interp::openvino)
        .fork("openvino", "OpenVINO")
        .block::<InterpParameter>("interp_param")
        .bottoms(1..=2)
        .rival_when("it only zooms", interp::only_zooms)
        .traits(&[HoldsSizes]),
    Variant::new("Resize", densebox::bilinear)
        .fork("densebox", "DenseBox")
        .block::<DenseboxResizeParameter>("resize_param")
        .note("bilinear")
        .traits(&[HoldsSizes]),
    Variant::new("Resize", densebox::maskyolo)
        .fork("maskyolo", "MaskYolo")
        .block::<DenseboxResizeParameter>("resize_param")
        .tied_when("it has no type", always)
        .note("nearest")
        .traits(&[HoldsSizes]),
    Variant::new("Resize", densebox::face_parsing)
        .fork("face-parsing", "Face Parsing")
        .block::<DenseboxResizeParameter>("resize_param")
        .block::<FaceParsingResizeFields>("resize_param")
        .traits(&[HoldsSizes]),
    Variant::new("ResizeBilinear", bilinear::synopsys)
        .fork("synopsys", "Synopsys")
        .block::<ResizeBilinearParameter>("resize_bilinear_param")
        .serves("DeepLab v3")
        .note("images in float only"),
    Variant::new("Upsample", upsample::darknet)
        .fork("darknet", "darknet2caffe")
        .block::<DarknetUpsampleParameter>("upsample_param")
        .serves("YOLOv3, YOLOv4"),
    Variant::new("Upsample", unpool::segnet)
        .fork("segnet", "SegNet")
        .block::<SegnetUpsampleParameter>("upsample_param")
        .bottoms(2..=2)
        .serves("SegNet, ENet")
        .note("unpools by the mask in its second bottom"),
    Variant::new("Upsample", upsample::pytorch)
        .fork("pytorch", "PytorchToCaffe")
        .block::<SegnetUpsampleParameter>("upsample_param"),
    Variant::new("Upsample", upsample::onnx2caffe)
        .fork("onnx2caffe", "onnx2caffe")
        .block::<OnnxUpsampleParameter>("upsample_param")
        .bottoms(1..=2)
        .when("its second bottom is no mask", upsample::is_sized_by_a_bottom)
        .serves("YOLOv5")
        .traits(&[HoldsSizes]),
];

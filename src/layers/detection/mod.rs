//! Single-shot detectors: SSD's priors and output, YOLO's heads, and the layers that rearrange their maps.
//!
//! Detections are rows of (image, class, score, xmin, ymin, xmax, ymax), followed by rows of zeros. No shape here
//! depends on the data for longer than one node, since several engines go wrong when one does.

pub mod boxes;
pub mod flags;
mod prior_box;
mod region;
mod reorg;
mod ssd;
mod ssd_rows;
pub mod suppression;
mod textboxes;
mod yolo;
mod yolo_rows;

use super::backbone::permute;
use super::table::variant::Trait::Detections;
use super::table::variant::{ANY, Variant, always};
use crate::caffe::proto::{
    DarknetRegionFields, DeepDetectOutputFields, DensityPriorFields, DetectionOutputParameter, FlattenParameter,
    GsTilingParameter, OpencvOutputFields, OpencvPriorFields, OpenvinoOutputFields, PermuteParameter,
    PriorBoxParameter, RefineDetOutputFields, RegionParameter, RegionYoloFields, ReorgParameter, ReorgYoloParameter,
    SizedPriorFields, TextBoxesOutputFields, TextBoxesPriorFields, TilingParameter, YoloDetectionOutputParameter,
    Yolov3DetectionOutputParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("DetectionOutput", ssd::ssd)
        .fork("ssd", "SSD")
        .block::<DetectionOutputParameter>("detection_output_param")
        .bottoms(3..=4)
        .traits(&[Detections])
        .serves("SSD, MobileNet-SSD, Pelee, FaceBoxes")
        .note("`eta` below 1 is refused"),
    Variant::new("DetectionOutput", ssd::refinedet)
        .fork("refinedet", "RefineDet")
        .block::<DetectionOutputParameter>("detection_output_param")
        .block::<RefineDetOutputFields>("detection_output_param")
        .bottoms(3..=5)
        .traits(&[Detections])
        .serves("RefineDet"),
    Variant::new("DetectionOutput", ssd::openvino)
        .fork("openvino", "OpenVINO")
        .block::<DetectionOutputParameter>("detection_output_param")
        .block::<OpenvinoOutputFields>("detection_output_param")
        .bottoms(3..=4)
        .traits(&[Detections]),
    Variant::new("DetectionOutput", ssd::opencv)
        .fork("opencv", "OpenCV")
        .block::<DetectionOutputParameter>("detection_output_param")
        .block::<OpencvOutputFields>("detection_output_param")
        .bottoms(3..=4)
        .traits(&[Detections])
        .serves("OpenCV's face detector, Faster R-CNN and R-FCN"),
    Variant::new("DetectionOutput", textboxes::detection_output)
        .fork("textboxespp", "TextBoxes++")
        .block::<DetectionOutputParameter>("detection_output_param")
        .block::<TextBoxesOutputFields>("detection_output_param")
        .bottoms(3..=4)
        .traits(&[Detections])
        .when("it has 12 offsets for each prior", textboxes::has_polygons)
        .serves("TextBoxes++")
        .note("rows of 15 numbers, or of 12 for rotated boxes"),
    Variant::new("DetectionOutput", yolo::caffe_yolov2)
        .fork("yolov2", "caffe-yolov2")
        .block::<YoloDetectionOutputParameter>("detection_output_param")
        .traits(&[Detections])
        .serves("YOLOv2")
        .note("unsorted rows, with a centre and a size in place of corners"),
    Variant::new("DetectionOutput", ssd::deepdetect)
        .fork("deepdetect", "DeepDetect")
        .block::<DetectionOutputParameter>("detection_output_param")
        .block::<DeepDetectOutputFields>("detection_output_param")
        .bottoms(3..=3)
        .traits(&[Detections])
        .note("`soft_nms: true` is refused"),
    Variant::new("DetectionOutputExtended", ssd::extended)
        .fork("openvino", "OpenVINO")
        .block::<DetectionOutputParameter>("detection_output_param")
        .bottoms(3..=3)
        .traits(&[Detections])
        .serves("OpenVINO's action recognition")
        .note("rows go on with the box's anchor, column and row"),
    Variant::new("GSTiling", reorg::gs_tiling)
        .fork("xilinx", "Xilinx")
        .block::<GsTilingParameter>("gs_tiling_param")
        .serves("DenseBox")
        .note("`reverse` must be given"),
    Variant::new("Permute", permute::permute)
        .fork("ssd", "SSD")
        .block::<PermuteParameter>("permute_param")
        .serves("SSD"),
    Variant::new("PriorBox", prior_box::ssd)
        .fork("ssd", "SSD")
        .block::<PriorBoxParameter>("prior_box_param")
        .bottoms(2..=2)
        .serves("SSD"),
    Variant::new("PriorBox", prior_box::ssd)
        .fork("density", "faceboxes_lqy")
        .block::<PriorBoxParameter>("prior_box_param")
        .block::<DensityPriorFields>("prior_box_param")
        .bottoms(2..=2),
    Variant::new("PriorBox", prior_box::opencv)
        .fork("opencv", "OpenCV")
        .block::<PriorBoxParameter>("prior_box_param")
        .block::<SizedPriorFields>("prior_box_param")
        .block::<OpencvPriorFields>("prior_box_param")
        .bottoms(2..=2),
    Variant::new("PriorBox", prior_box::faceboxes)
        .fork("faceboxes", "FaceBoxes")
        .block::<PriorBoxParameter>("prior_box_param")
        .bottoms(2..=2)
        .rival_when("a min_size is 32 or 64", prior_box::has_faceboxes_sizes)
        .serves("FaceBoxes"),
    Variant::new("PriorBox", prior_box::textboxes)
        .fork("textboxes", "TextBoxes")
        .block::<PriorBoxParameter>("prior_box_param")
        .bottoms(2..=2)
        .rival_when("", always)
        .serves("TextBoxes"),
    Variant::new("PriorBox", prior_box::openvino)
        .fork("openvino", "OpenVINO")
        .block::<PriorBoxParameter>("prior_box_param")
        .block::<SizedPriorFields>("prior_box_param")
        .block::<DensityPriorFields>("prior_box_param")
        .bottoms(2..=2)
        .rival_when("it has a fractional size, or a width", prior_box::has_fraction_or_width),
    Variant::new("PriorBox", prior_box::textboxes_plusplus)
        .fork("textboxespp", "TextBoxes++")
        .block::<PriorBoxParameter>("prior_box_param")
        .block::<TextBoxesPriorFields>("prior_box_param")
        .bottoms(2..=2)
        .serves("TextBoxes++"),
    Variant::new("PriorBoxClustered", prior_box::clustered)
        .fork("openvino", "OpenVINO")
        .block::<PriorBoxParameter>("prior_box_param")
        .block::<SizedPriorFields>("prior_box_param")
        .bottoms(2..=2)
        .serves("OpenVINO's face and person detectors"),
    Variant::new("Region", region::region)
        .fork("darknet", "darknet2caffe")
        .block::<RegionParameter>("region_param")
        .block::<DarknetRegionFields>("region_param")
        .serves("YOLOv2")
        .note("activations only, with no boxes decoded"),
    Variant::new("RegionYolo", region::region_yolo)
        .fork("openvino", "OpenVINO")
        .block::<RegionParameter>("region_yolo_param")
        .block::<RegionYoloFields>("region_yolo_param")
        .block::<FlattenParameter>("flatten_param")
        .serves("YOLOv2, YOLOv3"),
    Variant::new("Reorg", reorg::reorg)
        .fork("yolov2", "caffe-yolov2")
        .block::<ReorgParameter>("reorg_param")
        .serves("YOLOv2"),
    Variant::new("Reorg", reorg::yolov5)
        .fork("yolov5", "yolov5_caffe")
        .block::<ReorgParameter>("reorg_param")
        .when("its channels are not a multiple of the stride squared", reorg::has_channels_that_darknet_cannot_take)
        .rival_when("it shrinks the map", reorg::shrinks)
        .serves("YOLOv5"),
    Variant::new("ReorgYolo", reorg::reorg_yolo)
        .fork("openvino", "OpenVINO")
        .block::<ReorgYoloParameter>("reorg_yolo_param")
        .serves("YOLOv2"),
    Variant::new("Tiling", reorg::tiling)
        .fork("vpgnet", "VPGNet")
        .block::<TilingParameter>("tiling_param")
        .serves("VPGNet"),
    Variant::new("YoloDetectionOutput", yolo::yolo_v2)
        .fork("mobilenet-yolo", "MobileNet-YOLO")
        .block::<YoloDetectionOutputParameter>("yolo_detection_output_param")
        .bottoms(1..=2)
        .traits(&[Detections])
        .serves("MobileNet-YOLO"),
    Variant::new("YoloDetectionOutput", yolo::ssd_windows)
        .fork("ssd-windows", "MobileNet-SSD-windows")
        .block::<YoloDetectionOutputParameter>("yolo_detection_output_param")
        .traits(&[Detections])
        .rival_when("its one map is as large as `side` says", yolo::has_declared_side)
        .note("suppresses without sorting"),
    Variant::new("Yolov3DetectionOutput", yolo::yolo_v3)
        .fork("mobilenet-yolo", "MobileNet-YOLO")
        .block::<Yolov3DetectionOutputParameter>("yolov3_detection_output_param")
        .bottoms(1..=ANY)
        .traits(&[Detections])
        .serves("MobileNet-YOLOv3, Gaussian YOLOv3"),
];

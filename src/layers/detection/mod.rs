//! Single-shot detectors: SSD's priors and output, and YOLO's heads.
//!
//! Detections are rows of (image, class, score, xmin, ymin, xmax, ymax), followed by rows of zeros. No shape here
//! depends on the data for longer than one node, since several engines go wrong when one does.

pub mod boxes;
mod prior_box;
mod reorg;
mod ssd;
mod suppression;
mod yolo;

use super::backbone::permute;
use super::table::variant::Trait::Detections;
use super::table::variant::{ANY, Variant, always};
use crate::caffe::proto::{
    DensityPriorFields, DetectionOutputParameter, OpencvOutputFields, OpencvPriorFields, OpenvinoOutputFields,
    PermuteParameter, PriorBoxParameter, RefineDetOutputFields, ReorgParameter, SizedPriorFields,
    YoloDetectionOutputParameter, Yolov3DetectionOutputParameter,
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
        .serves("OpenCV's face detector"),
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
    Variant::new("Reorg", reorg::reorg)
        .fork("yolov2", "caffe-yolov2")
        .block::<ReorgParameter>("reorg_param")
        .serves("YOLOv2"),
    Variant::new("YoloDetectionOutput", yolo::yolo_v2)
        .fork("mobilenet-yolo", "MobileNet-YOLO")
        .block::<YoloDetectionOutputParameter>("yolo_detection_output_param")
        .bottoms(1..=2)
        .traits(&[Detections])
        .serves("MobileNet-YOLO"),
    Variant::new("Yolov3DetectionOutput", yolo::yolo_v3)
        .fork("mobilenet-yolo", "MobileNet-YOLO")
        .block::<Yolov3DetectionOutputParameter>("yolov3_detection_output_param")
        .bottoms(1..=ANY)
        .traits(&[Detections])
        .serves("MobileNet-YOLOv3")
        .note("`gaussian_box` is refused"),
];

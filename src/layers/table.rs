//! The one list of layer types. It drives conversion, `caffe2onnx layers`, the docs and "did you mean".

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::*;
use crate::caffe::proto::LayerParameter;

const ANY: usize = usize::MAX;

type Convert = for<'g> fn(&Layer<'g>) -> Tops<'g>;

/// A type of layer that can be converted.
pub struct LayerType {
    /// The `type` in the prototxt; for a Python layer, its module and class.
    pub name: &'static str,
    /// BVLC Caffe, or the forks that define it.
    pub origin: &'static str,
    /// Its variants and limits, if any.
    pub note: &'static str,
    bottoms: RangeInclusive<usize>,
    tops: RangeInclusive<usize>,
    convert: Convert,
}

impl LayerType {
    const fn new(name: &'static str, convert: Convert) -> Self {
        Self { name, origin: "BVLC", note: "", bottoms: 1..=1, tops: 1..=1, convert }
    }

    const fn bottoms(self, bottoms: RangeInclusive<usize>) -> Self {
        Self { bottoms, ..self }
    }

    const fn tops(self, tops: RangeInclusive<usize>) -> Self {
        Self { tops, ..self }
    }

    const fn fork(self, origin: &'static str) -> Self {
        Self { origin, ..self }
    }

    const fn note(self, note: &'static str) -> Self {
        Self { note, ..self }
    }

    /// Gives one value for each top.
    pub(crate) fn convert<'g>(&self, layer: &Layer<'g>) -> Tops<'g> {
        let counts = [("bottom", &self.bottoms, layer.bottoms.len()), ("top", &self.tops, layer.proto.top.len())];
        for (side, allowed, given) in counts {
            let wanted = || match (*allowed.start(), *allowed.end()) {
                (least, ANY) => format!("at least {least}"),
                (least, most) if least == most => format!("{least}"),
                (least, most) => format!("{least} to {most}"),
            };
            ensure!(allowed.contains(&given), "{} takes {} `{side}`, not {given}", self.name, wanted());
        }
        let mut tops = (self.convert)(layer)?;
        let named = layer.proto.top.len();
        ensure!(tops.len() >= named, "with these bottoms and parameters it has {} `top`, not {named}", tops.len());
        tops.truncate(named);
        Ok(tops)
    }
}

use LayerType as T;

static LAYER_TYPES: &[LayerType] = &[
    T::new("AbsVal", activation::abs_val),
    T::new("ArgMax", arg_max::arg_max),
    T::new("BatchNorm", batch_norm::batch_norm).note("also NVCaffe's, with five blobs"),
    T::new("BatchReindex", select::batch_reindex).bottoms(2..=2),
    T::new("Bias", scale::bias).bottoms(1..=2),
    T::new("BNLL", activation::bnll),
    T::new("Clip", activation::clip),
    T::new("Concat", concat::concat).bottoms(1..=ANY),
    T::new("Convolution", conv::convolution).bottoms(1..=ANY).tops(1..=ANY),
    T::new("Crop", crop::crop).bottoms(2..=2).note("also HED's, which finds its own offset"),
    T::new("Deconvolution", conv::deconvolution).bottoms(1..=ANY).tops(1..=ANY),
    T::new("Dropout", activation::dropout).note("with `scale_train`; refused where it stays random"),
    T::new("DummyData", constant::dummy_data).bottoms(0..=0).tops(1..=ANY).note("constant fillers"),
    T::new("Eltwise", eltwise::eltwise).bottoms(2..=ANY),
    T::new("ELU", activation::elu),
    T::new("Embed", select::embed),
    T::new("Exp", activation::exp),
    T::new("Filter", select::filter).bottoms(2..=ANY).tops(1..=ANY),
    T::new("Flatten", reshape::flatten),
    T::new("Im2col", conv::im2col),
    T::new("InnerProduct", inner_product::inner_product),
    T::new("Log", activation::log),
    T::new("LRN", normalize::lrn),
    T::new("LSTM", recurrent::lstm).bottoms(2..=5).tops(1..=3).note("state passes between calls by `expose_hidden`"),
    T::new("LSTMUnit", recurrent::lstm_unit).bottoms(3..=3).tops(2..=2),
    T::new("MVN", normalize::mvn),
    T::new("Parameter", constant::parameter).bottoms(0..=0),
    T::new("Pooling", pooling::pooling).tops(1..=2).note("with `ceil_mode`; darknet2caffe's by `--dialect darknet`"),
    T::new("Power", activation::power),
    T::new("PReLU", activation::prelu),
    T::new("Reduction", reduction::reduction),
    T::new("ReLU", activation::relu),
    T::new("Reshape", reshape::reshape).note("with Intel Caffe's `pixelshuffler`"),
    T::new("RNN", recurrent::rnn).bottoms(2..=4).tops(1..=2).note("state passes between calls by `expose_hidden`"),
    T::new("Scale", scale::scale).bottoms(1..=2),
    T::new("Sigmoid", activation::sigmoid),
    T::new("Silence", slice::split).bottoms(1..=ANY).tops(0..=0),
    T::new("Slice", slice::slice).tops(1..=ANY),
    T::new("Softmax", normalize::softmax),
    T::new("Split", slice::split).tops(1..=ANY),
    T::new("SPP", pooling::spp),
    T::new("Swish", activation::swish),
    T::new("TanH", activation::tanh),
    T::new("Threshold", activation::threshold),
    T::new("Tile", concat::tile),
    T::new("DetectionOutput", detection::detection_output)
        .bottoms(3..=5)
        .fork("SSD")
        .note("also RefineDet's and OpenVINO's; `eta` below 1 is refused"),
    T::new("Normalize", normalize::normalize).tops(1..=2).fork("SSD, happynear"),
    T::new("Permute", permute::permute).fork("SSD"),
    T::new("PriorBox", detection::prior_box)
        .bottoms(2..=2)
        .fork("SSD")
        .note("also the density form and OpenCV's; FaceBoxes' and OpenVINO's by `--dialect`"),
    T::new("Proposal", rcnn::proposal).bottoms(3..=3).tops(1..=2).fork("PVANet, happynear"),
    T::new("PSROIPooling", rcnn::psroi_pooling).bottoms(2..=2).fork("R-FCN"),
    T::new("ROIPooling", rcnn::roi_pooling).bottoms(2..=2).fork("Fast R-CNN"),
    T::new("rpn.proposal_layer.ProposalLayer", rcnn::python_proposal)
        .bottoms(3..=3)
        .tops(1..=2)
        .fork("Faster R-CNN (Python)")
        .note("its configuration comes from the `--proposal-…` options"),
    T::new("layers.text_proposal_layer.ProposalLayer", rcnn::text_proposal)
        .bottoms(3..=3)
        .tops(1..=2)
        .fork("CTPN (Python)"),
    T::new("spatial_dropout.SpatialDropoutLayer", python::spatial_dropout).fork("ENet (Python)"),
    T::new("AutoCrop", crop::auto_crop).bottoms(2..=2).fork("RCF"),
    T::new("BN", batch_norm::bn).tops(1..=3).fork("SegNet, PSPNet"),
    T::new("CropCenter", crop::crop_center).fork("waifu2x"),
    T::new("Interp", resize::interp).bottoms(1..=2).fork("DeepLab, PSPNet").note("OpenVINO's by `--dialect openvino`"),
    T::new("Upsample", resize::upsample)
        .bottoms(1..=2)
        .fork("SegNet, darknet2caffe")
        .note("unpools if it has two bottoms"),
    T::new("Mish", activation::mish).fork("darknet2caffe"),
    T::new("Reorg", permute::reorg).fork("caffe-yolov2"),
    T::new("YoloDetectionOutput", detection::yolo_v2).bottoms(1..=2).fork("MobileNet-YOLO"),
    T::new("Yolov3DetectionOutput", detection::yolo_v3)
        .bottoms(1..=ANY)
        .fork("MobileNet-YOLO")
        .note("`gaussian_box` is refused"),
    T::new("CTCGreedyDecoder", ctc::greedy_decoder).bottoms(1..=2).fork("caffe_ocr, TextBoxes++"),
    T::new("Lstm", recurrent::ctpn_lstm).bottoms(1..=2).fork("CTPN, caffe_ocr").note("as on the GPU"),
    T::new("Reverse", permute::reverse).fork("CTPN, caffe_ocr"),
    T::new("Transpose", permute::transpose).fork("CTPN, caffe_ocr"),
    T::new("Axpy", eltwise::axpy).bottoms(3..=3).fork("SENet"),
    T::new("ConvolutionDepthwise", conv::depthwise).fork("caffe-mobilenet"),
    T::new("DepthwiseConvolution", conv::convolution).bottoms(1..=ANY).tops(1..=ANY).fork("DepthwiseConvolution"),
    T::new("Flip", permute::flip).fork("happynear"),
    T::new("ReLU6", activation::relu6).fork("chuanqi305, MobileNet-YOLO, OpenVINO"),
    T::new("ShuffleChannel", permute::shuffle_channel).fork("ShuffleNet"),
];

/// Every type of layer that can be converted. Data layers become inputs and loss layers are cut, so neither is here.
pub fn layer_types() -> &'static [LayerType] {
    LAYER_TYPES
}

pub fn lookup(name: &str) -> Option<&'static LayerType> {
    LAYER_TYPES.iter().find(|known| known.name == name)
}

/// The name that the table knows a layer by.
pub fn type_name(layer: &LayerParameter) -> Cow<'_, str> {
    match &layer.python_param {
        Some(python) if layer.r#type() == "Python" => format!("{}.{}", python.module(), python.layer()).into(),
        _ => layer.r#type().into(),
    }
}

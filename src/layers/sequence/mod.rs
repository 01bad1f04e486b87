//! The layers of nets that read text and other sequences.

mod continuation;
mod ctc;
mod lstm;

use super::backbone::permute;
use super::stock::recurrent;
use super::table::variant::Trait::Weights;
use super::table::variant::Variant;
use crate::caffe::proto::{
    DeepdetectContinuationParameter, LstmParameter, OcrCtcDecoderParameter, RecurrentParameter, ReverseParameter,
    TextBoxesCtcDecoderParameter, TransposeParameter, WarpctcContinuationParameter,
};

pub const VARIANTS: &[Variant] = &[
    Variant::new("ContinuationIndicator", continuation::warpctc)
        .fork("warpctc", "warpctc-caffe")
        .block::<WarpctcContinuationParameter>("continuation_indicator_param")
        .bottoms(0..=0)
        .serves("CRNN"),
    Variant::new("ContinuationIndicator", continuation::deepdetect)
        .fork("deepdetect", "DeepDetect")
        .block::<DeepdetectContinuationParameter>("continuation_indicator_param")
        .serves("CRNN"),
    Variant::new("CTCGreedyDecoder", ctc::ocr)
        .fork("ocr", "caffe_ocr")
        .block::<OcrCtcDecoderParameter>("ctc_decoder_param")
        .serves("caffe_ocr"),
    Variant::new("CTCGreedyDecoder", ctc::textboxes)
        .fork("textboxespp", "TextBoxes++, OpenVINO")
        .block::<TextBoxesCtcDecoderParameter>("ctc_decoder_param")
        .bottoms(2..=2)
        .serves("CRNN, LPRNet"),
    Variant::new("Lstm", lstm::ctpn_lstm)
        .fork("ctpn", "CTPN, caffe_ocr")
        .block::<LstmParameter>("lstm_param")
        .bottoms(1..=2)
        .traits(&[Weights])
        .serves("CTPN, caffe_ocr")
        .note("as on the GPU"),
    Variant::new("LSTMNew", recurrent::lstm)
        .fork("textspotter", "textspotter")
        .block::<RecurrentParameter>("recurrent_param")
        .bottoms(2..=5)
        .tops(1..=3)
        .traits(&[Weights])
        .note("BVLC's LSTM"),
    Variant::new("Reverse", permute::reverse)
        .fork("ctpn", "CTPN, caffe_ocr")
        .block::<ReverseParameter>("reverse_param"),
    Variant::new("ReverseAxis", permute::reverse)
        .fork("textspotter", "textspotter")
        .block::<ReverseParameter>("reverse_axis_param"),
    Variant::new("Transpose", permute::transpose)
        .fork("ctpn", "CTPN, caffe_ocr")
        .block::<TransposeParameter>("transpose_param"),
];

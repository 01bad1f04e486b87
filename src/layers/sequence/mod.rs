//! The layers of nets that read text and other sequences.

mod ctc;
mod lstm;

use super::backbone::permute;
use super::table::variant::Trait::Weights;
use super::table::variant::Variant;
use crate::caffe::proto::{
    LstmParameter, OcrCtcDecoderParameter, ReverseParameter, TextBoxesCtcDecoderParameter, TransposeParameter,
};

pub const VARIANTS: &[Variant] = &[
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
    Variant::new("Reverse", permute::reverse)
        .fork("ctpn", "CTPN, caffe_ocr")
        .block::<ReverseParameter>("reverse_param"),
    Variant::new("Transpose", permute::transpose)
        .fork("ctpn", "CTPN, caffe_ocr")
        .block::<TransposeParameter>("transpose_param"),
];

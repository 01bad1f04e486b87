//! CTCGreedyDecoder: the best class of each step, without blanks and repeats, left-aligned and filled with −1.

use crate::caffe::proto::{OcrCtcDecoderParameter, TextBoxesCtcDecoderParameter};
use crate::graph::{DType, Dim};
use crate::layers::context::{agree, fixed};
use crate::layers::{Layer, Tops};

/// senlinuc/caffe_ocr's, whose blank is the first class by default.
pub fn ocr<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<OcrCtcDecoderParameter>();
    decode(layer, p.blank_index(), p.ctc_merge_repeated())
}

/// MhLiao/TextBoxes_plusplus's, whose blank is the last by default, and whose second bottom ends each sequence.
pub fn textboxes<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<TextBoxesCtcDecoderParameter>();
    decode(layer, p.blank_index(), p.ctc_merge_repeated())
}

fn decode<'g>(layer: &Layer<'g>, blank: i32, merges_repeats: bool) -> Tops<'g> {
    let g = layer.g;
    layer.require_rank(0, 3)?;
    let scores = layer.x().merge_axes(2, layer.x().rank());
    let steps = scores.dim(0);
    let batch = scores.dim(1);
    let classes = fixed(&scores.dim(2))?;
    let blank = if blank < 0 { classes - 1 } else { blank.into() };

    let best = scores.first_max(2).cast(DType::FLOAT).reshape(&dims![steps, batch]).transpose(&[1, 0]);
    let mut is_kept = best.differs(blank as f32);
    if merges_repeats {
        let previous = best.pad(&dims![1], &dims![0], -1.0).slice(1, 0, &steps);
        is_kept = is_kept.and(best.differs(previous));
    }
    if let Some(markers) = layer.bottoms.get(1) {
        let fits = agree(&Dim::product(&markers.shape()), &(&steps * &batch))?;
        ensure!(fits, "{} must have one value for each step of each sequence", layer.describe(1));
        let is_zero = markers.reshape(&dims![steps, batch]).transpose(&[1, 0]).with("Equal", 0.0);
        let ends = is_zero.and(g.count_up(&steps).above(0.5)).cast(DType::FLOAT);
        is_kept = is_kept.and(ends.running_sum(1).below(0.5));
    }
    // Kept steps go to places 1, 2, …, and all others to place 0, which is cut off.
    let kept = is_kept.cast(DType::FLOAT);
    let places = kept.running_sum(1) * kept;
    let labels = g.filled(DType::FLOAT, -1.0, &dims![batch, &steps + 1]).scatter(1, places, best);
    Ok(vec![labels.slice(1, 1, &steps + 1).reshape(&dims![batch, steps, 1, 1])])
}

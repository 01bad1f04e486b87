//! TextBoxes++'s DetectionOutput (MhLiao/TextBoxes_plusplus, bbox_util.cu): SSD's, with a quadrilateral or a rotated
//! box behind each upright one. Suppression looks only at the upright box.
//!
//! A point is `base + offset × variance × the prior's size`. A quadrilateral's four bases are the prior's corners,
//! clockwise. A rotated box has two points, both from the prior's centre, and a height that is decoded as SSD's is.

use super::boxes::{Decoded, pairs};
use super::ssd::Predictions;
use super::ssd_rows::detect;
use crate::caffe::proto::prior_box_parameter::CodeType;
use crate::caffe::proto::{DetectionOutputParameter, TextBoxesOutputFields};
use crate::graph::Dim;
use crate::layers::{Layer, NetLayer, Tops};

const POLYGON_OFFSETS: i64 = 12;
const ROTATED_OFFSETS: i64 = 9;

pub fn detection_output<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let p = layer.param::<DetectionOutputParameter>();
    let has_polygons = layer.param::<TextBoxesOutputFields>().use_polygon();
    ensure!(
        p.code_type() == CodeType::CenterSize,
        "TextBoxes++ leaves its points undefined unless `code_type` is CENTER_SIZE"
    );
    let width = if has_polygons { POLYGON_OFFSETS } else { ROTATED_OFFSETS };
    let all = Predictions::read(layer, &p, 4, width)?;
    let Some(variances) = all.variances else {
        bail!("TextBoxes++ leaves its points undefined with `variance_encoded_in_target`");
    };

    let [upright, further] = all.offsets.parts(3, dims![4, width - 4]);
    let mut columns = vec![all.moved(CodeType::CenterSize, upright)];
    let [low, high] = pairs(all.priors);
    let size = high - low;
    let unit = variances.slice(3, 0, 2) * size;
    if has_polygons {
        let bases = all.priors.gather(3, g.integers(&[0, 1, 2, 1, 2, 3, 0, 3]));
        columns.push(further * g.concat(&[unit; 4], 3) + bases);
    } else {
        let centre = (low + high) * 0.5;
        let [first, second, growth] = further.parts(3, dims![2, 2, 1]);
        let height = (growth * variances.slice(3, 3, 4)).apply("Exp") * size.slice(3, 1, 2);
        columns.extend([first * unit + centre, second * unit + centre, height]);
    }
    detect(layer, &p, Decoded { boxes: g.concat(&columns, 3), scores: all.scores, counts_end_pixels: false })
}

/// Whether the offsets are those of quadrilaterals. Where dynamic sizes hide that, the fork's PriorBox tells.
pub fn has_polygons(layer: &Layer) -> bool {
    let p = layer.param::<DetectionOutputParameter>();
    let sets = if p.share_location() { 1 } else { i64::from(p.num_classes()) };
    let offsets = Dim::product(layer.x().shape().iter().skip(1));
    let prior_corners = Dim::product(layer.bottoms[2].shape().iter().skip(2));
    let upright_offsets = prior_corners * sets;
    if offsets == upright_offsets {
        return false;
    }
    let is_denser = |other: &NetLayer| other.definition.written("prior_box_param", "denser_prior_boxes").is_some();
    offsets == upright_offsets * (POLYGON_OFFSETS / 4)
        || layer.net.ask("has denser priors", |layers| layers.iter().any(is_denser))
}

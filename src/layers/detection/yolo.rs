//! YOLO's heads: each variant's way from the bottoms to boxes and scores. `yolo_rows.rs` turns those into rows.
//!
//! A map's channels are, anchor by anchor: tx, ty, tw, th, objectness, classes. A box has the centre
//! `(cell + σ(t)) / map` and the size `exp(t) × anchor / map`. A score is σ(objectness) times the class's probability.

use super::boxes::{Decoded, cells, corners, spread_over};
use super::yolo_rows::{Form, Selection};
use crate::Result;
use crate::caffe::proto::{YoloDetectionOutputParameter, Yolov3DetectionOutputParameter};
use crate::graph::{DType, Reduce, Var};
use crate::layers::context::{agree, fixed, positive};
use crate::layers::{Layer, Tops};

#[derive(Clone, Copy, PartialEq)]
enum Version {
    /// The classes share one softmax.
    Two,
    /// Each class has a sigmoid.
    Three,
    /// As three, with an uncertainty behind each of tx, ty, tw and th.
    Gaussian,
}

struct Head {
    version: Version,
    boxes_per_cell: i64,
    classes: i64,
}

/// eric612/MobileNet-YOLO's (yolo_detection_output_layer.cpp).
pub fn yolo_v2<'g>(layer: &Layer<'g>) -> Tops<'g> {
    version_two(layer, Form::MobilenetYolo)
}

/// eric612/MobileNet-SSD-windows' (yolo_detection_output_layer.cpp).
pub fn ssd_windows<'g>(layer: &Layer<'g>) -> Tops<'g> {
    require_declared_side(layer)?;
    version_two(layer, Form::SsdWindows)
}

/// gklz1982/caffe-yolov2's (detection_output_layer.cpp).
pub fn caffe_yolov2<'g>(layer: &Layer<'g>) -> Tops<'g> {
    ensure!(layer.param::<YoloDetectionOutputParameter>().num_classes.is_some(), "`num_classes` must be given");
    require_declared_side(layer)?;
    version_two(layer, Form::CaffeYolov2)
}

pub fn has_declared_side(layer: &Layer) -> bool {
    require_declared_side(layer).is_ok()
}

/// The older layers take one image, and the map's size from `side`.
fn require_declared_side(layer: &Layer) -> Result<()> {
    let [batch, _, height, width] = layer.shape(0)?;
    ensure!(agree(&batch, &1.into())?, "it takes one image at a time, but the `bottom` is {}", layer.describe(0));
    let side = positive("side", layer.param::<YoloDetectionOutputParameter>().side())?.into();
    if !agree(&height, &side)? || !agree(&width, &side)? {
        let error = error!("with a `side` of {side}, the layer misreads the map {}", layer.describe(0));
        return Err(error.remedy("use a square input, and set side to the map's height"));
    }
    Ok(())
}

fn version_two<'g>(layer: &Layer<'g>, form: Form) -> Tops<'g> {
    let p = layer.param::<YoloDetectionOutputParameter>();
    let head = Head::new(Version::Two, p.num_box(), p.num_classes())?;
    let Some(anchors) = p.biases.get(..2 * head.boxes_per_cell as usize) else {
        bail!("there must be two `biases` for each box");
    };
    let mut maps = Vec::new();
    for bottom in 0..layer.bottoms.len() {
        let [_, _, height, width] = layer.shape(bottom)?;
        let is_square = !height.differs_from(&width);
        ensure!(is_square, "the map {} must be square: the layer misreads any other", layer.describe(bottom));
        maps.push(head.decode(layer, bottom, anchors)?);
    }
    // This version keeps a score that equals the threshold.
    let least_score = p.confidence_threshold().next_down();
    Selection { form, least_score, overlap: p.nms_threshold() }.detect(layer, all_maps(layer, &maps)?)
}

/// eric612/MobileNet-YOLO's (yolov3_detection_output_layer.cu).
pub fn yolo_v3<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<Yolov3DetectionOutputParameter>();
    let count = layer.bottoms.len();
    ensure!(p.mask_group_num() as usize == count, "`mask_group_num` must be the number of bottoms, {count}");
    let has_several_images = layer.x().dim(0).known().is_some_and(|batch| batch > 1);
    ensure!(!p.gaussian_box() || !has_several_images, "with `gaussian_box` the layer misreads a batch of more than 1");
    let version = if p.gaussian_box() { Version::Gaussian } else { Version::Three };
    let head = Head::new(version, p.num_box(), p.num_classes())?;
    let mut maps = Vec::new();
    for bottom in 0..count {
        maps.push(head.decode(layer, bottom, &masked_anchors(&p, bottom)?)?);
    }
    let selection =
        Selection { form: Form::MobilenetYolo, least_score: p.confidence_threshold(), overlap: p.nms_threshold() };
    selection.detect(layer, all_maps(layer, &maps)?)
}

/// The widths and heights of a bottom's anchors, in cells.
fn masked_anchors(p: &Yolov3DetectionOutputParameter, bottom: usize) -> Result<Vec<f32>> {
    let Some(&stride) = p.anchors_scale.get(bottom) else {
        bail!("there must be an `anchors_scale` for each bottom");
    };
    let (sizes, _) = p.biases.as_chunks::<2>();
    let first = bottom * (p.mask.len() / p.mask_group_num() as usize);
    let mut anchors = Vec::new();
    for place in (first..).take(p.num_box() as usize) {
        let Some(size) = p.mask.get(place).and_then(|&index| sizes.get(index as usize)) else {
            bail!("`mask` must pick a pair of biases for each box of each bottom");
        };
        anchors.extend(size.map(|side| side / stride as f32));
    }
    Ok(anchors)
}

fn all_maps<'g>(layer: &Layer<'g>, maps: &[Decoded<'g>]) -> Result<Decoded<'g>> {
    for (bottom, map) in layer.bottoms.iter().enumerate() {
        let fits = agree(&map.dim(0), &layer.x().dim(0))?;
        ensure!(fits, "the `bottom` {} has another batch size than the first", layer.describe(bottom));
    }
    let boxes: Vec<_> = maps.iter().map(|map| map.boxes).collect();
    let scores: Vec<_> = maps.iter().map(|map| map.scores).collect();
    Ok(Decoded { boxes: layer.g.concat(&boxes, 1), scores: layer.g.concat(&scores, 1), counts_end_pixels: false })
}

impl Head {
    fn new(version: Version, boxes_per_cell: u32, classes: u32) -> Result<Self> {
        let boxes_per_cell = positive("num_box", boxes_per_cell)?;
        Ok(Self { version, boxes_per_cell, classes: positive("num_classes", classes)? })
    }

    /// A map's boxes, by row, column and anchor. `anchors` are widths and heights, in cells.
    fn decode<'g>(&self, layer: &Layer<'g>, bottom: usize, anchors: &[f32]) -> Result<Decoded<'g>> {
        let g = layer.g;
        let [batch, channels, height, width] = layer.shape(bottom)?;
        let coordinates = if self.version == Version::Gaussian { 8 } else { 4 };
        let per_box = coordinates + 1 + self.classes;
        let wanted = self.boxes_per_cell * per_box;
        let fits = fixed(&channels)? == wanted;
        ensure!(fits, "for this `num_classes`, {} must have {wanted} channels", layer.describe(bottom));

        let map_cells = &height * &width;
        let by_cell = layer.bottoms[bottom].transpose(&[0, 2, 3, 1]);
        let values = by_cell.reshape(&dims![batch, map_cells, self.boxes_per_cell, per_box]);
        let [shift, growth, objectness, classes] =
            values.parts(3, dims![coordinates / 2, coordinates / 2, 1, self.classes]);
        let mut confidence = objectness.apply("Sigmoid");
        if self.version == Version::Gaussian {
            confidence = confidence * certainty(values);
        }
        let probabilities = if self.version == Version::Two { classes.softmax(3) } else { classes.apply("Sigmoid") };

        let map = g.sizes(&dims![width, height]).cast(DType::FLOAT);
        let cell = cells(g, &height, &width).merge_axes(0, 2);
        let shift = self.without_uncertainty(shift).apply("Sigmoid");
        let centre = (shift + spread_over(layer, cell, shift)) / spread_over(layer, map, shift);
        let growth = self.without_uncertainty(growth).apply("Exp");
        let size = growth * spread_over(layer, g.floats(&[self.boxes_per_cell, 2], anchors) / map, growth);
        let confidence = spread_over(layer, confidence, probabilities);
        Ok(Decoded {
            boxes: corners(centre, size).reshape(&dims![batch, map_cells * self.boxes_per_cell, 1, 4]),
            scores: (probabilities * confidence).merge_axes(1, 3),
            counts_end_pixels: false,
        })
    }

    fn without_uncertainty<'g>(&self, pair: Var<'g>) -> Var<'g> {
        if self.version == Version::Gaussian { pair.gather(3, pair.g.integers(&[0, 2])) } else { pair }
    }
}

/// `1 − (2σ(ux) + σ(uy) + σ(uw) + σ(uh)) / 4`. The fork counts ux twice, unlike the paper.
fn certainty(values: Var) -> Var {
    let uncertainties = values.gather(3, values.g.integers(&[1, 1, 3, 5, 7])).apply("Sigmoid");
    uncertainties.reduce(Reduce::Sum, [3], true) * -0.25 + 1.0
}

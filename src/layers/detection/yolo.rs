//! MobileNet-YOLO's heads. Suppression ignores the class and treats the batch as one image, so each box can
//! appear once, under its best class, and there is one output row for each box.

use super::boxes::{cells, corners, survivors};
use crate::Result;
use crate::caffe::proto::{YoloDetectionOutputParameter, Yolov3DetectionOutputParameter};
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::{fixed, positive};
use crate::layers::{Layer, Tops};

/// What tells the two versions apart.
struct Head<'g> {
    boxes_per_cell: i64,
    classes: i64,
    /// The probability of the best class, from all the class scores.
    best_probability: fn(Var<'g>) -> Var<'g>,
}

pub fn yolo_v2<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<YoloDetectionOutputParameter>();
    let best_probability = |scores: Var<'g>| scores.softmax(4).reduce(Reduce::Max, [4], true);
    let head = Head {
        boxes_per_cell: positive("num_box", p.num_box())?,
        classes: positive("num_classes", p.num_classes())?,
        best_probability,
    };
    let anchors = p
        .biases
        .get(..2 * head.boxes_per_cell as usize)
        .ok_or_else(|| error!("there must be two `biases` for each box"))?;
    let candidates = |bottom| {
        let [_, _, height, width] = layer.shape(bottom)?;
        ensure!(
            !height.differs_from(&width),
            "the map {} must be square: the layer misreads any other",
            layer.describe(bottom)
        );
        head.candidates(layer, bottom, anchors)
    };
    let rows = (0..layer.bottoms.len()).map(candidates).collect::<Result<Vec<_>>>()?;
    detections(layer, &rows, p.nms_threshold(), p.confidence_threshold().next_down())
}

pub fn yolo_v3<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<Yolov3DetectionOutputParameter>();
    let maps = layer.bottoms.len();
    ensure!(!p.gaussian_box(), "`gaussian_box` is not supported");
    ensure!(p.mask_group_num() as usize == maps, "`mask_group_num` must be the number of bottoms, {maps}");
    let best_probability = |scores: Var<'g>| scores.reduce(Reduce::Max, [4], true).apply("Sigmoid");
    let head = Head {
        boxes_per_cell: positive("num_box", p.num_box())?,
        classes: positive("num_classes", p.num_classes())?,
        best_probability,
    };
    let candidates = |bottom: usize| {
        let stride =
            p.anchors_scale.get(bottom).ok_or_else(|| error!("there must be an `anchors_scale` for each bottom"))?;
        let mask = p.mask[bottom * (p.mask.len() / maps)..].get(..head.boxes_per_cell as usize);
        let pair = |&index: &u32| p.biases.as_chunks::<2>().0.get(index as usize);
        let anchors: Option<Vec<_>> = mask.and_then(|mask| mask.iter().map(pair).collect());
        let anchors = anchors.ok_or_else(|| error!("`mask` must pick a pair of biases for each box of each bottom"))?;
        head.candidates(
            layer,
            bottom,
            &anchors.into_iter().flatten().map(|size| size / *stride as f32).collect::<Vec<_>>(),
        )
    };
    let rows = (0..maps).map(candidates).collect::<Result<Vec<_>>>()?;
    detections(layer, &rows, p.nms_threshold(), p.confidence_threshold())
}

impl<'g> Head<'g> {
    /// Rows of (class, score, corners) for all boxes of a map. `anchors` are widths and heights, in cells.
    fn candidates(&self, layer: &Layer<'g>, bottom: usize, anchors: &[f32]) -> Result<Var<'g>> {
        let g = layer.g;
        let [batch, channels, height, width] = layer.shape(bottom)?;
        let wanted = self.boxes_per_cell * (5 + self.classes);
        ensure!(
            fixed(&channels)? == wanted,
            "for this `num_classes`, {} must have {wanted} channels",
            layer.describe(bottom)
        );
        let shape = dims![batch, height, width, self.boxes_per_cell, 5 + self.classes];
        let values = layer.bottoms[bottom].transpose(&[0, 2, 3, 1]).reshape(&shape);
        let [shift, growth, objectness, scores] = values.parts(4, dims![2, 2, 1, self.classes]);

        let map = g.sizes(&dims![width, height]).cast(DType::FLOAT);
        let centre = (shift.apply("Sigmoid") + cells(g, &height, &width)) / map;
        let size = growth.apply("Exp") * (g.floats(&[self.boxes_per_cell, 2], anchors) / map);
        let score = objectness.apply("Sigmoid") * (self.best_probability)(scores);
        let label = scores.first_max(4).cast(DType::FLOAT) + 1.0;
        Ok(g.concat(&[label, score, corners(centre, size)], 4).reshape(&dims![Dim::product(&shape[..4]), 6]))
    }
}

fn detections<'g>(layer: &Layer<'g>, rows: &[Var<'g>], overlap: f32, least_score: f32) -> Tops<'g> {
    ensure!(overlap > 0.0 && overlap < 1.0, "`nms_threshold` must lie between 0 and 1");
    let rows = layer.g.concat(rows, 0);
    let count = rows.dim(0);
    let scores = rows.slice(1, 1, 2).reshape(&dims![1, 1, count]);
    let boxes = rows.slice(1, 2, 6).unsqueeze(&[0]);
    // This layer also drops a box whose overlap equals the threshold.
    let slots = survivors(boxes, scores, None, overlap.next_down(), least_score.max(0.0))?;
    // The padding is slot 0's row of zeros, and the column for the image.
    Ok(vec![rows.pad(&dims![1, 1], &dims![0, 0], 0.0).gather(0, slots).unsqueeze(&[0, 1])])
}

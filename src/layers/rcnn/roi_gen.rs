//! RoiGen (leon-liangwu/MaskYolo_Caffe, roi_gen_layer.cpp): regions from a YOLO map that has no classes.
//!
//! The boxes whose objectness is above `thresh` are suppressed within each image. The first `prop_num` survivors, by
//! image, anchor, row and column, are clamped to the image and scaled to `net_w` × `net_h`. The second top has a 1 for
//! each. Both are filled up with zeros.

use crate::caffe::proto::RoiGenParameter;
use crate::graph::{DType, Dim};
use crate::layers::context::{agree, positive};
use crate::layers::detection::boxes::{cells, corners};
use crate::layers::detection::flags::{flags, numbered_rows, numbers_of};
use crate::layers::detection::suppression::{RULED_OUT, Suppression};
use crate::layers::{Layer, Tops};

const SUPPRESSION: Suppression = Suppression { overlap: 0.4, limit: None };

pub fn roi_gen<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let g = layer.g;
    let p = layer.param::<RoiGenParameter>();
    let [batch, channels, height, width] = layer.shape(0)?;
    let anchors = positive("num_object", p.num_object())?;
    let most = positive("prop_num", p.prop_num())?;
    ensure!(
        p.num_class() == 0 && p.num_coord() == 4,
        "the layer misreads its map unless `num_class` is 0 and num_coord 4"
    );
    let has_all_anchors = p.anchor_x.len() as i64 == anchors && p.anchor_y.len() as i64 == anchors;
    ensure!(has_all_anchors, "there must be as many `anchor_x` and anchor_y as num_object");
    ensure!(
        agree(&channels, &(5 * anchors).into())?,
        "the `bottom` {} must have 5 channels for each anchor",
        layer.describe(0)
    );

    let map_cells = &height * &width;
    let values = layer.x().reshape(&dims![batch, anchors, 5, map_cells]).transpose(&[0, 1, 3, 2]);
    let [shift, growth, objectness] = values.parts(3, dims![2, 2, 1]);
    let sides: Vec<f32> = p.anchor_x.iter().zip(&p.anchor_y).flat_map(|(&x, &y)| [x, y]).collect();
    let map = g.sizes(&dims![width, height]).cast(DType::FLOAT);
    let centre = (shift.apply("Sigmoid") + cells(g, &height, &width).merge_axes(0, 3)) / map;
    let size = growth.apply("Exp") * g.floats(&[anchors, 1, 2], &sides) / map;
    let boxes = corners(centre, size).merge_axes(1, 3);

    let scores = objectness.apply("Sigmoid").merge_axes(1, 4);
    let survivors = SUPPRESSION.survivor_flags(boxes, scores.only_if(scores.above(p.thresh().max(0.0)), RULED_OUT))?;
    let numbers = numbers_of(survivors.merge_axes(0, 2), &Dim::from(most));

    let net_width = p.net_w() as f32;
    let net_height = p.net_h() as f32;
    let in_pixels = boxes.clip(0.0, 1.0) * g.floats(&[4], &[net_width, net_height, net_width, net_height]);
    let image = g.count_up(&batch).reshape(&dims![batch, 1, 1]).expand(&boxes.shape_with(2, 1));
    let regions = g.concat(&[image, in_pixels], 2).merge_axes(0, 2);
    Ok(vec![numbered_rows(regions, numbers), flags(numbers.above(0.0))])
}

//! Region and RegionYolo (openvinotoolkit/training_toolbox_caffe, region_yolo_layer.cpp): YOLO's activations, without
//! any box being decoded. Of each anchor's channels, x, y and the objectness get a sigmoid, the other coordinates are
//! copied, and the classes get a softmax.

use crate::Result;
use crate::caffe::proto::{DarknetRegionFields, FlattenParameter, RegionParameter, RegionYoloFields};
use crate::graph::{Dim, Var};
use crate::layers::context::{agree, positive};
use crate::layers::{Layer, Tops};

/// As the darknet2caffe converters write it, often with every key of Darknet's section.
pub fn region<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let darknet = layer.param::<DarknetRegionFields>();
    ensure!(darknet.softmax() != 0, "no Caffe has a Region whose `softmax` is 0");
    ensure!(darknet.background() == 0, "no Caffe has a Region with a `background`");
    let anchors = positive("num", layer.param::<RegionParameter>().num())?;
    Ok(vec![activated(layer, anchors, true)?])
}

/// Region, flattened. Without `do_softmax`, which OpenVINO's importer adds for YOLOv3, each class gets a sigmoid,
/// `mask` lists the anchors, and the shape is kept.
pub fn region_yolo<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let own = layer.param::<RegionYoloFields>();
    if !own.do_softmax() {
        ensure!(!own.mask.is_empty(), "without `do_softmax` it needs a mask");
        return Ok(vec![activated(layer, own.mask.len() as i64, false)?]);
    }
    let anchors = positive("num", layer.param::<RegionParameter>().num())?;
    let flatten = layer.param::<FlattenParameter>();
    let first = layer.axis("axis", flatten.axis())?;
    let last = layer.axis("end_axis", flatten.end_axis())?;
    ensure!(first <= last, "`end_axis` comes before axis");
    Ok(vec![activated(layer, anchors, true)?.merge_axes(first, last + 1)])
}

fn activated<'g>(layer: &Layer<'g>, anchors: i64, has_softmax: bool) -> Result<Var<'g>> {
    let p = layer.param::<RegionParameter>();
    let [batch, channels, height, width] = layer.shape(0)?;
    let classes = positive("classes", p.classes())?;
    let coordinates = i64::from(p.coords());
    ensure!(coordinates >= 2, "`coords` must be at least 2");
    let per_anchor = coordinates + 1 + classes;
    let wanted = Dim::from(anchors) * per_anchor;
    ensure!(agree(&channels, &wanted)?, "for these `classes`, {} must have {wanted} channels", layer.describe(0));

    let values = layer.x().reshape(&dims![batch * anchors, per_anchor, height, width]);
    let mut parts = vec![values.slice(1, 0, 2).apply("Sigmoid")];
    if coordinates > 2 {
        parts.push(values.slice(1, 2, coordinates));
    }
    parts.push(values.slice(1, coordinates, coordinates + 1).apply("Sigmoid"));
    let scores = values.slice(1, coordinates + 1, per_anchor);
    parts.push(if has_softmax { scores.softmax(1) } else { scores.apply("Sigmoid") });
    Ok(layer.g.concat(&parts, 1).reshape(&layer.x().shape()))
}

//! Layers that trade pixels for channels, in square blocks.

use crate::Result;
use crate::caffe::proto::{GsTilingParameter, ReorgParameter, ReorgYoloParameter, TilingParameter};
use crate::graph::{Dim, Var};
use crate::layers::context::{divided, positive};
use crate::layers::{Layer, Tops};

/// gklz1982/caffe-yolov2's (reorg_layer.cpp). Its reverse is ordinary depth-to-space.
pub fn reorg<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ReorgParameter>();
    let stride = positive("stride", p.stride())?;
    if p.reverse() {
        planes(layer, "stride", stride)?;
        return Ok(vec![layer.x().depth_to_space(stride, true)]);
    }
    Ok(vec![as_in_darknet(layer, stride)?])
}

/// openvinotoolkit/training_toolbox_caffe's (reorg_yolo_layer.cpp).
pub fn reorg_yolo<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let stride = positive("stride", layer.param::<ReorgYoloParameter>().stride())?;
    Ok(vec![as_in_darknet(layer, stride)?])
}

/// Wulingtian/yolov5_caffe's (reorg_layer.cu): space-to-depth, with the place in the block as the faster part of
/// the channel's index.
pub fn yolov5<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ReorgParameter>();
    ensure!(!p.reverse(), "in yolov5_caffe, `reverse` changes the top's shape but not what is written to it");
    let stride = positive("stride", p.stride())?;
    let [batch, channels, _, _] = layer.shape(0)?;
    let [rows, columns] = blocks(layer, stride)?;
    let by_block = layer.x().reshape(&dims![&batch * &channels, rows, stride, columns, stride]);
    let by_place = by_block.transpose(&[0, 2, 4, 1, 3]);
    Ok(vec![by_place.reshape(&dims![batch, channels * (stride * stride), rows, columns])])
}

pub fn shrinks(layer: &Layer) -> bool {
    let p = layer.param::<ReorgParameter>();
    !p.reverse() && p.stride() > 1
}

pub fn has_channels_that_darknet_cannot_take(layer: &Layer) -> bool {
    let block = u64::from(layer.param::<ReorgParameter>().stride()).pow(2);
    shrinks(layer) && layer.x().dim(1).known().is_some_and(|channels| !channels.unsigned_abs().is_multiple_of(block))
}

/// SeokjuLee/VPGNet's (tiling_layer.cpp): depth-to-space, with the place in the block as the faster part.
pub fn tiling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let side = positive("tile_dim", layer.param::<TilingParameter>().tile_dim())?;
    planes(layer, "tile_dim", side)?;
    Ok(vec![layer.x().depth_to_space(side, false)])
}

/// Xilinx's (gs_tiling_layer.cpp): space-to-depth or its `reverse`, with the place in the block as the slower part.
pub fn gs_tiling<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<GsTilingParameter>();
    let stride = positive("stride", p.stride())?;
    let Some(is_reversed) = p.reverse else {
        let error =
            error!(Unsupported: "`gs_tiling_param` does not give reverse, whose default Xilinx has not published");
        return Err(
            error.remedy("add reverse: true if the layer enlarges the map, and reverse: false if it shrinks it")
        );
    };
    if is_reversed {
        planes(layer, "stride", stride)?;
        return Ok(vec![layer.x().depth_to_space(stride, true)]);
    }
    blocks(layer, stride)?;
    Ok(vec![layer.x().space_to_depth(stride)])
}

/// Darknet's rearrangement, which has the shape of space-to-depth but another order.
fn as_in_darknet<'g>(layer: &Layer<'g>, stride: i64) -> Result<Var<'g>> {
    let [batch, channels, height, width] = layer.shape(0)?;
    let planes = planes(layer, "stride", stride)?;
    let [rows, columns] = blocks(layer, stride)?;
    let by_block = layer.x().reshape(&dims![batch, planes, height, stride, width, stride]);
    let by_place = by_block.transpose(&[0, 3, 5, 1, 2, 4]);
    Ok(by_place.reshape(&dims![batch, channels * (stride * stride), rows, columns]))
}

/// How many whole blocks of `side` × `side` the channels make.
fn planes(layer: &Layer, field: &str, side: i64) -> Result<Dim> {
    let [_, channels, _, _] = layer.shape(0)?;
    divided("the number of channels", &channels, field, side * side)
}

/// How many whole blocks there are down and across.
fn blocks(layer: &Layer, stride: i64) -> Result<[Dim; 2]> {
    let [_, _, height, width] = layer.shape(0)?;
    Ok([divided("the height", &height, "stride", stride)?, divided("the width", &width, "stride", stride)?])
}

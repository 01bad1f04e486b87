//! Reorg (gklz1982/caffe-yolov2, reorg_layer.cpp).

use crate::caffe::proto::ReorgParameter;
use crate::layers::context::{divided, positive};
use crate::layers::{Layer, Tops};

/// Darknet's rearrangement, which is not space-to-depth. Its reverse is ordinary depth-to-space.
pub fn reorg<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ReorgParameter>();
    let [n, c, h, w] = layer.shape(0)?;
    let stride = positive("stride", p.stride())?;
    let planes = divided("the number of channels", &c, "stride", stride * stride)?;
    if p.reverse() {
        return Ok(vec![layer.x().depth_to_space(stride, true)]);
    }
    let rows = divided("the height", &h, "stride", stride)?;
    let columns = divided("the width", &w, "stride", stride)?;
    let blocks = layer.x().reshape(&dims![n, planes, h, stride, w, stride]).transpose(&[0, 3, 5, 1, 2, 4]);
    Ok(vec![blocks.reshape(&dims![n, c * (stride * stride), rows, columns])])
}

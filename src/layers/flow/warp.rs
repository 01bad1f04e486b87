//! Warps: top pixel (y, x) is a bilinear sample of the first bottom, at a position that the second one gives.
//! Channel 0 of a flow is horizontal and channel 1 vertical, in pixels. The forks differ at the border.

use crate::Result;
use crate::caffe::proto::FlowWarpParameter;
use crate::caffe::proto::flow_warp_parameter::Fill;
use crate::graph::{Border, Dim, Var};
use crate::layers::context::shapes_agree;
use crate::layers::resize::axis::within;
use crate::layers::{Layer, Tops};

/// Moves by the flow, and fills in unless 0 ≤ X < W and 0 ≤ Y < H (lmb-freiburg/flownet2, flow_warp_layer.cu).
pub fn flow_warp<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let x = layer.x();
    let [rows, columns] = moved_pixels(layer)?;
    let fill = match layer.param::<FlowWarpParameter>().fill_value() {
        Fill::Zero => 0.0,
        Fill::NotANumber => f32::NAN,
    };
    let is_inside = is_before_end(rows, x.dim(2)).and(is_before_end(columns, x.dim(3)));
    let warped = x.sample(rows, columns, Border::Clamp).only_if(is_inside.unsqueeze(&[1]), fill);
    Ok(vec![warped.assume(&x.shape())])
}

/// Moves by the flow, and gives 0 past the centres of the outer pixels (NVlabs/PWC-Net, warp_layer.cu).
pub fn pwcnet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [rows, columns] = moved_pixels(layer)?;
    let x = layer.x();
    let is_inside = is_between_centres(rows, x.dim(2)).and(is_between_centres(columns, x.dim(3)));
    let warped = x.sample(rows, columns, Border::Clamp).only_if(is_inside.unsqueeze(&[1]), 0.0);
    Ok(vec![warped.assume(&x.shape())])
}

/// The second bottom holds the positions themselves (twhui/LiteFlowNet, warp_layer.cu).
pub fn liteflownet<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [rows, columns] = vertical_and_horizontal(layer)?;
    Ok(vec![layer.x().sample(rows, columns, Border::Zeros).assume(&layer.x().shape())])
}

/// LiteFlowNet makes positions of a flow by adding a Grid to it. PWC-Net has no such layer.
pub fn net_has_a_grid(layer: &Layer) -> bool {
    layer.net.ask("has a Grid", |layers| layers.iter().any(|other| other.is_a("Grid")))
}

/// Each pixel's column and row (twhui/LiteFlowNet, grid_layer.cpp).
pub fn grid<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [n, _, h, w] = layer.shape(0)?;
    let plane = dims![n, 1, &h, &w];
    let columns = layer.g.count_up(w).expand(&plane);
    let rows = layer.g.count_up(h).unsqueeze(&[1]).expand(&plane);
    Ok(vec![layer.g.concat(&[columns, rows], 1)])
}

/// Whether 0 ≤ position < size.
pub fn is_before_end(positions: Var<'_>, size: Dim) -> Var<'_> {
    positions.below(0.0).apply("Not").and(positions.below(positions.g.float_size(size)))
}

/// Whether 0 ≤ position ≤ size − 1.
fn is_between_centres(positions: Var<'_>, size: Dim) -> Var<'_> {
    within(positions, &size).with("Equal", positions)
}

/// The row and the column that the flow takes each pixel to, each (N, H, W).
fn moved_pixels<'g>(layer: &Layer<'g>) -> Result<[Var<'g>; 2]> {
    let [down, across] = vertical_and_horizontal(layer)?;
    let rows = layer.g.count_up(down.dim(1)).unsqueeze(&[1]);
    let columns = layer.g.count_up(across.dim(2));
    Ok([down + rows, across + columns])
}

/// The channels of the second bottom, each (N, H, W).
fn vertical_and_horizontal<'g>(layer: &Layer<'g>) -> Result<[Var<'g>; 2]> {
    let [n, _, h, w] = layer.shape(0)?;
    let flow = layer.bottoms[1];
    let fits = shapes_agree(&flow.shape(), &dims![n, 2, h, w])?;
    ensure!(fits, "the `bottom` {} must have 2 channels and the size of {}", layer.describe(1), layer.describe(0));
    let [horizontal, vertical] = flow.parts(1, dims![1, 1]);
    Ok([vertical.squeeze(1), horizontal.squeeze(1)])
}

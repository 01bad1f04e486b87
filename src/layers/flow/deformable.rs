//! DeformableConvolution (unsky/Deformable-ConvNets-caffe, deformable_im2col.cu): each tap of the kernel is moved by
//! an offset from the second bottom, and sampled bilinearly. A tap is 0 unless 0 ≤ y < H and 0 ≤ x < W, so nothing
//! fades at the border as in ONNX's DeformConv.

use super::warp::is_before_end;
use crate::Result;
use crate::caffe::proto::{ConvolutionParameter, DeformableFields};
use crate::graph::{Border, Dim, Var, Window};
use crate::layers::context::{agree, divided, fixed, positive};
use crate::layers::stock::conv::{Filters, Geometry};
use crate::layers::{Layer, Tops};

/// The most taps of a kernel, since their positions are listed at conversion.
const MAX_TAPS: i64 = 1 << 12;

pub fn deformable_convolution<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [n, c, h, w] = layer.shape(0)?;
    let p = layer.param::<ConvolutionParameter>();
    ensure!(layer.axis("axis", p.axis())? == 1, "`axis` must be 1");
    let geometry = Geometry::new(layer, p)?;
    let window = &geometry.window;
    let taps = window.kernel[0] * window.kernel[1];
    ensure!(taps <= MAX_TAPS, "the `kernel_size` is too large");
    let Filters { weight, bias, group } = geometry.filters(layer)?;

    // Each group of channels that shares offsets is sampled as an image of its own.
    let parts = positive("deformable_group", layer.param::<DeformableFields>().deformable_group())?;
    let part_channels = divided("the number of input channels", &c, "deformable_group", parts)?;
    let images = layer.x().reshape(&dims![&n * parts, part_channels, &h, &w]);
    let height = top_side(layer, window, 0)?;
    let width = top_side(layer, window, 1)?;
    let [down, across] = offsets(layer, parts, taps, [&height, &width])?;

    let kernel_width = window.kernel[1];
    let tap_rows: Vec<f32> =
        (0..taps).map(|tap| (tap / kernel_width * window.dilation[0] - window.pad_before[0]) as f32).collect();
    let tap_columns: Vec<f32> =
        (0..taps).map(|tap| (tap % kernel_width * window.dilation[1] - window.pad_before[1]) as f32).collect();
    let window_rows = (layer.g.count_up(&height) * window.stride[0] as f32).unsqueeze(&[1]);
    let window_columns = layer.g.count_up(&width) * window.stride[1] as f32;
    let rows = down + (layer.g.floats(&[taps, 1, 1], &tap_rows) + window_rows);
    let columns = across + (layer.g.floats(&[taps, 1, 1], &tap_columns) + window_columns);

    let is_inside = is_before_end(rows, h).and(is_before_end(columns, w));
    let samples = images.sample(rows, columns, Border::Clamp) * is_inside.unsqueeze(&[1]).cast(images.dtype());
    let patches = samples.reshape(&dims![n, c * taps, height, width]);
    let filters = weight.reshape(&dims![weight.dim(0), weight.dim(1) * taps, 1, 1]);
    Ok(vec![patches.conv(filters, bias, &Window::new(&[1, 1], &[1, 1], &[0, 0]), group)])
}

fn top_side(layer: &Layer, window: &Window, axis: usize) -> Result<Dim> {
    let room = layer.x().dim(2 + axis) + 2 * window.pad_before[axis] - window.extent(axis);
    ensure!(room.known().is_none_or(|room| room >= 0), "{} is smaller than the kernel", layer.describe(0));
    Ok(room.div_floor(window.stride[axis]) + 1)
}

/// The vertical and the horizontal offsets, each (N · parts, taps, height, width).
fn offsets<'g>(layer: &Layer<'g>, parts: i64, taps: i64, [height, width]: [&Dim; 2]) -> Result<[Var<'g>; 2]> {
    let [n, _, h, w] = layer.shape(0)?;
    let [items, channels, rows, columns] = layer.shape(1)?;
    let wanted = 2 * parts * taps;
    let fits = fixed(&channels)? == wanted && agree(&items, &n)? && agree(&rows, &h)? && agree(&columns, &w)?;
    ensure!(
        fits,
        "the `bottom` {} must have {wanted} channels and the size of {}",
        layer.describe(1),
        layer.describe(0)
    );

    // The fork demands the bottom's size, but reads the first numbers of each item at the top's size.
    let mut offsets = layer.bottoms[1].assume(&dims![&n, wanted, &h, &w]);
    if (height, width) != (&h, &w) {
        let spare = &h * &w - height * width;
        ensure!(
            spare.known().is_none_or(|spare| spare >= 0),
            "its `top` is larger than its offsets, so the fork reads past them"
        );
        offsets = offsets.merge_axes(1, 4).slice(1, 0, height * width * wanted);
    }
    let pairs = offsets.reshape(&dims![&n * (parts * taps), 2, height, width]).parts(1, dims![1, 1]);
    Ok(pairs.map(|offsets| offsets.reshape(&dims![&n * parts, taps, height, width])))
}

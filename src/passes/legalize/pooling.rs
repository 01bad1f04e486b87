//! What the forms of pooling share.

use super::data_input;
use crate::graph::{Node, Var, Window};
use crate::passes::edit::Edit;

/// The input and window of a pooling node with one output and explicit padding, which rounds down.
pub fn padded_pooling<'a>(edit: &Edit<'a>, index: usize) -> Option<(Var<'a>, Window)> {
    let x = data_input(edit, index)?;
    let node = edit.node(index);
    let kernel = node.ints("kernel_shape")?;
    let pads = node.ints("pads")?;
    let ones = vec![1; kernel.len()];
    let stride = node.ints("strides").unwrap_or(&ones);
    let dilation = node.ints("dilations").unwrap_or(&ones);

    let axes = kernel.len();
    let fits = x.rank() == axes + 2 && pads.len() == 2 * axes && stride.len() == axes && dilation.len() == axes;
    let is_small = |size: &i64| (0..=i32::MAX.into()).contains(size);
    let is_sound = [kernel, pads, stride, dilation].concat().iter().all(is_small) && !stride.contains(&0);
    let is_explicit = node.text("auto_pad").is_none_or(|mode| mode == "NOTSET") && node.int("ceil_mode") != Some(1);
    let is_padded = pads.iter().any(|&pad| pad > 0);
    if !(fits && is_sound && is_explicit && is_padded && node.outputs.len() == 1) {
        return None;
    }
    let (before, after) = pads.split_at(axes);
    Some((x, Window { dilation: dilation.to_vec(), pad_after: after.to_vec(), ..Window::new(kernel, stride, before) }))
}

pub fn counts_padding(average: &Node) -> bool {
    average.int("count_include_pad") == Some(1)
}

//! What convolution and pooling share: reading a sliding window, and seeing a blob as a batch of maps.

use crate::Result;
use crate::graph::Var;
use crate::layers::Layer;
use crate::layers::context::positive;
use crate::words::list;

/// The values of a field that has an `_h` and a `_w` form too, which must come together.
pub fn list_or_pair(field: &str, values: &[u32], pair: [Option<u32>; 2]) -> Result<Vec<u32>> {
    match (values, pair) {
        (_, [None, None]) => Ok(values.to_vec()),
        ([], [Some(height), Some(width)]) => Ok(vec![height, width]),
        _ => bail!("give either `{field}` or both its _h and _w forms"),
    }
}

/// One value for each of `axes`, from a field that is given once, once for each, or not at all.
pub fn per_axis(field: &str, values: &[u32], default: Option<u32>, axes: usize) -> Result<Vec<i64>> {
    let values = match (values, default) {
        _ if values.len() == axes => values.to_vec(),
        (&[value], _) | (&[], Some(value)) => vec![value; axes],
        _ => bail!("`{field}` must be given once, or once for each of {axes} spatial axes, or as _h and _w"),
    };
    let may_be_zero = default == Some(0);
    let check = |value: u32| if may_be_zero && value == 0 { Ok(0) } else { positive(field, value) };
    values.into_iter().map(check).collect()
}

/// `y`, which came from the merged axes of `x` before `channel_axis`, with those axes apart again.
pub fn with_batch_of<'g>(x: Var<'g>, channel_axis: usize, y: Var<'g>) -> Var<'g> {
    let mut shape = x.shape();
    shape.truncate(channel_axis);
    shape.extend(y.shape().into_iter().skip(1));
    y.reshape(&shape)
}

pub fn smaller_than_kernel(layer: &Layer, kernel: &[i64]) -> crate::Error {
    error!("{} is smaller than the kernel, {}", layer.describe(0), list(kernel))
        .remedy("give a larger input with --input-shape")
}

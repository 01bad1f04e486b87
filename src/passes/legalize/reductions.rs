//! OpenCV 4.14 miscomputes a sum or mean over an image's channels, height and width, so it takes two steps.

use super::{ask, data_input, replace};
use crate::Result;
use crate::graph::Reduce;
use crate::passes::edit::Edit;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["ReduceSum", "ReduceMean"]) {
        let Some(x) = data_input(edit, index) else { continue };
        let mut axes = ask(edit, index, |site| site.reduced_axes().unwrap_or_default());
        axes.sort();
        if x.rank() != 4 || axes != [1, 2, 3] {
            continue;
        }
        let node = edit.node(index);
        let keep = node.int("keepdims") != Some(0);
        let kind = if node.op == "ReduceSum" { Reduce::Sum } else { Reduce::Mean };
        edit.name_after(index, "");
        let planes = x.reduce(kind, [2, 3], keep);
        let y = match (kind, x.dim(1).known()) {
            // ncnn loses the axis of a ReduceSum over a single one.
            (Reduce::Sum, Some(channels)) => planes.reduce(Reduce::Mean, [1], keep) * channels as f32,
            _ => planes.reduce(kind, [1], keep),
        };
        replace(edit, index, y);
    }
    Ok(())
}

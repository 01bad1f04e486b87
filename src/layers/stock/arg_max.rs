//! ArgMax: positions as floats, with ties going to the highest.

use crate::caffe::proto::ArgMaxParameter;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

pub fn arg_max<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ArgMaxParameter>();
    let x = layer.x();
    let count = positive("top_k", p.top_k())?;
    layer.require_rank(0, 1)?;
    let (rows, axis) = match p.axis {
        Some(axis) => (x, layer.axis("axis", axis)?),
        None => (x.merge_axes(1, x.rank()), 1),
    };
    let size = rows.dim(axis);
    ensure!(size.known().is_none_or(|size| count <= size), "`top_k` is more than the {size} values to choose from");
    let (values, positions) = best(rows, axis, count);
    if p.axis.is_some() {
        return Ok(vec![if p.out_max_val() { values } else { positions }]);
    }
    let parts = if p.out_max_val() { vec![positions, values] } else { vec![positions] };
    let mut shape = dims![x.dim(0), parts.len(), count].to_vec();
    shape.resize(x.rank().max(3), Dim::Known(1));
    Ok(vec![layer.g.concat(&parts, 1).reshape(&shape)])
}

fn best(x: Var, axis: usize, count: i64) -> (Var, Var) {
    if count == 1 {
        return (x.reduce(Reduce::Max, [axis], true), x.last_max(axis));
    }
    let (values, from_end) = x.reverse(axis).top(axis, count);
    (values, x.g.float_size(x.dim(axis) - 1) - from_end.cast(DType::FLOAT))
}

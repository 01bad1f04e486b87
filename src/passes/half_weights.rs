//! Stores weights as float16, each behind a Cast back to float32. Engines fold the Casts when they load the model.

use half::f16;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::Result;
use crate::files::Data;
use crate::graph::{Attr, DType, Graph, Node, Tensor, Value};

/// What one thread scans at a time.
const STRETCH: u64 = 4 << 20;

/// Gives the names of the weights that stay float32 because float16 cannot hold them.
pub fn halve_weights(graph: &mut Graph) -> Result<Vec<String>> {
    let (mut seen, mut weights) = (FxHashSet::default(), Vec::new());
    graph.body.walk(&mut |body| {
        // Statistics are small, and a rounded mean or variance would spoil a whole channel.
        for &id in body.nodes.iter().filter(|node| node.op != "BatchNormalization").flat_map(|node| &node.inputs) {
            let weight = graph.values[id].constant().filter(|tensor| tensor.is_learned && tensor.dtype == DType::FLOAT);
            weights.extend(weight.filter(|_| seen.insert(id)).map(|tensor| (id, tensor.clone())));
        }
    });
    let largest: Vec<f32> =
        weights.par_iter().map(|(_, tensor)| largest_magnitude(&tensor.data)).collect::<Result<_>>()?;

    let (mut casts, mut kept) = (Vec::new(), Vec::new());
    for ((id, tensor), largest) in weights.into_iter().zip(largest) {
        let name = graph.values[id].name.clone();
        if largest != 0.0 && !(f16::MIN_POSITIVE.to_f32()..=f16::MAX.to_f32()).contains(&largest) {
            kept.push(name);
            continue;
        }
        let halved = Tensor::new(DType::FLOAT16, tensor.dims, tensor.data.halved());
        let stored = graph.values.add(Value::from_tensor(format!("{name}/float16"), halved));
        graph.values[id].tensor = None;
        let mut cast = Node { name, op: "Cast".into(), inputs: vec![stored], outputs: vec![id], ..Node::default() };
        cast.set("to", Attr::Int(DType::FLOAT.0.into()));
        casts.push(cast);
    }
    graph.body.nodes.splice(..0, casts);
    graph.body.walk_mut(&mut |body| body.initializers.retain(|&id| graph.values[id].tensor.is_some()));
    Ok(kept)
}

/// NaN if there is one.
fn largest_magnitude(floats: &Data) -> Result<f32> {
    let scan = |stretch: u64| {
        let mut largest = 0;
        // Magnitudes order as their bits do, and integers compare in bulk.
        floats.part(stretch * STRETCH..floats.len().min((stretch + 1) * STRETCH)).for_each_floats(|floats| {
            largest = floats.iter().fold(largest, |largest, value| largest.max(value.abs().to_bits() as i32));
        })?;
        Ok(largest as u32)
    };
    (0..floats.len().div_ceil(STRETCH))
        .into_par_iter()
        .map(scan)
        .try_reduce(|| 0, |a, b| Ok(a.max(b)))
        .map(f32::from_bits)
}

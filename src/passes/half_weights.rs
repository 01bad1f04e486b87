//! Stores weights as float16, each behind a Cast back to float32. Engines fold the Casts when they load the model.

use half::f16;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::magnitude::largest_magnitude;
use crate::Result;
use crate::graph::{Attr, DType, Graph, Node, Tensor, Value, ValueId};
use crate::threads::in_pool;

/// Gives the names of the weights that stay float32 because float16 cannot hold them.
pub fn halve_weights(graph: &mut Graph) -> Result<Vec<String>> {
    let weights = weights(graph);
    let largest: Vec<f32> =
        in_pool(|| weights.par_iter().map(|(_, tensor)| largest_magnitude(&tensor.data)).collect())?;

    let mut casts = Vec::new();
    let mut kept = Vec::new();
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

/// The learned float32 constants, in the order in which they are first read.
fn weights(graph: &Graph) -> Vec<(ValueId, Tensor)> {
    let mut seen = FxHashSet::default();
    let mut weights = Vec::new();
    graph.body.walk(&mut |body| {
        // Statistics are small, and a rounded mean or variance would spoil a whole channel.
        for &id in body.nodes.iter().filter(|node| node.op != "BatchNormalization").flat_map(|node| &node.inputs) {
            let Some(tensor) = graph.values[id].constant() else { continue };
            if tensor.is_learned && tensor.dtype == DType::FLOAT && seen.insert(id) {
                weights.push((id, tensor.clone()));
            }
        }
    });
    weights
}

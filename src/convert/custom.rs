//! Splices a user's ONNX graph in place of a layer. Its inputs are the bottoms, then the layer's weights.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::graph::infer::{Site, annotate, propagate};
use crate::graph::{Body, Builder, DType, Dim, Graph, Node, Value, ValueId, Var, fold, opset};
use crate::layers::{Layer, agree};
use crate::onnx::declared_sizes;
use crate::words::{count, list};
use crate::{Error, Result};

/// The most elements of a constant that is computed while the graph is spliced in.
const MAX_FOLDED: i64 = 1 << 14;

pub fn splice<'g>(layer: &Layer<'g>, path: &Path, own: &Graph) -> Result<Vec<Var<'g>>> {
    build(layer, own).map_err(|error| {
        error.context(path.display()).remedy(
            "its inputs must be the layer's bottoms and then its weights, and its outputs the tops, all float32",
        )
    })
}

fn build<'g>(layer: &Layer<'g>, own: &Graph) -> Result<Vec<Var<'g>>> {
    let g = layer.g;
    let inputs: Vec<_> =
        own.body.inputs.iter().zip(&own.body.rest.input).filter(|(id, _)| own.values[**id].tensor.is_none()).collect();
    let (bottoms, tops) = (layer.bottoms.len(), layer.proto.top.len());
    let takes_all =
        inputs.len() == bottoms + layer.blob_count() || (layer.wants_only_shapes() && inputs.len() >= bottoms);
    let has = format!("{} and {}", count(bottoms, "bottom"), count(layer.blob_count(), "weight"));
    ensure!(takes_all, "it takes {}, but the layer has {has}", count(inputs.len(), "input"));
    ensure!(
        own.body.outputs.len() == tops,
        "it gives {}, but the layer has {}",
        count(own.body.outputs.len(), "output"),
        count(tops, "top")
    );
    ensure!(own.body.sparse.is_empty(), "it has sparse initializers");

    // The file's values as ours, and the size that each of its axis names stands for here.
    let (mut ids, mut symbols) = (FxHashMap::from_iter([(ValueId::ABSENT, ValueId::ABSENT)]), FxHashMap::default());
    for (index, (&id, info)) in inputs.into_iter().enumerate() {
        let (value, name) = (&own.values[id], info.name());
        ensure!(value.dtype == DType::FLOAT, "its input \"{name}\" is {}", value.dtype);
        let declared = value.shape.as_deref();
        let given = match layer.bottoms.get(index) {
            Some(bottom) => *bottom,
            None => {
                let stored =
                    layer.supply.blobs.get(index - bottoms).and_then(Option::as_ref).map(|blob| blob.dims.clone());
                let dims = declared
                    .and_then(Dim::all_known)
                    .or(stored)
                    .ok_or_else(|| error!("the shape of \"{name}\" is not known"))?;
                layer.weight(name, &dims, None)?
            }
        };
        if let Some(declared) = declared {
            let fits = |so_far: bool, (size, own): (&Dim, Dim)| {
                Ok::<_, crate::Error>(so_far && (size.known().is_none() || agree(size, &own)?))
            };
            let fits = declared.iter().zip(given.shape()).try_fold(declared.len() == given.rank(), fits)?;
            ensure!(fits, "its input \"{name}\" is {}, but the layer gives it {}", list(declared), list(given.shape()));
        }
        symbols.extend(
            declared_sizes(info).into_iter().flatten().zip(given.shape()).filter(|(size, _)| size.known().is_none()),
        );
        ids.insert(id, given.id);
    }
    own.body.walk(&mut |body| {
        for id in body.defined() {
            ids.entry(id).or_insert_with(|| g.add(adopted(layer, &own.values[id])).id);
        }
    });
    let mut body = own.body.clone();
    body.rename(&|id| ids[&id]);
    body.try_walk_mut(&mut |body| prepare(body, layer))?;
    for node in body.nodes {
        add_node(g, node, own.opset)?;
    }
    let top = |(&id, info)| {
        // Where our rules cannot tell a size, the file's declaration does.
        let resolve = |size: Dim| if size.known().is_some() { Some(size) } else { symbols.get(&size).cloned() };
        let declared: Option<Vec<_>> = declared_sizes(info).map(|sizes| sizes.into_iter().map(resolve).collect());
        let (output, name) = (g.var(id), info.name());
        ensure!(output.dtype() == DType::FLOAT, "its output \"{name}\" is {}", output.dtype());
        ensure!(output.value().shape.is_some(), "its output \"{name}\" needs a declared shape");
        let best = |(axis, size): (usize, Dim)| match declared.as_ref().and_then(|sizes| sizes.get(axis)?.clone()) {
            Some(declared) if !size.is_determined() => declared,
            _ => size,
        };
        Ok(output.assume(&output.shape().into_iter().enumerate().map(best).collect::<Vec<_>>()))
    };
    body.outputs.iter().zip(&own.body.rest.output).map(top).collect()
}

/// A value of the file, under a name within the layer. Sizes are worked out afresh from our bottoms.
fn adopted(layer: &Layer, value: &Value) -> Value {
    let name = format!("{}/{}", layer.proto.name(), value.name);
    match &value.tensor {
        Some(tensor) => Value::from_tensor(name, tensor.clone()),
        None => {
            let shape = value.shape.as_ref().map(|shape| shape.iter().map(|_| Dim::unknown()).collect());
            Value { name, dtype: value.dtype, shape, ..Value::default() }
        }
    }
}

fn prepare(body: &mut Body, layer: &Layer) -> Result<()> {
    body.rest.value_info.clear();
    body.described.clear();
    for node in &mut body.nodes {
        ensure!(!node.standard_op().is_empty(), Unsupported: "its {} is not a standard operator", node.op);
        node.name = format!("{}/{}", layer.proto.name(), node.op);
    }
    Ok(())
}

/// Adds a node of opset `from`. One whose result is a constant is left out, and so needs no form in our opset.
fn add_node(g: &Builder, mut node: Node, from: i64) -> Result<()> {
    let output = node.output(0);
    if g.var(output).value().tensor.is_some() {
        return Ok(());
    }
    Site { node: &node, values: &g.values(), opset: from }.infer()?;
    g.edit(|values, _| {
        node.subgraphs_mut().for_each(|inner| propagate(inner, values, from));
        annotate(&node, values, from);
    });
    let folded = fold(Site { node: &node, values: &g.values(), opset: from }, MAX_FOLDED);
    if let Some(tensor) = folded.filter(|_| output != ValueId::ABSENT) {
        g.edit(|values, _| values[output].set_constant(tensor));
        return Ok(());
    }
    opset::carry(&mut node, from, g).map_err(|obstacle| refusal(&node.op, from, g.opset(), obstacle.reaches))?;
    g.edit(|_, nodes| nodes.push(node));
    Ok(())
}

fn refusal(op: &str, from: i64, to: i64, reaches: i64) -> Error {
    // Every node of the graph is at home in its own opset, which makes that the one to suggest.
    let nearest = from.clamp(*opset::OFFERED.start(), *opset::OFFERED.end());
    let mut remedy = format!("export it with opset {to}");
    if (from.min(reaches)..=from.max(reaches)).contains(&nearest) {
        remedy += &format!(", or convert with --opset {nearest}");
    }
    error!(Unsupported: "its {op} is of opset {from}, and cannot be carried over to opset {to}").remedy(remedy)
}

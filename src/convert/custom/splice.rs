//! Splices a user's ONNX graph in place of a layer. Its inputs are the bottoms, then the layer's weights.

use rustc_hash::FxHashMap;

use crate::graph::infer::{Site, annotate, propagate};
use crate::graph::proto::ValueInfoProto;
use crate::graph::{Body, Builder, DType, Dim, Graph, Node, Value, ValueId, Var, fold, opset};
use crate::layers::{Layer, agree};
use crate::onnx::declared_sizes;
use crate::words::{count, list};
use crate::{Error, Result};

/// The most elements of a constant that is computed while the graph is spliced in.
const MAX_FOLDED: i64 = 1 << 14;

/// How the layer's weights get into the graph. They are never just left out.
#[derive(Clone, Copy, PartialEq)]
pub enum Weights {
    AsInputs,
    /// Whoever made the graph has read them, so it may hold them itself.
    MayBeBuiltIn,
}

pub fn splice<'g>(layer: &Layer<'g>, own: &Graph, weights: Weights) -> Result<Vec<Var<'g>>> {
    let ids = FxHashMap::from_iter([(ValueId::ABSENT, ValueId::ABSENT)]);
    let splicer = Splicer { layer, own, ids, symbols: FxHashMap::default() };
    splicer.build(weights).map_err(|error| {
        error.remedy(
            "its inputs must be the layer's bottoms and then its weights, and its outputs the tops, all float32",
        )
    })
}

struct Splicer<'a, 'g> {
    layer: &'a Layer<'g>,
    own: &'a Graph,
    /// The graph's values as ours.
    ids: FxHashMap<ValueId, ValueId>,
    /// The size that each of its axis names stands for here.
    symbols: FxHashMap<Dim, Dim>,
}

impl<'g> Splicer<'_, 'g> {
    fn build(mut self, weights: Weights) -> Result<Vec<Var<'g>>> {
        let Self { layer, own, .. } = self;
        let outputs = own.body.outputs.len();
        let tops = layer.proto.top.len();
        ensure!(outputs == tops, "it gives {}, but the layer has {}", count(outputs, "output"), count(tops, "top"));
        ensure!(own.body.sparse.is_empty(), Unsupported: "it has sparse initializers");
        self.bind_inputs(weights)?;

        own.body.walk(&mut |body| {
            for id in body.defined() {
                self.ids.entry(id).or_insert_with(|| layer.g.add(adopted(layer, &own.values[id])).id);
            }
        });
        let mut body = own.body.clone();
        body.rename(&|id| self.ids[&id]);
        body.try_walk_mut(&mut |body| prepare(body, layer))?;
        for node in body.nodes {
            add_node(layer.g, node, own.opset)?;
        }
        body.outputs.iter().zip(&own.body.rest.output).map(|(&id, info)| self.top(layer.g.var(id), info)).collect()
    }

    fn bind_inputs(&mut self, weights: Weights) -> Result<()> {
        let Self { layer, own, .. } = *self;
        let declared = own.body.inputs.iter().copied().zip(&own.body.rest.input);
        let inputs: Vec<_> = declared.filter(|&(id, _)| own.values[id].tensor.is_none()).collect();
        let bottoms = layer.bottoms.len();
        let takes_all = inputs.len() == bottoms + layer.blob_count();
        let holds_weights = inputs.len() == bottoms && weights == Weights::MayBeBuiltIn;
        let weights_may_be_missing = inputs.len() >= bottoms && layer.wants_only_shapes();
        ensure!(
            takes_all || holds_weights || weights_may_be_missing,
            "it takes {}, but the layer has {} and {}",
            count(inputs.len(), "input"),
            count(bottoms, "bottom"),
            count(layer.blob_count(), "weight")
        );
        if holds_weights {
            for blob in layer.supply.blobs.iter().flatten() {
                layer.blob("weight", &blob.dims, None)?;
            }
        }
        for (index, (id, info)) in inputs.into_iter().enumerate() {
            let given = match layer.bottoms.get(index) {
                Some(bottom) => *bottom,
                None => weight(layer, index - bottoms, &own.values[id])?,
            };
            require_fit(&own.values[id], given)?;
            let sizes = declared_sizes(info).into_iter().flatten().zip(given.shape());
            // A function is shown each size that has no name as `?`, and may hand that back.
            self.symbols.extend(sizes.filter(|(size, _)| size.known().is_none() && size.to_string() != "?"));
            self.ids.insert(id, given.id);
        }
        Ok(())
    }

    /// Where our rules cannot tell a size, the graph's declaration does.
    fn top(&self, output: Var<'g>, info: &ValueInfoProto) -> Result<Var<'g>> {
        let name = info.name();
        ensure!(output.dtype() == DType::FLOAT, "its output \"{name}\" is {}", output.dtype());
        if output.value().shape.is_none() {
            return Err(error!("the shape of its output \"{name}\" does not follow from its operators")
                .remedy("declare the output's shape in the graph"));
        }
        let mut shape = output.shape();
        for (size, declared) in shape.iter_mut().zip(declared_sizes(info).unwrap_or_default()) {
            let declared = if declared.known().is_some() { Some(&declared) } else { self.symbols.get(&declared) };
            if let Some(declared) = declared.filter(|_| !size.is_determined()) {
                *size = declared.clone();
            }
        }
        Ok(output.assume(&shape))
    }
}

/// The layer's next blob, in the shape that `input` declares, or else as it is stored.
fn weight<'g>(layer: &Layer<'g>, index: usize, input: &Value) -> Result<Var<'g>> {
    let declared = input.shape.as_deref().and_then(Dim::all_known);
    let stored = layer.supply.blobs.get(index).and_then(Option::as_ref).map(|blob| blob.dims.clone());
    let dims = declared.or(stored).ok_or_else(|| error!("the shape of \"{}\" is not known", input.name))?;
    layer.weight(&input.name, &dims, None)
}

/// An input that declares no type or no shape takes any.
fn require_fit(input: &Value, given: Var) -> Result<()> {
    let name = &input.name;
    ensure!([DType::FLOAT, DType::UNKNOWN].contains(&input.dtype), "its input \"{name}\" is {}", input.dtype);
    let Some(declared) = &input.shape else { return Ok(()) };
    let mut fits = declared.len() == given.rank();
    for (size, given) in declared.iter().zip(given.shape()).filter(|(size, _)| size.known().is_some()) {
        fits = fits && agree(size, &given)?;
    }
    ensure!(fits, "its input \"{name}\" is {}, but the layer gives it {}", list(declared), list(given.shape()));
    Ok(())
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

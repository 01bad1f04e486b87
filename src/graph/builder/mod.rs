//! Builds nodes. It owns tensor names, opset forms and run-time shape arithmetic, so that layers need none of them.
//!
//! Operations do not return errors. The first failure is kept, the result has an unknown shape, and whoever
//! drives the builder asks [`Builder::check`] after each layer.

mod layout;
mod math;
mod network;
mod resize;
mod sample;
mod sizes;
mod top;

use std::cell::{Ref, RefCell};

use rustc_hash::FxHashMap;

pub use self::math::Reduce;
pub use self::network::{Pool, Window};
pub use self::resize::Alignment;
pub use self::sample::Border;
use super::infer::{Site, argument_is_input};
use super::{Attr, Attribute, Body, DType, Dim, Node, Tensor, Value, ValueId, Values, evaluate};
use crate::{Error, Result};

/// Constants are computed now up to this many elements, which holds the priors of a 4K frame.
const MAX_FOLDED: i64 = 1 << 23;
/// One number repeated more often than this is cheaper to expand at load time than to store.
const MAX_FILLED: i64 = 1 << 14;
/// Characters of a layer's name that go into the names of its nodes, of which there may be tens of thousands.
const MAX_SCOPE: usize = 128;

pub struct Builder {
    opset: i64,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    values: Values,
    nodes: Vec<Node>,
    /// What new nodes and values are named after.
    scope: String,
    error: Option<Error>,
    memory: Memory,
}

/// What can be reused within one body.
#[derive(Default)]
struct Memory {
    /// Small constants, by type, shape and bytes.
    constants: FxHashMap<(DType, Vec<i64>, Vec<u8>), ValueId>,
    /// For each symbolic size, the first tensor and axis that has it.
    axes: FxHashMap<Dim, (ValueId, usize)>,
    /// Lists of sizes that have been computed as tensors.
    sizes: FxHashMap<Vec<Dim>, ValueId>,
}

/// A handle to a tensor. Arithmetic on it, with another or with a number, adds nodes.
#[derive(Clone, Copy)]
pub struct Var<'g> {
    pub g: &'g Builder,
    pub id: ValueId,
}

type Attrs = Vec<(&'static str, Attr)>;

impl Builder {
    /// Adds to `values`, which [`Self::finish`] gives back.
    pub fn new(values: Values, opset: i64) -> Self {
        Self { opset, state: RefCell::new(State { values, ..State::default() }) }
    }

    pub fn finish(self) -> (Values, Vec<Node>) {
        let state = self.state.into_inner();
        (state.values, state.nodes)
    }

    pub fn opset(&self) -> i64 {
        self.opset
    }

    pub fn values(&self) -> Ref<'_, Values> {
        Ref::map(self.state.borrow(), |state| &state.values)
    }

    /// Gives `edit` the values and the nodes that are not taken yet.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut Values, &mut Vec<Node>) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        edit(&mut state.values, &mut state.nodes)
    }

    /// Hands over the nodes made so far. Later ones will not rely on them.
    pub fn take_nodes(&self) -> Vec<Node> {
        let mut state = self.state.borrow_mut();
        (state.memory.axes, state.memory.sizes) = Default::default();
        std::mem::take(&mut state.nodes)
    }

    pub fn set_scope(&self, name: &str) {
        self.state.borrow_mut().scope = format!("{name:.MAX_SCOPE$}");
    }

    /// Takes the first failure since the last call.
    pub fn check(&self) -> Result<()> {
        self.state.borrow_mut().error.take().map_or(Ok(()), Err)
    }

    fn fail(&self, error: Error) -> Var<'_> {
        self.state.borrow_mut().error.get_or_insert(error);
        self.add(Value::default())
    }

    pub fn var(&self, id: ValueId) -> Var<'_> {
        Var { g: self, id }
    }

    pub fn absent(&self) -> Var<'_> {
        self.var(ValueId::ABSENT)
    }

    pub fn add(&self, value: Value) -> Var<'_> {
        let var = self.var(self.state.borrow_mut().values.add(value));
        var.remember_axes()
    }

    pub fn input(&self, name: &str, dtype: DType, shape: Vec<Dim>) -> Var<'_> {
        self.add(Value { name: name.to_owned(), dtype, shape: Some(shape), ..Value::default() })
    }

    fn scoped(&self, name: &str) -> String {
        [&self.state.borrow().scope, "/", name].concat()
    }

    /// A constant that is called `name` within the scope.
    pub fn named_constant(&self, name: &str, tensor: Tensor) -> Var<'_> {
        self.add(Value::from_tensor(self.scoped(name), tensor))
    }

    /// Equal small constants are stored once.
    pub fn constant(&self, tensor: Tensor) -> Var<'_> {
        let Some(bytes) = tensor.data.in_memory().filter(|bytes| bytes.len() <= 64) else {
            return self.named_constant("constant", tensor);
        };
        let key = (tensor.dtype, tensor.dims.clone(), bytes.to_vec());
        let earlier = self.state.borrow().memory.constants.get(&key).copied();
        let var = earlier.map_or_else(|| self.named_constant("constant", tensor), |id| self.var(id));
        self.state.borrow_mut().memory.constants.insert(key, var.id);
        var
    }

    pub fn floats(&self, dims: &[i64], values: &[f32]) -> Var<'_> {
        self.constant(Tensor::from_floats(dims.to_vec(), values))
    }

    /// A list of int64.
    pub fn integers(&self, values: &[i64]) -> Var<'_> {
        self.constant(Tensor::from_integers(DType::INT64, vec![values.len() as i64], values))
    }

    /// One number with no axes.
    pub fn scalar(&self, dtype: DType, value: f32) -> Var<'_> {
        self.constant(number(dtype, Vec::new(), value))
    }

    /// Adds a node with one output. If its inputs are constants, the result is a constant instead.
    pub fn emit<'g>(&'g self, op: &'static str, inputs: &[Var<'g>], attrs: Attrs) -> Var<'g> {
        self.emit_all(op, inputs, attrs, 1)[0]
    }

    pub fn emit_all<'g>(&'g self, op: &'static str, inputs: &[Var<'g>], attrs: Attrs, outputs: usize) -> Vec<Var<'g>> {
        let attributes = attrs.into_iter().map(|(name, value)| Attribute { name: name.into(), value, rest: None });
        let inputs = inputs.iter().map(|var| var.id).collect();
        self.push(Node { op: op.into(), inputs, attributes: attributes.collect(), ..Node::default() }, outputs)
    }

    /// Adds `node` with new outputs and a new name.
    pub fn push(&self, mut node: Node, outputs: usize) -> Vec<Var<'_>> {
        while node.inputs.last() == Some(&ValueId::ABSENT) {
            node.inputs.pop();
        }
        (node.name, node.is_from_file) = (self.scoped(&node.op), false);
        let mut guard = self.state.borrow_mut();
        let State { values, nodes, error, scope, .. } = &mut *guard;
        node.outputs =
            (0..outputs).map(|_| values.add(Value { name: node.name.clone(), ..Value::default() })).collect();
        let vars: Vec<_> = node.outputs.iter().map(|&id| self.var(id)).collect();

        let opset = self.opset;
        match (Site { node: &node, values, opset }).infer() {
            Ok(facts) => {
                node.outputs.iter().zip(facts).for_each(|(&id, fact)| (values[id].dtype, values[id].shape) = fact)
            }
            Err(failure) => _ = error.get_or_insert(failure),
        }
        values[node.output(0)].sizes = evaluate::sizes(Site { node: &node, values, opset });
        let limit = if node.op == "ConstantOfShape" { MAX_FILLED } else { MAX_FOLDED };
        match evaluate::fold(Site { node: &node, values, opset }, limit) {
            Some(tensor) => {
                let name =
                    if tensor.is_learned { values[node.input(0)].name.clone() } else { format!("{scope}/constant") };
                values[node.output(0)] = Value::from_tensor(name, tensor);
            }
            None => nodes.push(node),
        }
        drop(guard);
        vars.into_iter().map(Var::remember_axes).collect()
    }

    /// Adds a node whose list argument is an attribute in old opsets and an input in new ones.
    fn emit_with_list<'g>(
        &'g self,
        op: &'static str,
        x: Var<'g>,
        list: &[i64],
        mut attrs: Attrs,
        outputs: usize,
    ) -> Vec<Var<'g>> {
        match argument_is_input(op, self.opset) {
            Some((name, false)) => {
                attrs.push((name, Attr::Ints(list.to_vec())));
                self.emit_all(op, &[x], attrs, outputs)
            }
            _ => self.emit_all(op, &[x, self.integers(list)], attrs, outputs),
        }
    }

    /// Builds a subgraph, whose inputs `build` creates and returns with its outputs.
    fn subgraph<'g>(&'g self, build: impl FnOnce() -> (Vec<Var<'g>>, Vec<Var<'g>>)) -> Body {
        let swap = |nodes, memory| {
            let mut state = self.state.borrow_mut();
            (std::mem::replace(&mut state.nodes, nodes), std::mem::replace(&mut state.memory, memory))
        };
        let (outer_nodes, outer_memory) = swap(Vec::new(), Memory::default());
        let (inputs, outputs) = build();
        let outputs: Vec<_> = outputs.into_iter().map(|output| output.copy().id).collect();
        // Tract takes a named size here for one that differs from the number that it is run with.
        for id in inputs.iter().map(|input| input.id).chain(outputs.iter().copied()) {
            let unnamed = |size: Dim| if size.known().is_some() { size } else { Dim::unknown() };
            self.var(id).assume(&self.var(id).shape().into_iter().map(unnamed).collect::<Vec<_>>());
        }
        let nodes = swap(outer_nodes, outer_memory).0;
        let mut body = Body { nodes, inputs: inputs.iter().map(|var| var.id).collect(), outputs, ..Body::default() };
        body.rest.name = Some(self.scoped("step"));
        body
    }
}

fn number(dtype: DType, dims: Vec<i64>, value: f32) -> Tensor {
    if dtype.is_index() {
        Tensor::from_integers(dtype, dims, &[value as i64])
    } else {
        Tensor::from_floats(dims, &[value])
    }
}

impl<'g> Var<'g> {
    pub fn value(self) -> Ref<'g, Value> {
        Ref::map(self.g.values(), |values| &values[self.id])
    }

    pub fn dtype(self) -> DType {
        self.value().dtype
    }

    /// Empty after a failure.
    pub fn shape(self) -> Vec<Dim> {
        self.value().shape.clone().unwrap_or_default()
    }

    pub fn rank(self) -> usize {
        self.value().shape.as_ref().map_or(0, Vec::len)
    }

    pub fn dim(self, axis: usize) -> Dim {
        self.value().shape.as_ref().and_then(|shape| shape.get(axis)).cloned().unwrap_or_else(Dim::unknown)
    }

    /// Its shape with another size on one axis.
    pub fn shape_with(self, axis: usize, size: impl Into<Dim>) -> Vec<Dim> {
        let mut shape = self.shape();
        if let Some(slot) = shape.get_mut(axis) {
            *slot = size.into();
        }
        shape
    }

    pub fn constant(self) -> Option<Tensor> {
        self.value().constant().cloned()
    }

    /// Records a shape that the caller knows better than the operator's rule can.
    pub fn assume(self, shape: &[Dim]) -> Self {
        if self.value().tensor.is_none() && self.value().shape.as_ref().is_some_and(|own| own.len() == shape.len()) {
            let shape = shape.iter().cloned().map(Dim::bounded).collect();
            self.g.state.borrow_mut().values[self.id].shape = Some(shape);
        }
        self.remember_axes()
    }

    fn remember_axes(self) -> Self {
        let State { values, memory, .. } = &mut *self.g.state.borrow_mut();
        for (axis, size) in values[self.id].shape.iter().flatten().enumerate() {
            if size.known().is_none() && !memory.axes.contains_key(size) {
                memory.axes.insert(size.clone(), (self.id, axis));
            }
        }
        self
    }

    /// The same tensor as a value of its own, which an Identity node computes even from a constant.
    pub fn copy(self) -> Self {
        let name = self.g.scoped("Identity");
        let copy =
            Value { name: name.clone(), dtype: self.dtype(), shape: self.value().shape.clone(), ..Value::default() };
        let copy = self.g.add(copy);
        let node =
            Node { name, op: "Identity".into(), inputs: vec![self.id], outputs: vec![copy.id], ..Node::default() };
        self.g.state.borrow_mut().nodes.push(node);
        copy
    }
}

//! Finds the chains of nodes that one loop can do: a convolution or Gemm, or nothing, and then a [`Finish`].
//!
//! Batch normalisation is applied to the sums and not folded into the weights, so the packed weights stay the same
//! whichever blobs are asked for. Only converted graphs are fused, since a file's declared shapes prove nothing.

use std::sync::Arc;

use caffe2onnx_kernels::{Array, Finish};

use super::cache::Constant;
use super::operators::{self, Call};
use super::tensor::Tensor;
use crate::Result;
use crate::graph::{DType, Dim, Graph, Node, ValueId};

/// With fewer channels, most lanes of a vector would be idle in a loop that only finishes.
const FEWEST_CHANNELS: usize = 8;

pub struct Fused {
    head: Head,
    finish: Finish,
    residual: Option<ValueId>,
    pub output: ValueId,
}

/// What is finished.
#[derive(Clone, Copy)]
enum Head {
    Convolution,
    Gemm,
    Value(ValueId),
}

impl Fused {
    /// `call` is that of the chain's first node.
    pub fn run(&self, call: &Call) -> Option<Array> {
        let residual = match self.residual {
            Some(id) => Some(call.floats_of(id)?),
            None => None,
        };
        match self.head {
            Head::Convolution => operators::finished_convolution(call, &self.finish, residual.as_ref()),
            Head::Gemm => operators::finished_gemm(call, &self.finish, residual.as_ref()),
            Head::Value(id) => self.finish.apply(&call.floats_of(id)?, residual.as_ref()),
        }
    }
}

/// The parts of a [`Finish`], in the order in which they apply.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Affine,
    Residual,
    Slope,
    Bounds,
}

/// A [`Finish`] in the making.
struct Tail {
    /// Of every tensor along the chain.
    shape: Vec<i64>,
    /// The last one that is in use.
    stage: Stage,
    scale: Vec<f32>,
    shift: Vec<f32>,
    residual: Option<ValueId>,
    slope: Option<Vec<f32>>,
    bounds: Option<[f32; 2]>,
}

/// What a node does to the chain's tensor. Each vector has one number for each channel.
enum Effect {
    Nothing,
    Affine { scale: Vec<f32>, shift: Vec<f32> },
    Residual(ValueId),
    Slope(Vec<f32>),
    Bounds([f32; 2]),
}

impl Tail {
    fn new(shape: Vec<i64>) -> Self {
        let channels = shape[1] as usize;
        let scale = vec![1.0; channels];
        let shift = vec![0.0; channels];
        Self { shape, stage: Stage::Affine, scale, shift, residual: None, slope: None, bounds: None }
    }

    fn channels(&self) -> usize {
        self.scale.len()
    }

    /// Whether the effect could be added.
    fn append(&mut self, effect: Effect) -> bool {
        match effect {
            Effect::Nothing => {}
            Effect::Affine { scale, shift } if self.stage == Stage::Affine => return self.compose(&scale, &shift),
            Effect::Residual(id) if self.advance_to(Stage::Residual) => self.residual = Some(id),
            Effect::Slope(slope) if self.advance_to(Stage::Slope) => self.slope = Some(slope),
            Effect::Bounds(bounds) if self.advance_to(Stage::Bounds) => self.bounds = Some(bounds),
            _ => return false,
        }
        true
    }

    fn advance_to(&mut self, stage: Stage) -> bool {
        let is_ahead = stage > self.stage;
        if is_ahead {
            self.stage = stage;
        }
        is_ahead
    }

    fn compose(&mut self, scale: &[f32], shift: &[f32]) -> bool {
        let channels = 0..self.channels();
        let new_scale: Vec<f32> = channels.clone().map(|at| self.scale[at] * scale[at]).collect();
        let new_shift: Vec<f32> = channels.map(|at| self.shift[at] * scale[at] + shift[at]).collect();
        // An infinite factor does not distribute over a sum.
        let is_finite = new_scale.iter().chain(&new_shift).all(|value| value.is_finite());
        if is_finite {
            self.scale = new_scale;
            self.shift = new_shift;
        }
        is_finite
    }
}

/// Who reads a value.
#[derive(Clone, Copy)]
enum Readers {
    None,
    One(usize),
    /// Or the caller, as an output.
    Several,
}

pub struct Fuser<'a> {
    graph: &'a Graph,
    constants: &'a [Option<Arc<Constant>>],
    /// One for each value.
    readers: Vec<Readers>,
    /// For each node, whether it is part of a chain.
    is_taken: Vec<bool>,
}

impl<'a> Fuser<'a> {
    pub fn new(graph: &'a Graph, constants: &'a [Option<Arc<Constant>>], needed_nodes: &[usize]) -> Self {
        let mut readers = vec![Readers::None; graph.values.len()];
        graph.body.outputs.iter().for_each(|id| readers[id.index()] = Readers::Several);
        for &index in needed_nodes {
            graph.body.nodes[index].for_each_read(&mut |id| {
                readers[id.index()] = match readers[id.index()] {
                    Readers::None => Readers::One(index),
                    _ => Readers::Several,
                }
            });
        }
        Self { graph, constants, readers, is_taken: vec![false; graph.body.nodes.len()] }
    }

    pub fn is_taken(&self, index: usize) -> bool {
        self.is_taken[index]
    }

    /// The longest chain that starts at a node. It may be that node alone, with nothing fused.
    pub fn chain_from(&mut self, first: usize) -> Result<(Vec<usize>, Option<Fused>)> {
        let mut nodes = vec![first];
        let Some((head, mut tail)) = self.start(&self.graph.body.nodes[first])? else { return Ok((nodes, None)) };
        let mut output = self.graph.body.nodes[first].output(0);
        while let Readers::One(next) = self.readers[output.index()] {
            let node = &self.graph.body.nodes[next];
            if self.is_taken[next] || !self.extend(&mut tail, node, output)? {
                break;
            }
            self.is_taken[next] = true;
            nodes.push(next);
            output = node.output(0);
        }
        if nodes.len() == 1 && matches!(head, Head::Value(_)) {
            return Ok((nodes, None));
        }
        let finish = Finish::new(&tail.scale, &tail.shift, tail.slope.as_deref(), tail.bounds);
        Ok((nodes, Some(Fused { head, finish, residual: tail.residual, output })))
    }

    fn start(&self, node: &Node) -> Result<Option<(Head, Tail)>> {
        let head = match node.standard_op() {
            _ if !self.graph.is_converted => return Ok(None),
            "Conv" => Head::Convolution,
            "Gemm" => Head::Gemm,
            "BatchNormalization" | "Mul" | "Add" | "Sum" => Head::Value(node.input(0)),
            _ => return Ok(None),
        };
        let Some(shape) = self.float_shape(node.output(0)).filter(|shape| shape.len() > 1) else { return Ok(None) };
        let is_image = shape.len() > 3 && shape[1] >= FEWEST_CHANNELS as i64;
        if matches!(head, Head::Value(_)) && !is_image {
            return Ok(None);
        }
        let mut tail = Tail::new(shape);
        let is_started = match (head, node.input(2)) {
            (Head::Value(x), _) => {
                self.float_shape(x).as_ref() == Some(&tail.shape) && self.extend(&mut tail, node, x)?
            }
            (_, ValueId::ABSENT) => true,
            (_, bias) => match self.vector(bias, &tail)? {
                Some(bias) => tail.compose(&vec![1.0; bias.len()], &bias),
                None => false,
            },
        };
        Ok(is_started.then_some((head, tail)))
    }

    /// Adds what `node` does to `x`, if a [`Finish`] can do it.
    fn extend(&self, tail: &mut Tail, node: &Node, x: ValueId) -> Result<bool> {
        if node.outputs.len() != 1 || self.float_shape(node.output(0)).as_ref() != Some(&tail.shape) {
            return Ok(false);
        }
        Ok(self.effect(node, x, tail)?.is_some_and(|effect| tail.append(effect)))
    }

    fn effect(&self, node: &Node, x: ValueId, tail: &Tail) -> Result<Option<Effect>> {
        let all = |value: f32| vec![value; tail.channels()];
        let is_first = node.input(0) == x;
        let other = node.input(is_first.into());
        Ok(match (node.standard_op(), node.inputs.len()) {
            ("Mul", 2) => self.per_channel(other, tail)?.map(|scale| Effect::Affine { scale, shift: all(0.0) }),
            ("Add" | "Sum", 2) if self.float_shape(other).as_ref() == Some(&tail.shape) => {
                Some(Effect::Residual(other))
            }
            ("Add", 2) => self.per_channel(other, tail)?.map(|shift| Effect::Affine { scale: all(1.0), shift }),
            _ if !is_first => None,
            ("Identity", _) => Some(Effect::Nothing),
            ("BatchNormalization", _) => self.batch_norm(node, tail)?,
            ("Relu", _) => Some(Effect::Bounds([0.0, f32::INFINITY])),
            ("LeakyRelu", _) => Some(Effect::Slope(all(operators::leaky_slope(node)))),
            ("PRelu", _) => self.per_channel(other, tail)?.map(Effect::Slope),
            ("Clip", 3) => match (self.floats(node.input(1))?.as_deref(), self.floats(node.input(2))?.as_deref()) {
                (Some(&[least]), Some(&[most])) => Some(Effect::Bounds([least, most])),
                _ => None,
            },
            _ => None,
        })
    }

    fn batch_norm(&self, node: &Node, tail: &Tail) -> Result<Option<Effect>> {
        let mut vectors = Vec::new();
        for index in 1..5 {
            vectors.extend(self.vector(node.input(index), tail)?);
        }
        let affine = vectors.try_into().ok().and_then(|vectors| operators::batch_norm_as_affine(node, vectors));
        Ok(affine.map(|[scale, shift]| Effect::Affine { scale, shift }))
    }

    /// The shape of a float32 tensor that is not empty, if it is known.
    fn float_shape(&self, id: ValueId) -> Option<Vec<i64>> {
        let value = &self.graph.values[id];
        let shape = Dim::all_known(value.shape.as_deref()?)?;
        (value.dtype == DType::FLOAT && shape.iter().all(|&size| size > 0)).then_some(shape)
    }

    /// The elements of a float32 constant.
    fn floats(&self, id: ValueId) -> Result<Option<Vec<f32>>> {
        let Some(constant) = &self.constants[id.index()] else { return Ok(None) };
        match constant.tensor()? {
            Tensor::Floats(array) => Ok(array.to_vec()),
            Tensor::Other(_) => Ok(None),
        }
    }

    /// A constant list of one number for each channel.
    fn vector(&self, id: ValueId, tail: &Tail) -> Result<Option<Vec<f32>>> {
        if self.float_shape(id).as_deref() == Some(&tail.shape[1..2]) { self.floats(id) } else { Ok(None) }
    }

    /// One number for each channel, of a constant that is broadcast along all other axes.
    fn per_channel(&self, id: ValueId, tail: &Tail) -> Result<Option<Vec<f32>>> {
        let Some(shape) = self.float_shape(id) else { return Ok(None) };
        // Broadcasting aligns from the right.
        let mut axes = (0..tail.shape.len()).rev().zip(shape.iter().rev());
        if !axes.all(|(axis, &size)| size == 1 || axis == 1) {
            return Ok(None);
        }
        Ok(self.floats(id)?.map(|floats| floats.into_iter().cycle().take(tail.channels()).collect()))
    }
}

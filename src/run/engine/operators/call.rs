//! A node with its operands, as an operator sees it.

use std::cell::OnceCell;
use std::sync::Arc;

use caffe2onnx_kernels::{Array, Filters};

use crate::graph::infer::Site;
use crate::graph::{Dim, Graph, Node, ValueId};
use crate::run::engine::cache::{Constant, Usage};
use crate::run::engine::tensor::Tensor;
use crate::{Error, Result};

pub struct Call<'a> {
    pub node: &'a Node,
    graph: &'a Graph,
    /// These two have one entry for each value of the graph.
    tensors: &'a [Option<Tensor>],
    constants: &'a [Option<Arc<Constant>>],
    /// Why a constant could not be read. The operator has given up then.
    failure: OnceCell<Error>,
}

pub fn to_sizes(numbers: &[i64]) -> Option<Vec<usize>> {
    numbers.iter().map(|&number| number.try_into().ok()).collect()
}

/// An axis or an index, which counts from the end if it is negative.
pub fn from_front(position: i64, size: usize) -> Option<usize> {
    let position = if position < 0 { position + size as i64 } else { position };
    usize::try_from(position).ok().filter(|&position| position < size)
}

impl<'a> Call<'a> {
    pub(in crate::run::engine) fn new(
        graph: &'a Graph,
        node: &'a Node,
        tensors: &'a [Option<Tensor>],
        constants: &'a [Option<Arc<Constant>>],
    ) -> Self {
        Self { node, graph, tensors, constants, failure: OnceCell::new() }
    }

    pub fn into_failure(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn unless_failed<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.set(error)).ok()
    }

    pub fn opset(&self) -> i64 {
        self.graph.opset
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.node.input(index) != ValueId::ABSENT
    }

    fn tensor_of(&self, id: ValueId) -> Option<Tensor> {
        match &self.constants[id.index()] {
            Some(constant) => self.unless_failed(constant.tensor()),
            None => self.tensors[id.index()].clone(),
        }
    }

    pub fn floats_of(&self, id: ValueId) -> Option<Array> {
        match self.tensor_of(id)? {
            Tensor::Floats(array) => Some(array),
            Tensor::Other(_) => None,
        }
    }

    pub fn tensor(&self, index: usize) -> Option<Tensor> {
        self.tensor_of(self.node.input(index))
    }

    pub fn floats(&self, index: usize) -> Option<Array> {
        self.floats_of(self.node.input(index))
    }

    /// An input of one float, or `default` if it is left out.
    pub fn scalar_or(&self, index: usize, default: f32) -> Option<f32> {
        if !self.has_input(index) {
            return Some(default);
        }
        self.floats(index).filter(|array| array.count() == 1)?.to_vec()?.pop()
    }

    /// An input's shape, without reading it.
    pub fn shape(&self, index: usize) -> Option<Vec<usize>> {
        let id = self.node.input(index);
        match &self.constants[id.index()] {
            Some(constant) => Some(constant.shape()),
            None => Some(self.tensors[id.index()].as_ref()?.shape().to_vec()),
        }
    }

    /// An input as packed weights. Those of a constant are packed once.
    pub(super) fn filters(&self, index: usize, usage: &Usage) -> Option<Arc<Filters>> {
        match &self.constants[self.node.input(index).index()] {
            Some(constant) => self.unless_failed(constant.filters(usage))?,
            None => usage.pack(&self.floats(index)?).map(Arc::new),
        }
    }

    /// An attribute that is a list of numbers, none of them negative.
    pub fn sizes(&self, name: &str) -> Option<Vec<usize>> {
        to_sizes(self.node.ints(name)?)
    }

    /// The attribute `axis`, counted from the front of `x`'s axes.
    pub fn axis(&self, x: &Array, default: i64) -> Option<usize> {
        from_front(self.node.int("axis").unwrap_or(default), x.shape().len())
    }

    /// The node with what the converter has worked out about it, if it did so for the shape that the first input has.
    pub fn site(&self) -> Option<Site<'a>> {
        let site = Site { node: self.node, values: &self.graph.values, opset: self.graph.opset };
        let expected = to_sizes(&Dim::all_known(site.input(0).shape.as_deref()?)?)?;
        (self.graph.is_converted && expected == self.shape(0)?).then_some(site)
    }

    /// An output's shape, by [`Self::site`].
    pub fn output_shape(&self, index: usize) -> Option<Vec<usize>> {
        let output = &self.site()?.values[self.node.output(index)];
        to_sizes(&Dim::all_known(output.shape.as_deref()?)?)
    }
}

//! Tensors of a file that is being read.

use std::sync::Arc;

use super::external::DataFiles;
use crate::Result;
use crate::files::Data;
use crate::graph::proto::tensor_proto::DataLocation;
use crate::graph::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto};
use crate::graph::{DType, Place, Stored, Tensor};
use crate::words::list;

pub const FLOAT_DATA: u32 = 4;
pub const RAW_DATA: u32 = 9;
pub const DOUBLE_DATA: u32 = 10;

/// The tensor of a message whose `bulk` fields, each with its number, were left in the file.
pub fn assemble(rest: TensorProto, bulk: Vec<(u32, Data)>, files: &mut DataFiles) -> Result<Tensor> {
    let name = rest.name().to_owned();
    let context =
        |error: crate::Error| error.context(format_args!("tensor \"{name}\"")).remedy("export the model again");
    let dtype = DType(rest.data_type());
    let dims = rest.dims.clone();
    let size = byte_size(&rest).map_err(context)?;
    let (place, data) = match bulk.last() {
        _ if rest.data_location() == DataLocation::External => {
            (Place::External, files.data(&rest, size).map_err(context)?)
        }
        Some((RAW_DATA, data)) => (Place::Field(RAW_DATA), data.clone()),
        Some(&(number, _)) => (Place::Field(number), Data::joined(bulk.into_iter().map(|(_, data)| data))),
        None => (Place::List, listed(&rest, dtype).into()),
    };
    if size.is_some_and(|size| size != data.len()) && rest.segment.is_none() {
        return Err(context(error!("its {} bytes do not fill the shape {} of {dtype}", data.len(), list(&dims))));
    }
    Ok(Tensor { stored: Some(Arc::new(Stored { rest, place })), ..Tensor::new(dtype, dims, data) })
}

fn byte_size(tensor: &TensorProto) -> Result<Option<u64>> {
    let element = DType(tensor.data_type()).size();
    // Without the zeros, so that an empty tensor cannot hide absurd axes.
    let grow = |bytes: i64, &size: &i64| bytes.checked_mul(size.max(1)).filter(|_| size >= 0);
    let bytes = tensor
        .dims
        .iter()
        .try_fold(element.unwrap_or(1) as i64, grow)
        .filter(|_| tensor.dims.len() <= crate::graph::infer::MAX_RANK);
    let bytes = bytes.ok_or_else(|| error!("its shape {:.200} is impossible", list(&tensor.dims)))?;
    Ok(element.map(|_| if tensor.dims.contains(&0) { 0 } else { bytes as u64 }))
}

/// The typed lists as raw bytes. Narrow types stand one to an integer.
fn listed(tensor: &TensorProto, dtype: DType) -> Vec<u8> {
    let Some(size) = dtype.size() else { return Vec::new() };
    let narrow = tensor.int32_data.iter().map(|&value| i64::from(value));
    let integers =
        narrow.chain(tensor.int64_data.iter().copied()).chain(tensor.uint64_data.iter().map(|&value| value as i64));
    (integers.flat_map(|value| value.to_le_bytes().into_iter().take(size as usize)))
        .chain(tensor.float_data.iter().flat_map(|value| value.to_le_bytes()))
        .chain(tensor.double_data.iter().flat_map(|value| value.to_le_bytes()))
        .collect()
}

/// Brings external data into the messages that are kept as they are: functions, sparse tensors and the like.
/// The output may be in another folder, where their paths would lead nowhere.
pub struct Inliner<'a>(pub &'a mut DataFiles);

impl Inliner<'_> {
    pub fn model(&mut self, model: &mut ModelProto) -> Result<()> {
        for function in &mut model.functions {
            self.nodes(&mut function.node)?;
            function.attribute_proto.iter_mut().try_for_each(|attribute| self.attribute(attribute))?;
        }
        let mut graphs =
            model.training_info.iter_mut().flat_map(|info| info.initialization.iter_mut().chain(&mut info.algorithm));
        graphs.try_for_each(|graph| self.graph(graph))
    }

    pub fn graph(&mut self, graph: &mut GraphProto) -> Result<()> {
        self.nodes(&mut graph.node)?;
        graph.initializer.iter_mut().try_for_each(|tensor| self.tensor(tensor))?;
        graph.sparse_initializer.iter_mut().try_for_each(|sparse| self.sparse(sparse))
    }

    fn nodes(&mut self, nodes: &mut [NodeProto]) -> Result<()> {
        nodes.iter_mut().flat_map(|node| &mut node.attribute).try_for_each(|attribute| self.attribute(attribute))
    }

    pub fn attribute(&mut self, attribute: &mut AttributeProto) -> Result<()> {
        attribute.t.iter_mut().chain(&mut attribute.tensors).try_for_each(|tensor| self.tensor(tensor))?;
        attribute.g.iter_mut().chain(&mut attribute.graphs).try_for_each(|graph| self.graph(graph))?;
        attribute
            .sparse_tensor
            .iter_mut()
            .chain(&mut attribute.sparse_tensors)
            .try_for_each(|sparse| self.sparse(sparse))
    }

    fn sparse(&mut self, sparse: &mut SparseTensorProto) -> Result<()> {
        sparse.values.iter_mut().chain(&mut sparse.indices).try_for_each(|tensor| self.tensor(tensor))
    }

    fn tensor(&mut self, tensor: &mut TensorProto) -> Result<()> {
        if tensor.data_location() == DataLocation::External {
            tensor.raw_data = Some(assemble(tensor.clone(), Vec::new(), self.0)?.data.to_bytes()?);
            (tensor.external_data, tensor.data_location) = (Vec::new(), None);
        }
        Ok(())
    }
}

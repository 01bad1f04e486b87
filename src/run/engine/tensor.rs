//! What flows between nodes, and its way to and from the caller's arrays and tract's.

use std::sync::Arc;

use caffe2onnx_kernels::Array;
use ndarray::{ArrayD, ArrayViewD};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::prelude::{self as tract, DatumType, TractResult};

use crate::graph::DType;
use crate::{Error, Result};

#[derive(Clone)]
pub enum Tensor {
    Floats(Array),
    /// Of any other type, or empty.
    Other(Arc<tract::Tensor>),
}

pub fn out_of_memory(shape: &[usize]) -> Error {
    error!("there is not enough memory for a tensor of {}", crate::words::list(shape)).remedy("feed a smaller input")
}

pub fn datum_type(dtype: DType) -> Option<DatumType> {
    DataType::try_from(dtype.0).ok()?.try_into().ok()
}

fn not_castable(from: impl std::fmt::Display, to: impl std::fmt::Display) -> Error {
    error!(Unsupported: "the embedded engine cannot make {to} of {from}")
}

impl Tensor {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Floats(array) => array.shape(),
            Self::Other(tensor) => tensor.shape(),
        }
    }

    pub fn datum_type(&self) -> DatumType {
        match self {
            Self::Floats(_) => DatumType::F32,
            Self::Other(tensor) => tensor.datum_type(),
        }
    }

    pub fn from_input(input: &ArrayViewD<f32>, dtype: DType) -> Result<Self> {
        let input = input.as_standard_layout();
        if dtype == DType::FLOAT && !input.is_empty() {
            let array = input.as_slice().and_then(|floats| Array::from_slice(input.shape(), floats));
            return array.map(Self::Floats).ok_or_else(|| out_of_memory(input.shape()));
        }
        let floats = tract::Tensor::from(input.into_owned());
        let cast = datum_type(dtype).and_then(|to| floats.cast_to_dt(to).ok());
        Ok(Self::Other(Arc::new(cast.ok_or_else(|| not_castable("float32", dtype))?.into_owned())))
    }

    pub fn to_output(&self) -> Result<ArrayD<f32>> {
        match self {
            Self::Floats(array) => {
                let output = array.to_vec().and_then(|floats| ArrayD::from_shape_vec(array.shape(), floats).ok());
                output.ok_or_else(|| out_of_memory(array.shape()))
            }
            Self::Other(tensor) => {
                let output = tensor.cast_to::<f32>().and_then(|cast| Ok(cast.to_plain_array_view()?.to_owned()));
                output.map_err(|_| not_castable(format!("{:?}", tensor.datum_type()), "float32"))
            }
        }
    }

    pub fn from_tract(tensor: Arc<tract::Tensor>) -> TractResult<Self> {
        match tensor.datum_type() {
            // Tract has a type of its own for what may be a size.
            DatumType::TDim => Ok(Self::Other(Arc::new(tensor.cast_to::<i64>()?.into_owned()))),
            DatumType::F32 if tensor.len() > 0 => {
                let view = tensor.to_plain_array_view::<f32>()?;
                let array = view.as_slice().and_then(|floats| Array::from_slice(tensor.shape(), floats));
                Ok(Self::Floats(array.ok_or_else(|| out_of_memory(tensor.shape()))?))
            }
            _ => Ok(Self::Other(tensor)),
        }
    }

    pub fn to_tract(&self) -> TractResult<Arc<tract::Tensor>> {
        match self {
            Self::Floats(array) => {
                let mut tensor = tract::Tensor::zero::<f32>(array.shape())?;
                array.copy_to(bytemuck::cast_slice_mut(tensor.as_bytes_mut()));
                Ok(Arc::new(tensor))
            }
            Self::Other(tensor) => Ok(tensor.clone()),
        }
    }

    pub fn from_integers(shape: &[usize], values: &[i64]) -> Option<Self> {
        Some(Self::Other(Arc::new(tract::Tensor::from_shape(shape, values).ok()?)))
    }

    /// The elements of an int64 or int32 tensor.
    pub fn integers(&self) -> Option<Vec<i64>> {
        let Self::Other(tensor) = self else { return None };
        if !matches!(tensor.datum_type(), DatumType::I64 | DatumType::I32) {
            return None;
        }
        Some(tensor.cast_to::<i64>().ok()?.to_plain_array_view::<i64>().ok()?.as_slice()?.to_vec())
    }
}

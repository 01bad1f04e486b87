//! Constant tensors.

use std::fmt;
use std::sync::Arc;

use super::proto::TensorProto;
use super::proto::tensor_proto::DataType;
use crate::Result;
use crate::files::{Data, Encoding};

/// An element type, by its number in ONNX.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DType(pub i32);

impl DType {
    pub const UNKNOWN: Self = Self(DataType::Undefined as i32);
    pub const FLOAT: Self = Self(DataType::Float as i32);
    pub const FLOAT16: Self = Self(DataType::Float16 as i32);
    pub const DOUBLE: Self = Self(DataType::Double as i32);
    pub const UINT8: Self = Self(DataType::Uint8 as i32);
    pub const INT32: Self = Self(DataType::Int32 as i32);
    pub const INT64: Self = Self(DataType::Int64 as i32);
    pub const BOOL: Self = Self(DataType::Bool as i32);

    /// Bytes per element, for the types whose elements are whole bytes.
    pub fn size(self) -> Option<u64> {
        use DataType::*;
        match DataType::try_from(self.0).ok()? {
            Uint8 | Int8 | Bool | Float8e4m3fn | Float8e4m3fnuz | Float8e5m2 | Float8e5m2fnuz | Float8e8m0 => Some(1),
            Uint16 | Int16 | Float16 | Bfloat16 => Some(2),
            Float | Int32 | Uint32 => Some(4),
            Int64 | Uint64 | Double | Complex64 => Some(8),
            Complex128 => Some(16),
            _ => None,
        }
    }

    /// Whether shape arithmetic is done in this type.
    pub fn is_index(self) -> bool {
        matches!(self, Self::INT64 | Self::INT32 | Self::BOOL)
    }

    pub fn encoding(self) -> Option<Encoding> {
        match self {
            Self::FLOAT16 => Some(Encoding::Half),
            Self::FLOAT => Some(Encoding::Float),
            Self::DOUBLE => Some(Encoding::Double),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match DataType::try_from(self.0) {
            Ok(DataType::Float) => f.write_str("float32"),
            Ok(known) => f.write_str(&known.as_str_name().to_lowercase()),
            Err(_) => write!(f, "type {}", self.0),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tensor {
    pub dtype: DType,
    pub dims: Vec<i64>,
    /// As ONNX's `raw_data`.
    pub data: Data,
    /// Whether it is a layer's weight, as opposed to a constant of our own.
    pub is_learned: bool,
    /// How the ONNX file that it came from stored it.
    pub stored: Option<Arc<Stored>>,
}

#[derive(Debug)]
pub struct Stored {
    /// The message without `data`.
    pub rest: TensorProto,
    pub place: Place,
}

/// Where an ONNX file keeps a tensor's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// In the field of this number, byte for byte.
    Field(u32),
    External,
    /// In a typed list, which is part of `rest`.
    List,
}

impl Tensor {
    pub fn new(dtype: DType, dims: Vec<i64>, data: Data) -> Self {
        Self { dtype, dims, data, is_learned: false, stored: None }
    }

    pub fn weight(dims: Vec<i64>, data: Data) -> Self {
        Self { is_learned: true, ..Self::new(DType::FLOAT, dims, data) }
    }

    pub fn from_floats(dims: Vec<i64>, values: &[f32]) -> Self {
        Self::new(DType::FLOAT, dims, Data::from_floats(values))
    }

    /// `dtype` is one that `is_index`.
    pub fn from_integers(dtype: DType, dims: Vec<i64>, values: &[i64]) -> Self {
        let size = dtype.size().unwrap_or(8) as usize;
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect();
        Self::new(dtype, dims, bytes.into())
    }

    pub fn count(&self) -> i64 {
        self.dims.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Whether `data` holds the elements one after the other; strings and packed bits do not.
    pub fn is_plain(&self) -> bool {
        self.dtype.size().is_some_and(|size| size.checked_mul(self.count() as u64) == Some(self.data.len()))
    }

    /// Another tensor of this kind, made from this one's data.
    pub fn derived(&self, dims: Vec<i64>, data: Data) -> Self {
        Self { dims, data, stored: None, ..*self }
    }

    /// The values of any floating-point tensor.
    pub fn floats(&self) -> Result<Vec<f32>> {
        let encoding = self.dtype.encoding().filter(|_| self.is_plain());
        let encoding = encoding.ok_or_else(|| error!("a tensor of {} is used as floating-point", self.dtype))?;
        self.data.clone().decoded(encoding, encoding.size()).to_floats()
    }

    pub fn integers(&self) -> Option<Vec<i64>> {
        let bytes = (self.dtype.is_index() && self.is_plain()).then(|| self.data.to_bytes().ok())??;
        Some(match self.dtype {
            DType::INT64 => bytes.as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect(),
            DType::INT32 => bytes.as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes).into()).collect(),
            _ => bytes.iter().map(|&byte| i64::from(byte != 0)).collect(),
        })
    }
}

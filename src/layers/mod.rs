//! What each Caffe layer computes, written once, as ONNX nodes. A layer is one function and one row of the table.

mod activation;
mod arg_max;
mod batch_norm;
mod concat;
mod constant;
mod context;
mod conv;
mod crop;
mod ctc;
mod detection;
mod eltwise;
mod grid;
mod inner_product;
mod normalize;
mod permute;
mod pooling;
mod python;
mod rcnn;
mod recurrent;
mod reduction;
mod reshape;
mod resize;
mod scale;
mod select;
mod slice;
mod table;
mod weights;

pub use self::context::{Dialect, Layer, ProposalOptions, Settings, agree};
pub use self::grid::Grid;
pub use self::table::{LayerType, layer_types, lookup, type_name};
pub use self::weights::{Shared, Supply};

/// The values of a layer's tops.
type Tops<'g> = crate::Result<Vec<crate::graph::Var<'g>>>;

/// A layer's parameter message, which has its defaults if the prototxt leaves it out.
fn param<P: Clone + Default>(message: &Option<Box<P>>) -> P {
    message.as_deref().cloned().unwrap_or_default()
}

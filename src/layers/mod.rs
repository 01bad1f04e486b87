//! What each Caffe layer computes, written once, as ONNX nodes.
//!
//! One fork's version of a layer type is a variant: a function, and a row in its family's table.

mod backbone;
mod context;
mod detection;
mod flow;
mod grid;
mod normalization;
mod parameters;
mod pose;
mod python;
mod rcnn;
mod recognition;
mod resize;
mod scripted;
mod segmentation;
mod sequence;
mod settings;
mod stock;
mod table;
mod training;
mod vendor;
mod volume;
mod weights;
mod whole_net;

pub use self::context::{Layer, agree};
pub use self::grid::Grid;
pub use self::parameters::Parameters;
pub use self::settings::{ProposalOptions, Settings};
pub use self::table::variant::{Strength, Trait, Variant};
pub use self::table::{
    Dialect, LayerType, bad_fields, layer_families, layer_types, type_name, type_names, variants_of,
};
pub use self::weights::{Shared, Supply};
pub use self::whole_net::{NetLayer, WholeNet};

/// The values of a layer's tops.
type Tops<'g> = crate::Result<Vec<crate::graph::Var<'g>>>;

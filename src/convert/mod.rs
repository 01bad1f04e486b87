//! From Caffe's files to a checked graph: plan the layers, settle their variants, translate, optimise, check.

mod advice;
mod custom;
mod dynamic;
mod for_target;
mod inputs;
mod metadata;
mod model;
pub mod no_nms;
mod options;
mod pipeline;
pub mod plan;
mod preprocess;
pub mod roles;
mod size_guard;
mod summary;
pub mod supply;
pub mod translate;
pub mod variants;
pub mod whole_net;

pub use self::custom::{FieldValue, LayerFunction, LayerGraph, OwnLayer};
pub use self::model::Model;
pub use self::options::{InputShape, InputType, Layout, Options, Preprocessing, SetWeight, Size, Values};
pub use self::pipeline::Converted;
pub use self::summary::{CutLayer, CutReason, Extent, FixedAxis, Summary, TensorInfo, VariantChoice};

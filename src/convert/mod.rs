//! From Caffe's files to a written model: wire the layers, pick those that are needed, translate, optimise, check.

mod custom;
mod inputs;
mod model;
mod options;
pub mod plan;
mod preprocess;
pub mod roles;
mod summary;
pub mod supply;
pub mod translate;

#[cfg(feature = "cli")]
pub use self::model::OPSETS;
pub use self::model::{Converted, Model};
pub use self::options::{InputShape, InputType, Layout, Options, Preprocessing, SetWeight, Size, Values};
pub use self::summary::{Extent, Summary, TensorInfo};

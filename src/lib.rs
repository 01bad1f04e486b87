//! Converts Caffe models to ONNX exactly, or says why it cannot.
//!
//! - [`convert`] writes an ONNX file, steered by [`Options`]; [`convert_all`] does many.
//! - [`Net`] does what Caffe's own API did: layers, blobs and weights by name, forward passes, saving.
//! - [`inspect`], [`verify`], [`export_weights`], [`import_weights`] and [`read_mean`] look into files.
//! - [`rewrite`] runs [`passes`] on any ONNX file.
//!
//! The `engine` feature brings forward passes and verification, and `cli` the command. Both are on by default.

#![warn(missing_docs)]
#![forbid(unsafe_code)]

#[macro_use]
mod error;
#[macro_use]
mod graph;

mod caffe;
#[cfg(feature = "cli")]
pub mod cli;
mod convert;
mod files;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
pub mod interface;
mod jobs;
mod layers;
mod onnx;
mod passes;
mod run;
mod target;
mod threads;
mod words;

pub use ndarray;

pub use crate::caffe::Phase;
pub use crate::caffe::mean::read_mean;
pub use crate::convert::{
    CutLayer, CutReason, Extent, FieldValue, FixedAxis, InputShape, InputType, LayerFunction, LayerGraph, Layout,
    Options, OwnLayer, Preprocessing, SetWeight, Size, Summary, TensorInfo, Values, VariantChoice,
};
pub use crate::error::{Error, ErrorKind, Excerpt, Interface, Problem, Result};
pub use crate::files::Stop;
pub use crate::jobs::batch::{Job, convert_all, find_jobs};
pub use crate::jobs::convert::{Pending, convert, convert_lazily, convert_to_bytes};
pub use crate::jobs::inspect::{Inspection, LayerInfo, MeanInfo, ValueRange, WeightInfo, inspect};
pub use crate::jobs::model_input::Input;
pub use crate::jobs::net::{Filler, Net, Parameter, Part};
pub use crate::jobs::rewrite::{RewriteOptions, rewrite};
pub use crate::jobs::verify::{VerifyOptions, verify, verify_against};
pub use crate::jobs::weights::{export_weights, import_weights};
pub use crate::layers::{Dialect, LayerType, ProposalOptions, Variant, layer_families, layer_types};
pub use crate::passes::{Pass, PassCount, passes};
pub use crate::run::{Blobs, Difference, Feed, Omission, Reference, Verification, digest, read_labels, save_picture};
pub use crate::target::Target;

//! What the command, manifests and Python share: the options by name, and advice in each one's spelling.
//!
//! A Rust program fills in [`Options`](crate::Options) itself. This module is for one that offers them to its users.
//!
//! ```
//! use caffe2onnx::interface::{Declaration, Request, Value};
//!
//! let mut request = Request::default();
//! request.add(Declaration::find("outputs").unwrap(), Value::Text("fc7,prob".into()));
//! assert_eq!(request.checked_options(caffe2onnx::Interface::Command)?.outputs, ["fc7", "prob"]);
//! # Ok::<(), caffe2onnx::Error>(())
//! ```

mod mentions;
mod request;
mod setting;
mod spelling;
mod table;
mod value;

pub use self::request::Request;
pub use self::setting::Form;
pub use self::table::{Declaration, Group, OPTIONS};
pub use self::value::Value;

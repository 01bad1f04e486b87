//! [`Net`]: what people used Caffe's own API for.

mod forward;
mod parameters;
mod part;
mod passes;
mod weights;

use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayViewD;

pub use self::parameters::{Filler, Parameter};
pub use self::part::Part;
use self::passes::Passes;
use super::convert::{Pending, prepare, write};
use super::inputs::{anchor, option_files};
use super::inspect::{LayerInfo, Survey};
use super::model_input::Input;
use crate::Result;
use crate::caffe::Definition;
use crate::convert::{InputShape, Model, Options, Summary, TensorInfo};
use crate::files::{Guard, Source};
use crate::run::digest_as;

/// A Caffe net with its weights. Shapes and results come from the converter's own graph.
///
/// ```
/// use caffe2onnx::{Net, ndarray::ArrayD};
///
/// let mut net = Net::open("examples/edges.prototxt", "examples/edges.caffemodel")?;
/// assert_eq!(net.layers()[1].kind, "Convolution");
///
/// // Horizontal stripes are class 0, until the first filter is silenced.
/// let stripes = ArrayD::from_shape_fn(vec![1, 1, 16, 16], |at| (at[2] / 2 % 2) as f32);
/// # if cfg!(feature = "engine") {
/// let blobs = net.forward(&[("data", stripes.view())], &["conv", "prob"])?;
/// assert_eq!(blobs[0].1.shape(), [1, 2, 14, 14]);
/// assert!(blobs[1].1[[0, 0]] > 0.9);
///
/// let mut filters = net.weight("conv", 0)?;
/// filters.index_axis_mut(caffe2onnx::ndarray::Axis(0), 0).fill(0.0);
/// net.set_weight("conv", 0, filters)?;
/// assert!(net.forward(&[("data", stripes.view())], &[])?[0].1[[0, 0]] < 0.6);
/// # }
/// # let folder = tempfile::tempdir().unwrap();
/// # let edited = folder.path().join("edited.caffemodel");
/// net.save(&edited)?;
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub struct Net {
    model: Model,
    /// What the model's definition was read from, and a [`Part`]'s is again.
    prototxt: Arc<Source>,
    options: Options,
    /// Of the net as it was opened.
    survey: Survey,
    passes: Passes,
    /// Knows all its files.
    guard: Guard,
    /// Knows all but the caffemodel, which [`Self::save`] may replace.
    guard_for_saving: Guard,
}

impl Net {
    /// Opens a net for the TEST phase.
    pub fn open(prototxt: impl Into<Input>, caffemodel: impl Into<Input>) -> Result<Self> {
        Self::open_with(prototxt, caffemodel, Options::default())
    }

    /// Opens a net with a phase, preprocessing or any other options of a conversion.
    /// Layers that cannot be converted matter only once a result depends on them.
    pub fn open_with(prototxt: impl Into<Input>, caffemodel: impl Into<Input>, mut options: Options) -> Result<Self> {
        let prototxt = prototxt.into();
        let caffemodel = caffemodel.into();
        let prototxt_path = prototxt.path().map(Path::to_owned);
        let caffemodel_path = caffemodel.path().map(Path::to_owned);
        let prototxt = prototxt.open_as_prototxt()?;
        let definition = Definition::from_source(&prototxt)?;
        let mut weights = caffemodel.open_as_weights()?;
        weights.load_small_blobs();
        let passes = Passes::new(&weights);
        let model = Model { definition, weights: Some(weights) };
        let survey = Survey::of(&model, &options).map_err(|error| options.interface.spell_error(error))?;
        // These files are read again later, perhaps from another working folder.
        if let Ok(folder) = std::env::current_dir() {
            anchor(&mut options, &folder);
        }
        let mut guard_for_saving = Guard::reading(option_files(&options));
        guard_for_saving.reads(prototxt_path);
        let mut guard = guard_for_saving.clone();
        guard.reads(caffemodel_path);
        Ok(Self { model, prototxt, options, survey, passes, guard, guard_for_saving })
    }

    /// The layers of the chosen phase, in order.
    pub fn layers(&self) -> &[LayerInfo] {
        &self.survey.layers
    }

    /// Every blob with its shape at the declared input size.
    pub fn blobs(&self) -> &[TensorInfo] {
        &self.survey.blobs
    }

    /// Every blob with its shape when the inputs have these.
    pub fn blobs_at(&self, inputs: &[InputShape]) -> Result<Vec<TensorInfo>> {
        let options = self.options_at(inputs);
        let survey = Survey::of(&self.model, &options).map_err(|error| options.interface.spell_error(error))?;
        Ok(survey.blobs)
    }

    fn options_at(&self, inputs: &[InputShape]) -> Options {
        let mut options = self.options.clone();
        let is_replaced = |own: &InputShape| own.name.is_none() || inputs.iter().any(|input| input.name == own.name);
        options.input_shapes.retain(|own| !is_replaced(own));
        options.input_shapes.extend_from_slice(inputs);
        options
    }

    /// Whether a blob is a loss, or comes from a data layer as a label does. No forward pass computes those.
    pub fn is_for_training(&self, blob: &str) -> bool {
        self.survey.is_for_training(blob)
    }

    /// Whether a blob is rows of detections, followed by rows of zeros.
    pub fn holds_detections(&self, blob: &str) -> bool {
        self.survey.holds_detections(blob)
    }

    /// What `caffe2onnx run` prints for a blob's `values`: its detections, its best classes or its range.
    pub fn digest(&self, blob: &str, values: ArrayViewD<f32>, labels: &[String]) -> String {
        digest_as(blob, values, self.survey.holds_detections(blob), labels)
    }

    /// The blobs that can be fed.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.survey.inputs
    }

    /// The blobs that no layer reads.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.survey.outputs
    }

    /// Converts the net, with its edited weights and its options, to an ONNX file.
    pub fn convert(&self, output: impl AsRef<Path>) -> Result<Summary> {
        write(&self.model, output.as_ref(), &self.options, self.guard.clone())
    }

    /// Converts the net in memory, with its edited weights, for these shapes of its inputs and up to these `outputs`.
    pub fn convert_lazily(&self, inputs: &[InputShape], outputs: &[String]) -> Result<Pending> {
        let mut options = self.options_at(inputs);
        if !outputs.is_empty() {
            options.outputs = outputs.to_vec();
        }
        prepare(&self.model, &options)
    }
}

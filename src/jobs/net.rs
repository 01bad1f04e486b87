//! [`Net`]: what people used Caffe's own API for.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::{ArrayD, ArrayViewD};

use super::inspect::{LayerInfo, Survey};
use crate::Result;
use crate::caffe::weights::{Blob, same_layout};
use crate::convert::{InputShape, InputType, Layout, Model, Options, SetWeight, Summary, TensorInfo, Values};
use crate::files::{numpy, refuse_to_overwrite};
use crate::run::{Blobs, Engine, Feed, ImageFormat, load_feeds};
use crate::words::{count, list, unknown_name};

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
    /// Edited weights are among its `set_weights`.
    options: Options,
    /// Of the net as it was opened.
    survey: Survey,
    prepared: Mutex<Option<Prepared>>,
    notes: Mutex<Vec<String>>,
}

/// The engine for one request: the shapes that were fed, and the blobs that were asked for.
struct Prepared {
    request: (Vec<InputShape>, Vec<String>),
    inputs: Vec<String>,
    outputs: Vec<String>,
    engine: Engine,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Net {
    /// Opens a net for the TEST phase.
    pub fn open(prototxt: impl AsRef<Path>, caffemodel: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(prototxt, caffemodel, Options::default())
    }

    /// Opens a net with a phase, preprocessing or any other options of a conversion.
    /// Layers that cannot be converted matter only once a result depends on them.
    pub fn open_with(prototxt: impl AsRef<Path>, caffemodel: impl AsRef<Path>, options: Options) -> Result<Self> {
        let model = Model::open(prototxt.as_ref(), Some(caffemodel.as_ref()))?;
        Ok(Self {
            survey: Survey::of(&model, &options)?,
            model,
            options,
            prepared: Mutex::default(),
            notes: Mutex::default(),
        })
    }

    /// The layers of the chosen phase, in order.
    pub fn layers(&self) -> &[LayerInfo] {
        &self.survey.layers
    }

    /// Every blob with its shape at the declared input size.
    pub fn blobs(&self) -> &[TensorInfo] {
        &self.survey.blobs
    }

    /// The blobs that can be fed.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.survey.inputs
    }

    /// The blobs that no layer reads.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.survey.outputs
    }

    /// The step of a layer that has a blob `index`, and that blob as the net was opened with it.
    fn find(&self, layer: &str, index: usize) -> Result<(usize, &Blob)> {
        let Survey { steps, keys, .. } = &self.survey;
        let named = || keys.iter().enumerate().filter(|(step, _)| !steps[*step].weights.is_empty());
        let step = named().find(|(_, key)| *key == layer).map(|(step, _)| step);
        let step =
            step.ok_or_else(|| unknown_name("layer with weights", layer, named().map(|(_, key)| key.as_str())))?;
        let blobs = &steps[step].weights;
        let missing =
            || error!("there is no blob {index}: the layer has {}, counted from 0", count(blobs.len(), "blob"));
        Ok((step, blobs.get(index).ok_or_else(|| missing().in_layer(layer))?))
    }

    /// The position in `set_weights` of the edit to a blob, be it under the name of a layer that shares it.
    fn edit_of(&self, step: usize, index: usize) -> Option<usize> {
        let shared =
            |step: usize, index: usize| self.survey.shared_names[step].get(index).filter(|name| !name.is_empty());
        let is_same = |edit: &SetWeight| match shared(step, index) {
            Some(name) => {
                self.find(&edit.layer, edit.index).is_ok_and(|(other, _)| shared(other, edit.index) == Some(name))
            }
            None => edit.index == index && edit.layer == self.survey.keys[step],
        };
        self.options.set_weights.iter().rposition(is_same)
    }

    /// The names of the layers that have weights, each with its number of blobs.
    /// A name that repeats an earlier one ends in `#2`, `#3`, and so on.
    pub fn weighted_layers(&self) -> impl Iterator<Item = (&str, usize)> {
        let counts =
            self.survey.keys.iter().zip(&self.survey.steps).map(|(key, step)| (key.as_str(), step.weights.len()));
        counts.filter(|(_, count)| *count > 0)
    }

    /// A copy of one of a layer's blobs: 0 is usually the weight, and 1 the bias.
    pub fn weight(&self, layer: &str, index: usize) -> Result<ArrayD<f32>> {
        let (step, blob) = self.find(layer, index)?;
        match self.edit_of(step, index).map(|at| &self.options.set_weights[at].values) {
            Some(Values::Array(array)) => numpy::array_of(&blob.dims, &numpy::data_of(array)),
            _ if blob.is_missing() => {
                Err(error!("the caffemodel has no blob {index} for it").remedy("set one first").in_layer(layer))
            }
            _ => blob.to_array(),
        }
    }

    /// Replaces one of a layer's blobs with an array of its shape.
    pub fn set_weight(&mut self, layer: &str, index: usize, array: ArrayD<f32>) -> Result<()> {
        let (step, blob) = self.find(layer, index)?;
        if !same_layout(&blob.dims, &numpy::dims_of(&array)) {
            return Err(error!("its blob {index} is {}, but the array is {}", list(&blob.dims), list(array.shape()))
                .in_layer(layer));
        }
        if self.weight(layer, index).is_ok_and(|own| own.iter().zip(&array).all(|(a, b)| a.to_bits() == b.to_bits())) {
            return Ok(());
        }
        self.edit_of(step, index).map(|at| self.options.set_weights.remove(at));
        self.options.set_weights.push(SetWeight { layer: layer.to_owned(), index, values: Values::Array(array) });
        self.prepared = Mutex::default();
        Ok(())
    }

    /// Reads files for [`Self::forward`]. An image is resized to its input, and has the channels in Caffe's order,
    /// BGR, unless the graph swaps them itself or `net_takes_rgb`.
    pub fn read_feeds(&self, feeds: &[Feed], net_takes_rgb: bool) -> Result<Blobs> {
        let options = &self.options.preprocessing;
        let format =
            ImageFormat { is_rgb: options.rgb != net_takes_rgb, is_channels_last: options.layout == Layout::Nhwc };
        let mut slots = self.survey.shapes_as_fed(options);
        // One image is a batch of one, whatever the prototxt declares.
        slots.iter_mut().filter_map(|slot| slot.shape.first_mut()).for_each(|batch| *batch = None);
        load_feeds(feeds, &slots, format)
    }

    /// Runs the net, and returns `blobs` as Caffe would hold them afterwards; the outputs, if `blobs` is empty.
    /// An array sets its input's shape. Feeding an inner blob starts the net there. Needs the `engine` feature.
    pub fn forward(&self, inputs: &[(&str, ArrayViewD<f32>)], blobs: &[&str]) -> Result<Blobs> {
        let shape = |(name, array): &(&str, ArrayViewD<f32>)| self.options.preprocessing.net_shape(name, array.shape());
        let request = (inputs.iter().map(shape).collect(), blobs.iter().map(|blob| blob.to_string()).collect());
        let arrays = |names: &[String]| -> Vec<_> {
            names
                .iter()
                .filter_map(|name| inputs.iter().rfind(|(fed, _)| fed == name))
                .map(|(_, array)| array.view())
                .collect()
        };
        // Taken out while it runs, so that threads do not wait for each other.
        let kept = lock(&self.prepared).take();
        let mut prepared = match kept.filter(|prepared| prepared.request == request) {
            Some(prepared) => prepared,
            None => {
                let converted = self.model.convert(&self.options_for(&request)?)?;
                let names: Vec<_> = converted.summary.inputs.iter().map(|input| input.name.clone()).collect();
                if let Some(unfed) = names.iter().find(|name| inputs.iter().all(|(fed, _)| fed != name)) {
                    return Err(error!("the input \"{unfed}\" is not fed").remedy(format!("pass --feed {unfed}=FILE")));
                }
                *lock(&self.notes) = converted.summary.notes;
                Prepared {
                    engine: Engine::new(&converted.graph, &arrays(&names))?,
                    request,
                    inputs: names,
                    outputs: converted.blobs,
                }
            }
        };
        let outputs = prepared
            .engine
            .run(&arrays(&prepared.inputs))
            .map(|arrays| prepared.outputs.iter().cloned().zip(arrays).collect());
        *lock(&self.prepared) = Some(prepared);
        outputs
    }

    /// What there is to know about how the net was read for the last forward pass, unless it has been taken before.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notes))
    }

    fn options_for(&self, (shapes, blobs): &(Vec<InputShape>, Vec<String>)) -> Result<Options> {
        let mut options = Options { fp16: false, ..self.options.clone() };
        options.preprocessing.input_type = InputType::Float32;
        options.input_shapes.extend_from_slice(shapes);
        if !blobs.is_empty() {
            options.outputs.clone_from(blobs);
        }
        for name in
            shapes.iter().filter_map(|shape| shape.name.as_ref()).filter(|name| !self.survey.data_blobs.contains(name))
        {
            if !self.blobs().iter().any(|blob| blob.name == *name) {
                return Err(unknown_name("input", name, self.inputs().iter().map(|input| input.name.as_str())));
            }
            options.inputs.push(name.clone());
        }
        Ok(options)
    }

    /// Writes the caffemodel with the edited weights, and every other byte as it was. `path` may be the file that
    /// the net was opened from. HDF5 weights cannot be saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        refuse_to_overwrite(path.as_ref(), [&*self.model.definition.path])?;
        let Some(weights) = &self.model.weights else { bail!("the net has no weights") };
        let (survey, mut edits, mut added) = (Survey::of(&self.model, &self.options)?, Vec::new(), Vec::new());
        for (step, layer) in survey.steps.iter().zip(&survey.layers).filter(|(step, _)| !step.found.edited.is_empty()) {
            let incomplete = || {
                error!("only some of its blobs are set or stored").remedy("set the others too").in_layer(&layer.name)
            };
            match step.found.position {
                Some(position) => {
                    for &index in &step.found.edited {
                        let stored = weights.layers[position].blobs.get(index).ok_or_else(incomplete)?;
                        edits.push((stored, step.weights.get(index).ok_or_else(incomplete)?.data.clone()));
                    }
                }
                None if step.weights.iter().any(Blob::is_missing) => return Err(incomplete()),
                None => added.push((layer.name.clone(), step.weights.clone())),
            }
        }
        weights.save_edited(path.as_ref(), &edits, &added)
    }

    /// Converts the net, with its edited weights and its options, to an ONNX file.
    pub fn convert(&self, output: impl AsRef<Path>) -> Result<Summary> {
        super::convert::write(&self.model, output.as_ref(), &self.options)
    }
}

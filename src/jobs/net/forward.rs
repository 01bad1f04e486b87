//! A [`Net`]'s forward passes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::ArrayViewD;

use super::Net;
use crate::Result;
use crate::convert::{InputShape, InputType, Layout, Options};
use crate::run::{Blobs, Engine, Feed, ImageFormat, load_feeds};
use crate::words::unknown_name;

/// What one forward pass leaves for the next.
#[derive(Default)]
pub(super) struct Passes {
    prepared: Mutex<Option<Prepared>>,
    notes: Mutex<Vec<String>>,
}

impl Passes {
    pub(super) fn weights_changed(&mut self) {
        self.prepared = Mutex::default();
    }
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
        let kept = lock(&self.passes.prepared).take();
        let mut prepared = match kept.filter(|prepared| prepared.request == request) {
            Some(prepared) => prepared,
            None => {
                let converted = self.model.convert(&self.options_for(&request)?)?;
                let names: Vec<_> = converted.summary.inputs.iter().map(|input| input.name.clone()).collect();
                if let Some(unfed) = names.iter().find(|name| inputs.iter().all(|(fed, _)| fed != name)) {
                    return Err(error!("the input \"{unfed}\" is not fed").remedy(format!("pass --feed {unfed}=FILE")));
                }
                *lock(&self.passes.notes) = converted.summary.notes;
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
        *lock(&self.passes.prepared) = Some(prepared);
        outputs
    }

    /// What there is to know about how the net was read for the last forward pass, unless it has been taken before.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.passes.notes))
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
}

//! A [`Net`]'s forward passes.
//!
//! The net is converted for each request, so that every size is checked and rounded as Caffe would. That reads no
//! large weight: the engines of all requests share the packed ones.

use std::sync::Arc;

use ndarray::ArrayViewD;
use rustc_hash::FxHashSet;

use super::Net;
use super::passes::{Prepared, Request};
use crate::convert::{InputType, Layout, Options};
use crate::graph::Graph;
use crate::passes::drop_dead_nodes;
use crate::run::{Blobs, Engine, Feed, ImageFormat, load_feeds};
use crate::threads::lock;
use crate::words::unknown_name;
use crate::{Error, Interface, Result};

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
        let shapes = inputs.iter().map(|(name, array)| self.options.preprocessing.net_shape(name, array.shape()));
        let request = Request { shapes: shapes.collect(), blobs: blobs.iter().map(|blob| blob.to_string()).collect() };
        let prepared = match self.passes.find(&request) {
            Some(prepared) => prepared,
            None => {
                let prepared =
                    Arc::new(self.prepare(request).map_err(|error| self.options.interface.spell_error(error))?);
                self.passes.keep(prepared.clone());
                prepared
            }
        };
        let arrays: Vec<_> = prepared.inputs.iter().map(|&position| inputs[position].1.view()).collect();
        Ok(prepared.outputs.iter().cloned().zip(prepared.engine.run(&arrays)?).collect())
    }

    /// What there is to know about how the net was read for the last forward pass, unless it has been taken before.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.passes.notes))
    }

    fn prepare(&self, request: Request) -> Result<Prepared> {
        let mut converted =
            self.model.convert_as_settled(&self.options_for(&request)?, self.survey.settled.as_ref())?;
        drop_unread_inputs(&mut converted.graph);
        let position_of = |id| {
            let name = &converted.graph.values[id].name;
            let position = request.shapes.iter().rposition(|shape| shape.name.as_ref() == Some(name));
            position.ok_or_else(|| self.not_fed(name))
        };
        let inputs = converted.graph.fed_inputs().map(position_of).collect::<Result<_>>()?;
        // A blob keeps its own name here, so what the graph calls it is no news.
        let notes = converted.summary.notes.iter().filter(|note| !note.contains("is an input too, so the output"));
        *lock(&self.passes.notes) = notes.map(|note| self.options.interface.spell(note)).collect();
        let node_count = converted.graph.body.nodes.len();
        let engine = Engine::sharing(converted.graph, self.passes.cache.clone())?;
        Ok(Prepared { request, inputs, outputs: converted.blobs, node_count, engine })
    }

    fn not_fed(&self, input: &str) -> Error {
        let remedy = match self.options.interface {
            Interface::Command => format!("pass --feed {input}=FILE"),
            _ => "pass an array for it".to_owned(),
        };
        error!(Usage: "the input \"{input}\" is not fed").remedy(remedy)
    }

    fn options_for(&self, request: &Request) -> Result<Options> {
        // The literal graph has the weights as they are stored, whichever blobs are asked for. The engine fuses it.
        let mut options =
            Options { optimize: false, passes: None, fp16: false, half: false, nms: true, ..self.options.clone() };
        options.preprocessing.input_type = InputType::Float32;
        options.input_shapes.extend_from_slice(&request.shapes);
        if !request.blobs.is_empty() {
            options.outputs.clone_from(&request.blobs);
        }
        let fed = request.shapes.iter().filter_map(|shape| shape.name.as_ref());
        for name in fed.filter(|name| !self.survey.data_blobs.contains(name)) {
            if !self.blobs().iter().any(|blob| blob.name == *name) {
                return Err(unknown_name("input", name, self.inputs().iter().map(|input| input.name.as_str())));
            }
            options.inputs.push(name.clone());
        }
        Ok(options)
    }
}

/// Blobs such as priors take only an input's declared shape, so it need not be fed.
fn drop_unread_inputs(graph: &mut Graph) {
    drop_dead_nodes(graph);
    let mut read = FxHashSet::default();
    graph.body.for_each_read(&mut |id| _ = read.insert(id));
    graph.body.inputs.retain(|id| read.contains(id));
}

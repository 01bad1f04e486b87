//! Some consecutive layers of a net, as a net that can be converted.
//!
//! A blob's name means its value after the whole pass. So that it means the value at the part's start or end instead,
//! each layer outside the part gets tops of its own, and none of those layers works in place any more.

use std::ops::Range;

use ndarray::ArrayViewD;
use rustc_hash::FxHashMap;

use super::Net;
use crate::Result;
use crate::caffe::Definition;
use crate::caffe::proto::LayerParameter;
use crate::convert::plan::Plan;
use crate::convert::{Model, Options, Preprocessing};
use crate::jobs::inspect::Survey;
use crate::run::Blobs;

/// The new names of blobs, by their names in the prototxt.
type Renamed = FxHashMap<String, String>;

/// Some consecutive layers of a [`Net`], with the weights that it had when the part was made.
pub struct Part {
    net: Net,
    /// Of the blobs at its start.
    renamed: Renamed,
}

impl Net {
    /// The layers at these positions in [`Self::layers`], to be run by themselves.
    pub fn part(&self, layers: Range<usize>) -> Result<Part> {
        let mut options = Options { inputs: Vec::new(), outputs: Vec::new(), ..self.options.clone() };
        // Feeds give the part its shapes. Those of the net's own inputs still count in choosing among forks.
        for shape in options.input_shapes.iter_mut().filter(|shape| shape.name.is_none()) {
            shape.name = self.inputs().first().map(|input| input.name.clone());
        }
        options
            .input_shapes
            .retain(|shape| shape.name.as_ref().is_some_and(|name| self.survey.data_blobs.contains(name)));
        if layers.start > 0 {
            options.preprocessing = Preprocessing::default();
        }
        let mut model =
            Model { definition: Definition::from_source(&self.prototxt)?, weights: self.model.weights.clone() };
        let renamed = isolate(&mut model, &mut options, &layers)?;
        let net = Net {
            survey: Survey::of(&model, &options)?,
            model,
            prototxt: self.prototxt.clone(),
            options,
            passes: self.passes.sibling(),
            guard: self.guard.clone(),
            guard_for_saving: self.guard_for_saving.clone(),
        };
        Ok(Part { net, renamed })
    }
}

impl Part {
    /// Like [`Net::forward`], with `inputs` as they are before the part's first layer, and `blobs` after its last.
    pub fn forward(&self, inputs: &[(&str, ArrayViewD<f32>)], blobs: &[&str]) -> Result<Blobs> {
        let mut fed = Vec::new();
        for (name, array) in inputs {
            fed.push((self.renamed.get(*name).map_or(*name, String::as_str), array.view()));
        }
        self.net.forward(&fed, blobs)
    }

    /// As [`Net::take_notes`].
    pub fn take_notes(&self) -> Vec<String> {
        self.net.take_notes()
    }
}

/// Isolates the layers at `span` among those of the chosen phase, and gives the names under which they are fed.
fn isolate(model: &mut Model, options: &mut Options, span: &Range<usize>) -> Result<Renamed> {
    let positions = positions_in_phase(model, options)?;
    let mut present = Renamed::default();
    let mut at_start = Renamed::default();
    for (layer, position) in model.definition.layers.iter_mut().zip(positions) {
        let Some(position) = position else { continue };
        if position == span.start {
            at_start = present.clone();
        }
        rename(&mut layer.proto, &mut present, span.contains(&position), position);
        if layer.proto.bottom.is_empty() {
            for name in options.input_shapes.iter_mut().filter_map(|shape| shape.name.as_mut()) {
                if let Some(new) = present.get(name).filter(|new| layer.proto.top.contains(new)) {
                    name.clone_from(new);
                }
            }
        }
    }
    Ok(at_start)
}

/// For each layer of the prototxt, its position among those of the chosen phase.
fn positions_in_phase(model: &Model, options: &Options) -> Result<Vec<Option<usize>>> {
    let plan = Plan::wire(&model.definition, options)?;
    let addresses = plan.steps.iter().map(|step| std::ptr::from_ref(step.layer));
    let positions: FxHashMap<_, _> = addresses.zip(0..).collect();
    Ok(model.definition.layers.iter().map(|layer| positions.get(&std::ptr::from_ref(layer)).copied()).collect())
}

fn rename(layer: &mut LayerParameter, present: &mut Renamed, keeps_names: bool, position: usize) {
    for bottom in &mut layer.bottom {
        if let Some(name) = present.get(bottom) {
            bottom.clone_from(name);
        }
    }
    for top in &mut layer.top {
        if keeps_names {
            present.remove(top);
        } else {
            let name = format!("{top} after layer {position}");
            present.insert(std::mem::replace(top, name.clone()), name);
        }
    }
}

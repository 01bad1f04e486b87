//! Reading, editing and saving a [`Net`]'s weights.

use std::path::Path;

use ndarray::ArrayD;

use super::Net;
use crate::Result;
use crate::caffe::weights::{Blob, Edit, same_layout};
use crate::files::numpy;
use crate::jobs::inspect::Survey;
use crate::words::{count, list, unknown_name};

impl Net {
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

    fn edits(&self) -> &[Edit] {
        self.model.weights.as_ref().map_or(&[], |weights| &weights.edits)
    }

    /// The position among the edits of that to a blob, be it under the name of a layer that shares it.
    fn edit_of(&self, step: usize, index: usize) -> Option<usize> {
        let shared =
            |step: usize, index: usize| self.survey.shared_names[step].get(index).filter(|name| !name.is_empty());
        let is_same = |edit: &Edit| match shared(step, index) {
            Some(name) => {
                self.find(&edit.layer, edit.index).is_ok_and(|(other, _)| shared(other, edit.index) == Some(name))
            }
            None => edit.index == index && edit.layer == self.survey.keys[step],
        };
        self.edits().iter().rposition(is_same)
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
        match self.edit_of(step, index) {
            Some(at) => numpy::array_of(&blob.dims, &self.edits()[at].blob.data),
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
        let original = blob.clone();
        let earlier = self.edit_of(step, index);
        let Some(weights) = &mut self.model.weights else { bail!("the net has no weights") };
        let old = earlier.map_or(original, |at| weights.edits.remove(at).blob);
        let new = Blob::from_array(&array);
        self.passes.replace_weight(&old, &new);
        weights.edits.push(Edit { layer: layer.to_owned(), index, blob: new });
        Ok(())
    }

    /// Writes the caffemodel with the edited weights, and every other byte as it was. `path` may be the file that
    /// the net was opened from. HDF5 weights cannot be saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.guard_for_saving.clone().writes(path.as_ref())?;
        let Some(weights) = &self.model.weights else { bail!("the net has no weights") };
        let survey = Survey::of(&self.model, &self.options)?;
        let mut edits = Vec::new();
        let mut added = Vec::new();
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
        weights.save_edited(path.as_ref(), &edits, &added).map_err(|error| self.options.interface.spell_error(error))
    }
}

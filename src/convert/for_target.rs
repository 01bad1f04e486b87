//! A conversion for one tool: its opset and passes, an end before what it cannot run, or a refusal.

use super::plan::{Plan, Read};
use super::{Converted, Model, Options, no_nms};
use crate::target::{Obstacle, Target};
use crate::{Error, ErrorKind, Result};

impl Model {
    /// Also gives the options that the target comes to, which verification needs.
    pub fn convert_for(&self, target: Target, asked: &Options) -> Result<(Converted, Options)> {
        let mut options = asked.clone();
        options.opset = opset_for(target, asked.opset)?;
        options.passes = Some(target.passes_after(&asked.chosen_passes()));
        options.nms = asked.nms && target.takes_suppression(asked.keep_nms);
        let plan = self.plan(asked)?;
        let mut notes = end_before_tails(target, &plan, &mut options);

        let mut converted = match self.convert(&options) {
            // Suppression in the middle of the net stays, so that the refusal below can name the tool.
            Err(error) if error.kind() == ErrorKind::Unsupported && options.nms != asked.nms => {
                options.nms = true;
                self.convert(&options)?
            }
            result => result?,
        };
        if let Some(obstacle) = target.first_obstacle(&converted.graph, asked.keep_nms) {
            return Err(self.refusal(&plan, obstacle));
        }
        if options.nms != asked.nms {
            notes.extend(suppression_notes(target, &converted));
        }
        converted.summary.notes.extend(notes);
        Ok((converted, options))
    }

    fn refusal(&self, plan: &Plan, Obstacle { node, error }: Obstacle) -> Error {
        // A node is named after its layer: `layer` or `layer/Operator`, with a number if that name is taken.
        let layers = plan.steps.iter().filter(|step| step.is_needed).map(|step| step.layer);
        let candidates = layers.filter(|layer| node.name.starts_with(layer.proto.name()));
        match candidates.max_by_key(|layer| layer.proto.name().len()) {
            Some(layer) => {
                let error = error.remedy("end the graph before this layer with --outputs, or leave out --target");
                self.definition.blame(layer, error)
            }
            None => error.context(&node.name).remedy("leave out --target").in_file(&self.definition.path),
        }
    }
}

/// The default opset gives way to the tool's; one that the user chose does not.
fn opset_for(target: Target, asked: i64) -> Result<i64> {
    let opset = target.nearest_opset(asked);
    if opset != asked && asked != Options::default().opset {
        let error = error!(Usage: "{} needs opset {opset}, not {asked}", target.tool());
        return Err(error.remedy("leave out --opset"));
    }
    Ok(opset)
}

/// Moves each output that the tool cannot compute back to its layer's bottom, and says what that leaves to do.
fn end_before_tails(target: Target, plan: &Plan, options: &mut Options) -> Vec<String> {
    let mut notes = Vec::new();
    let mut outputs: Vec<String> = Vec::new();
    for &(name, read) in &plan.outputs {
        let bottom = before_tail(target, plan, read);
        if let Some(bottom) = bottom {
            let layer = &plan.steps[read.written.step].layer.proto;
            notes.push(format!(
                "layer \"{}\": {} cannot run {}, so the graph ends at \"{bottom}\" and that step is left to the caller",
                layer.name(),
                target.tool(),
                layer.r#type()
            ));
        }
        let output = bottom.unwrap_or(name).to_owned();
        if !outputs.contains(&output) {
            outputs.push(output);
        }
    }
    if !notes.is_empty() {
        options.outputs = outputs;
    }
    notes
}

/// The blob at which to end instead, if `output` comes from a tail and the net computes something before that.
fn before_tail<'a>(target: Target, plan: &Plan<'a>, output: Read) -> Option<&'a str> {
    let step = &plan.steps[output.written.step];
    if !target.ends_before(step.layer.proto.r#type()) {
        return None;
    }
    let bottom = step.layer.proto.bottom.first()?;
    let read = *step.reads.first()?;
    let is_input = plan.inputs.iter().any(|&(_, top)| top == read.written);
    let is_overwritten = plan.read(bottom) != Some(read);
    (!is_input && !is_overwritten).then_some(bottom)
}

fn suppression_notes(target: Target, converted: &Converted) -> Vec<String> {
    let [boxes, scores] = no_nms::SUFFIXES;
    let has_output = |name: &str| converted.summary.outputs.iter().any(|output| output.name == name);
    let detectors = converted.blobs.iter().filter(|blob| !has_output(blob) && has_output(&format!("{blob}{boxes}")));
    let note = |blob| {
        format!(
            "for {} the graph ends at \"{blob}{boxes}\" and \"{blob}{scores}\", as with --no-nms; \
             the score threshold and suppression are left to the caller",
            target.tool()
        )
    };
    detectors.map(note).collect()
}

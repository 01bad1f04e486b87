//! Lists everything in a net that stands in the way of converting it, before any layer is built.

use rustc_hash::FxHashMap;

use super::wiring::{Plan, Step};
use crate::caffe::text::{BadField, TextError};
use crate::caffe::{Definition, LayerDefinition};
use crate::convert::Options;
use crate::convert::roles::{Role, is_ignored, is_loss};
use crate::convert::variants::Requests;
use crate::layers::{Trait, bad_fields, type_name, type_names, variants_of};
use crate::words::{count, is_slip_for};
use crate::{Error, ErrorKind, Result};

/// More problems than this are counted, not listed.
const MAX_LISTED: usize = 50;

enum Obstacle<'a> {
    /// With its layer, unless it is outside any.
    Field(Option<&'a LayerDefinition>, BadField),
    Step(usize),
}

/// The obstacles, each kind once with the number of its repeats.
#[derive(Default)]
struct Tally<'a> {
    obstacles: Vec<(Obstacle<'a>, usize)>,
    places: FxHashMap<String, usize>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, kind: String, obstacle: Obstacle<'a>) {
        let at = *self.places.entry(kind).or_insert(self.obstacles.len());
        match self.obstacles.get_mut(at) {
            Some((_, repeats)) => *repeats += 1,
            None => self.obstacles.push((obstacle, 0)),
        }
    }

    fn add_field(&mut self, layer: Option<&'a LayerDefinition>, field: BadField) {
        self.add(field.error().error.cause().to_owned(), Obstacle::Field(layer, field));
    }
}

/// The fields that keep a step from being read, if its fields are read at all.
pub fn blocking_fields(step: &Step, options: &Options, requests: &Requests) -> Vec<BadField> {
    let layer = step.layer;
    let mut fields = match (step.role, variants_of(layer.proto.r#type())) {
        (Role::Known(readings), _) => {
            let variant = requests.by_option(readings.usual.layer_type).unwrap_or(readings.usual);
            bad_fields(variant, layer, readings.is_aliased)
        }
        (Role::Data, [input, ..]) if input.has(Trait::Data) => bad_fields(input, layer, false),
        _ => return Vec::new(),
    };
    fields.extend(layer.bad_fields.iter().cloned());
    fields.retain(|field| !is_ignored(field, options));
    fields
}

/// Whether a field decides if its layer takes part, or how it is wired. Then it matters in any layer.
fn steers(field: &BadField) -> bool {
    let is_wiring = ["bottom", "top", "type"].contains(&&*field.name) && field.parent.starts_with("layer");
    is_wiring || ["include", "exclude"].contains(&&*field.parent)
}

/// Fails with every unsupported layer, unknown field and loose wire that the graph would need, each kind once.
pub fn refuse_obstacles(definition: &Definition, plan: &Plan, options: &Options) -> Result<()> {
    let requests = Requests::of(options)?;
    let mut tally = Tally::default();
    for field in definition.bad_fields.iter().filter(|field| !is_ignored(field, options)) {
        tally.add_field(None, field.clone());
    }
    for layer in &definition.layers {
        for field in layer.bad_fields.iter().filter(|field| steers(field) && !is_ignored(field, options)) {
            tally.add_field(Some(layer), field.clone());
        }
    }
    for (index, step) in plan.steps.iter().enumerate().filter(|(_, step)| step.is_needed) {
        for field in blocking_fields(step, options, &requests).into_iter().filter(|field| !steers(field)) {
            tally.add_field(Some(step.layer), field);
        }
        if step.miswiring.is_some() {
            tally.add(format!("wire {index}"), Obstacle::Step(index));
        } else if !matches!(step.role, Role::Known(_) | Role::Custom(_) | Role::Data) || step.layer.proto.top.is_empty()
        {
            tally.add(format!("type {}", type_name(&step.layer.proto)), Obstacle::Step(index));
        }
    }

    let describe = |(obstacle, repeats): &(Obstacle, usize)| {
        let repeated = |error: Error| match repeats {
            0 => error,
            _ => error.and(format_args!(" (here and in {})", count(*repeats, "other place"))),
        };
        match obstacle {
            Obstacle::Field(layer, field) => {
                let TextError { offset, error } = field.error();
                let error = definition.locate_unless_template(TextError { offset, error: repeated(error) });
                match layer {
                    Some(layer) => error.in_layer(layer.proto.name()),
                    None => error,
                }
            }
            Obstacle::Step(index) => definition.blame(plan.steps[*index].layer, repeated(step_error(plan, *index))),
        }
    };
    let unlisted = tally.obstacles.len().saturating_sub(MAX_LISTED);
    let rest = (unlisted > 0).then(|| error!("and {unlisted} more problems"));
    Error::all(tally.obstacles.iter().take(MAX_LISTED).map(describe).chain(rest))
}

fn step_error(plan: &Plan, index: usize) -> Error {
    if let Some(error) = plan.miswiring(index) {
        return error;
    }
    match plan.steps[index].role {
        Role::Unsupported => unsupported(plan.steps[index].layer),
        Role::Known(_) => error!("it has no top, so what it computes would be lost with the layers before it")
            .remedy("add a `top: \"…\"` line to name its result, or remove the layer"),
        _ => {
            error!("a loss or accuracy is for training, and is not converted").remedy("ask for the blob that it scores")
        }
    }
}

fn unsupported(layer: &LayerDefinition) -> Error {
    let proto = &layer.proto;
    let kind = type_name(proto);
    if kind.is_empty() {
        return error!("it has no type").remedy("add its `type: \"…\"` line");
    }
    // Names that are only alike, as Resample and Reshape are, stand for unrelated layers.
    let is_meant = |known: &&str| {
        is_slip_for(&kind, known)
            && variants_of(known).iter().any(|variant| bad_fields(variant, layer, true).is_empty())
    };
    let has_loss_weight = proto.loss_weight.iter().any(|&weight| weight != 0.0);
    let first = if let Some(known) = type_names().find(is_meant) {
        format!("did you mean {known}? Then correct the type, or pass --alias {kind}={known}")
    } else if proto.top.is_empty() {
        format!("if it only shows or stores its bottoms, pass --alias {kind}=Silence")
    } else if is_loss(&kind) || has_loss_weight {
        format!("if it is a loss, and what reads it serves only training, pass --alias {kind}=EuclideanLoss")
    } else {
        format!("if you know it to be a supported layer under another name, pass --alias {kind}=TYPE")
    };
    let what = if proto.r#type() == "Python" { "the Python `layer`" } else { "the layer `type`" };
    let ways =
        format!("supply it as an ONNX graph with --layer {kind}=FILE.onnx, or end the graph before it with --outputs");
    error!("{what} {kind} is not supported")
        .remedy(format!("{first}. Otherwise {ways}"))
        .with_kind(ErrorKind::Unsupported)
}

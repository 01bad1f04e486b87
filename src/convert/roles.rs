//! What becomes of each layer, and the list of everything in a net that stands in the way of converting it.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::Options;
use super::plan::Plan;
use crate::caffe::Definition;
use crate::caffe::proto::LayerParameter;
use crate::caffe::text::{Fault, Misfit};
use crate::layers::{LayerType, layer_types, lookup, type_name};
use crate::words::{count, nearest, unknown_name};
use crate::{Error, Result};

/// More problems than this are counted, not listed.
const MAX_LISTED: usize = 50;

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Its tops become inputs.
    Data,
    /// It scores a blob for training, and is cut.
    Loss,
    /// It reads a loss, and is cut with it.
    AfterLoss,
    Known(&'static LayerType),
    /// The user's ONNX file stands in for it.
    Custom(&'a Path),
    Unsupported,
}

/// Whether `key`, from the command line, means this layer's type.
fn names_type(key: &str, layer: &LayerParameter) -> bool {
    key == layer.r#type()
        || key == type_name(layer)
        || layer.python_param.as_ref().is_some_and(|python| key == python.layer())
}

impl<'a> Role<'a> {
    pub fn of(layer: &LayerParameter, options: &'a Options) -> Self {
        let custom = |matches: &dyn Fn(&str) -> bool| options.custom_layers.iter().rfind(|(key, _)| matches(key));
        if let Some((_, path)) = custom(&|key| key == layer.name()).or_else(|| custom(&|key| names_type(key, layer))) {
            return Self::Custom(path);
        }
        let written = type_name(layer);
        let kind =
            options.aliases.iter().rfind(|(key, _)| names_type(key, layer)).map_or(&*written, |(_, known)| known);
        match lookup(kind) {
            Some(known) => Self::Known(known),
            None if layer.bottom.is_empty() && !kind.is_empty() => Self::Data,
            None if is_loss(kind) || layer.loss_weight.iter().any(|&weight| weight != 0.0) => Self::Loss,
            None => Self::Unsupported,
        }
    }

    pub fn is_cut(&self) -> bool {
        matches!(self, Self::Loss | Self::AfterLoss)
    }

    pub fn has_weights(&self) -> bool {
        matches!(self, Self::Known(known) if ["onvolution", "InnerProduct", "LSTM", "RNN", "Embed"].iter().any(|part| known.name.contains(part)))
    }
}

pub fn is_loss(kind: &str) -> bool {
    let class = kind.rsplit('.').next().unwrap_or(kind).to_lowercase();
    let stem = class.trim_end_matches("layer").trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    stem.ends_with("loss")
        || class.contains("withloss")
        || class.contains("accuracy")
        || ["detectionevaluate", "hdf5output"].contains(&stem)
}

fn has_type(definition: &Definition, key: &str) -> bool {
    definition.layers.iter().any(|layer| names_type(key, &layer.proto))
}

fn has_name_or_type(definition: &Definition, key: &str) -> bool {
    has_type(definition, key) || definition.layers.iter().any(|layer| layer.proto.name() == key)
}

/// The options without the aliases and stand-ins that are meant for other nets of a batch.
pub fn narrowed(definition: &Definition, options: &Options) -> Options {
    let mut options = options.clone();
    options.aliases.retain(|(key, _)| has_type(definition, key));
    options.custom_layers.retain(|(key, _)| has_name_or_type(definition, key));
    options
}

/// Fails on an `--alias` or `--layer` that leads nowhere.
pub fn check_overrides(definition: &Definition, options: &Options) -> Result<()> {
    let layers = || definition.layers.iter().map(|layer| &layer.proto);
    let types = || layers().map(LayerParameter::r#type).collect::<BTreeSet<_>>();
    if let Some((_, known)) = options.aliases.iter().find(|(_, known)| lookup(known).is_none() && !is_loss(known)) {
        return Err(unknown_name("layer type", known, layer_types().iter().map(|known| known.name)).context("--alias"));
    }
    if let Some((key, _)) = options.aliases.iter().find(|(key, _)| !has_type(definition, key)) {
        return Err(unknown_name("layer type in this net", key, types()).context("--alias"));
    }
    match options.custom_layers.iter().find(|(key, _)| !has_name_or_type(definition, key)) {
        Some((key, _)) => {
            Err(unknown_name("layer or type", key, types().into_iter().chain(layers().map(|layer| layer.name())))
                .context("--layer"))
        }
        None => Ok(()),
    }
}

fn unsupported(layer: &LayerParameter) -> Error {
    let kind = type_name(layer);
    if kind.is_empty() {
        return error!("it has no type").remedy("add its `type: \"…\"` line");
    }
    let ways =
        format!("supply it as an ONNX graph with --layer {kind}=FILE.onnx, or end the graph before it with --outputs");
    let what = if layer.r#type() == "Python" { "the Python `layer`" } else { "the layer `type`" };
    let near = nearest(&kind, layer_types().iter().map(|known| known.name));
    let alias = match near {
        Some(near) => {
            format!("did you mean {near}? If it is that layer under another name, pass --alias {kind}={near}")
        }
        None => format!("if it is a known layer under another name, pass --alias {kind}=TYPE"),
    };
    error!("{what} {kind} is not supported").remedy(format!("{alias}. Otherwise {ways}"))
}

/// The fields of a layer that matter although they are not understood.
pub fn blocking_misfits<'a>(misfits: &'a [Misfit], options: &Options) -> impl Iterator<Item = &'a Misfit> {
    let is_ignored = |misfit: &Misfit| {
        options
            .ignore_fields
            .iter()
            .any(|name| *name == misfit.field || name.split_once('.') == Some((&misfit.parent, &misfit.field)))
    };
    misfits.iter().filter(move |misfit| !is_ignored(misfit))
}

enum Obstacle<'a> {
    Field(Option<&'a str>, &'a Misfit),
    Step(usize),
}

/// Fails with every unsupported layer, unknown field and loose wire that the graph would need, each kind once.
pub fn refuse_obstacles(definition: &Definition, plan: &Plan, options: &Options) -> Result<()> {
    let (mut obstacles, mut kinds) = (Vec::new(), FxHashMap::<String, usize>::default());
    let mut report = |kind: String, obstacle| {
        let at = *kinds.entry(kind).or_insert(obstacles.len());
        match obstacles.get_mut(at) {
            Some((_, repeats)) => *repeats += 1,
            None => obstacles.push((obstacle, 0)),
        }
    };
    let field = |layer, misfit| Obstacle::Field(layer, misfit);
    blocking_misfits(&definition.misfits, options)
        .for_each(|misfit| report(misfit.fault.error.cause().into(), field(None, misfit)));
    let mut steps = plan.steps.iter().enumerate().peekable();
    for layer in &definition.layers {
        let step = steps.next_if(|(_, step)| std::ptr::eq(step.layer, layer)).filter(|(_, step)| step.is_needed);
        let reads_fields =
            step.is_some_and(|(_, step)| matches!(step.role, Role::Known(_)) || layer.proto.r#type() == "Input");
        // These decide whether a layer takes part, and how it is wired, so they matter in any layer.
        let steers = |misfit: &Misfit| {
            ["include", "exclude"].contains(&&*misfit.parent)
                || ["bottom", "top", "type"].contains(&&*misfit.field) && misfit.parent.starts_with("layer")
        };
        for misfit in blocking_misfits(&layer.misfits, options).filter(|misfit| reads_fields || steers(misfit)) {
            report(misfit.fault.error.cause().into(), field(Some(layer.proto.name()), misfit));
        }
        match step {
            Some((index, step)) if step.miswired.is_some() => report(format!("wire {index}"), Obstacle::Step(index)),
            Some((index, step)) if matches!(step.role, Role::Unsupported) || step.role.is_cut() => {
                report(format!("type {}", type_name(&layer.proto)), Obstacle::Step(index));
            }
            _ => {}
        }
    }

    let describe = |(obstacle, repeats): &(Obstacle, usize)| {
        let repeated = |error: Error| match repeats {
            0 => error,
            _ => error.and(format_args!(" (here and in {})", count(*repeats, "other place"))),
        };
        match obstacle {
            Obstacle::Field(layer, Misfit { fault, .. }) => {
                let error = definition.locate(Fault { offset: fault.offset, error: repeated(fault.error.clone()) });
                layer.map_or(error.clone(), |layer| error.in_layer(layer))
            }
            Obstacle::Step(index) => {
                let step = &plan.steps[*index];
                let error = plan.miswiring(*index).unwrap_or_else(|| match step.role {
                    Role::Unsupported => unsupported(&step.layer.proto),
                    _ => error!("a loss or accuracy is for training, and is not converted")
                        .remedy("ask for the blob that it scores"),
                });
                definition.blame(step.layer, repeated(error))
            }
        }
    };
    let unlisted = obstacles.len().checked_sub(MAX_LISTED + 1).map(|more| error!("and {} more problems", more + 1));
    Error::all(obstacles.iter().take(MAX_LISTED).map(describe).chain(unlisted))
}

//! What becomes of each layer.

use std::collections::BTreeSet;

use super::Options;
use super::custom::{ANY_UNSUPPORTED, StandIn};
use crate::caffe::proto::LayerParameter;
use crate::caffe::text::BadField;
use crate::caffe::{Definition, LayerDefinition};
use crate::layers::{Trait, Variant, bad_fields, type_name, type_names, variants_of};
use crate::words::unknown_name;
use crate::{ErrorKind, Result};

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Its tops become inputs.
    Data,
    /// It scores a blob for training, and is cut.
    Loss,
    /// It reads a loss, and is cut with it.
    AfterLoss,
    /// It discards its bottoms, and is cut.
    Sink,
    /// It writes its bottoms to a file, and is cut.
    Writer,
    Known(Readings),
    /// The user's graph stands in for it.
    Custom(StandIn<'a>),
    Unsupported,
}

/// The variants that a layer's type has.
#[derive(Clone, Copy)]
pub struct Readings {
    pub all: &'static [&'static Variant],
    /// The first that can read the layer or, if none can, the one that comes closest.
    pub usual: &'static Variant,
    /// Whether the type comes from `--alias`.
    pub is_aliased: bool,
}

impl Readings {
    fn new(all: &'static [&'static Variant], layer: &LayerDefinition, is_aliased: bool, options: &Options) -> Self {
        let mut readings = Self { all, usual: all[0], is_aliased };
        if all.len() == 1 {
            return readings;
        }
        let distance = |variant: &&'static Variant| {
            (readings.bad_fields(variant, layer, options).len(), !variant.takes_wiring_of(layer))
        };
        let able = all.iter().copied().find(|variant| readings.can_read(variant, layer, options));
        readings.usual = able.or_else(|| all.iter().copied().min_by_key(distance)).unwrap_or(all[0]);
        readings
    }

    /// The layer's own fields that keep `variant` from reading it.
    pub fn bad_fields(&self, variant: &'static Variant, layer: &LayerDefinition, options: &Options) -> Vec<BadField> {
        let mut bad = bad_fields(variant, layer, self.is_aliased);
        bad.retain(|field| !is_ignored(field, options));
        bad
    }

    pub fn can_read(&self, variant: &'static Variant, layer: &LayerDefinition, options: &Options) -> bool {
        variant.takes_wiring_of(layer) && self.bad_fields(variant, layer, options).is_empty()
    }
}

/// Whether `--ignore-field` names it.
pub fn is_ignored(field: &BadField, options: &Options) -> bool {
    let names_it = |name: &String| *name == field.name || name.split_once('.') == Some((&field.parent, &field.name));
    options.ignore_fields.iter().any(names_it)
}

/// Whether `key`, from the options, means this layer's type.
fn names_type(key: &str, layer: &LayerParameter) -> bool {
    key == layer.r#type()
        || key == type_name(layer)
        || layer.python_param.as_ref().is_some_and(|python| key == python.layer())
}

impl<'a> Role<'a> {
    /// The role that the table or the options give a layer. An unknown layer that looks like a loss is
    /// [`Role::Unsupported`] until the plan has seen its readers.
    pub fn of(layer: &LayerDefinition, options: &'a Options) -> Self {
        let proto = &layer.proto;
        let by_name = options.stand_ins().rfind(|&(key, _)| key == proto.name());
        let by_type = options.stand_ins().rfind(|&(key, _)| names_type(key, proto));
        if let Some((_, stand_in)) = by_name.or(by_type) {
            return Self::Custom(stand_in);
        }
        let written = type_name(proto);
        let alias = options.aliases.iter().rfind(|(key, _)| names_type(key, proto)).map(|(_, known)| known.as_str());
        let layer_type = alias.unwrap_or(&written);
        match variants_of(layer_type) {
            [] if proto.bottom.is_empty() && !layer_type.is_empty() => Self::Data,
            [] if alias.is_some() => Self::Loss,
            [] if proto.top.is_empty() && is_named_like_a_writer(layer_type) => Self::Writer,
            [] => Self::Unsupported,
            [first, ..] if first.has(Trait::Data) => Self::Data,
            [first, ..] if first.has(Trait::Loss) => Self::Loss,
            [first, ..] if first.has(Trait::Sink) => Self::Sink,
            [first, ..] if first.has(Trait::Writer) => Self::Writer,
            all => Self::Known(Readings::new(all, layer, alias.is_some(), options)),
        }
    }

    /// Whether the layer has no part in inference.
    pub fn is_cut(&self) -> bool {
        matches!(self, Self::Loss | Self::AfterLoss | Self::Sink | Self::Writer)
    }

    pub fn has(&self, wanted: Trait) -> bool {
        matches!(self, Self::Known(readings) if readings.usual.has(wanted))
    }
}

/// Whether a type, which the table need not know, is called what forks call a loss or an accuracy.
pub fn is_loss(layer_type: &str) -> bool {
    let class = layer_type.rsplit('.').next().unwrap_or(layer_type).to_lowercase();
    let stem = class.trim_end_matches("layer").trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    stem.ends_with("loss") || class.contains("withloss") || class.contains("accuracy")
}

fn is_named_like_a_writer(layer_type: &str) -> bool {
    let name = layer_type.to_lowercase();
    ["write", "output", "save", "dump"].iter().any(|word| name.contains(word))
}

fn has_type(definition: &Definition, key: &str) -> bool {
    definition.layers.iter().any(|layer| names_type(key, &layer.proto))
}

fn has_name_or_type(definition: &Definition, key: &str) -> bool {
    key == ANY_UNSUPPORTED
        || has_type(definition, key)
        || definition.layers.iter().any(|layer| layer.proto.name() == key)
}

/// The options without the aliases and stand-ins that are meant for other nets of a batch.
pub fn narrowed(definition: &Definition, options: &Options) -> Options {
    let mut options = options.clone();
    options.aliases.retain(|(key, _)| has_type(definition, key));
    options.custom_layers.retain(|(key, _)| has_name_or_type(definition, key));
    options.layer_functions.retain(|(key, _)| has_name_or_type(definition, key));
    options
}

/// Fails on an `--alias` or `--layer` that leads nowhere.
pub fn check_overrides(definition: &Definition, options: &Options) -> Result<()> {
    let layers = || definition.layers.iter().map(|layer| &layer.proto);
    let types = || layers().map(LayerParameter::r#type).collect::<BTreeSet<_>>();
    for (key, known) in &options.aliases {
        if variants_of(known).is_empty() && !is_loss(known) {
            return Err(unknown_name("layer type", known, type_names()).context("--alias").with_kind(ErrorKind::Usage));
        }
        if !has_type(definition, key) {
            return Err(unknown_name("layer type in this net", key, types()).context("--alias"));
        }
    }
    if let Some((key, _)) = options.stand_ins().find(|(key, _)| !has_name_or_type(definition, key)) {
        let names = types().into_iter().chain(layers().map(LayerParameter::name));
        return Err(unknown_name("layer or type", key, names).context("--layer"));
    }
    Ok(())
}

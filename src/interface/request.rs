//! The options that a user gave, and which of them cannot go together.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::table::{Declaration, Group};
use super::value::Value;
use crate::{Interface, Options, Result};

/// The options that were given, in order. Errors about them are in the command's spelling.
#[derive(Clone, Default)]
pub struct Request(Vec<(&'static Declaration, Value)>);

impl Request {
    /// Notes that `option` was given with `value`.
    pub fn add(&mut self, option: &'static Declaration, value: Value) {
        self.0.push((option, value));
    }

    /// The options for a job, unless a value is bad, or they contradict each other, or one lacks what it needs.
    pub fn checked_options(&self, interface: Interface) -> Result<Options> {
        let options = self.options(interface)?;
        self.refuse_contradictions()?;
        self.refuse_idle_options(&options)?;
        Ok(options)
    }

    /// The options for a job, unless a value is bad.
    pub fn options(&self, interface: Interface) -> Result<Options> {
        self.over(Options { interface, ..Options::default() }, Path::new(""))
    }

    /// `options`, with those replaced that are given here. Relative paths start at `folder`.
    pub(crate) fn over(&self, mut options: Options, folder: &Path) -> Result<Options> {
        for (option, _) in &self.0 {
            (option.field.of)(&mut options).clear();
        }
        if self.gives("no-optimize") {
            options.passes = None;
        }
        for (option, value) in &self.0 {
            option.apply(value, folder, &mut options).map_err(|error| error.context(format!("--{}", option.name)))?;
        }
        Ok(options)
    }

    fn gives(&self, name: &str) -> bool {
        self.0.iter().any(|(option, value)| option.name == name && *value != Value::Switch(false))
    }

    /// Fails if two options ask for things that exclude each other.
    pub fn refuse_contradictions(&self) -> Result<()> {
        let options = self.options(Interface::Command)?;
        if !options.optimize && options.passes.as_ref().is_some_and(|passes| !passes.is_empty()) {
            return Err(error!(Usage: "--no-optimize contradicts --passes").remedy("leave one of them out"));
        }
        if options.keep_nms && !options.nms {
            return Err(error!(Usage: "--keep-nms contradicts --no-nms").remedy("leave one of them out"));
        }

        // Of options about the output, the last may override a script's: what the model computes stays the same.
        let is_single = |option: &Declaration| option.group != Group::Output && !option.form().is_repeatable();
        let singles = self.0.iter().filter(|(option, _)| is_single(option));
        if let Some(name) = ambiguous_key(singles.map(|(option, value)| (option.name, value))) {
            return Err(error!(Usage: "--{name} is given twice, with different values").remedy("give it once"));
        }

        let shapes = options.input_shapes.iter().map(|shape| (shape.name.as_deref(), &shape.sizes));
        if let Some(name) = ambiguous_key(shapes) {
            let input = name.map_or("the input".to_owned(), |name| format!("\"{name}\""));
            return Err(error!(Usage: "--input-shape gives {input} two different shapes").remedy("give it one"));
        }
        // A shape may go without a name only if there is one input, which the others are then for too.
        let unnamed = options.input_shapes.iter().find(|shape| shape.name.is_none());
        if unnamed.is_some_and(|unnamed| options.input_shapes.iter().any(|shape| shape.sizes != unnamed.sizes)) {
            let error = error!(Usage: "--input-shape gives different shapes with and without a name");
            return Err(error.remedy("give each input one shape, under its name"));
        }
        let weights = options.set_weights.iter();
        let weights = weights.map(|weight| (format!("{}:{}", weight.layer, weight.index), &weight.values));
        refuse_two_values("set-weight", weights)?;
        refuse_two_values("variant", options.variants.iter().cloned())?;
        refuse_two_values("alias", options.aliases.iter().cloned())?;
        refuse_two_values("layer", options.custom_layers.iter().cloned())?;

        for (name, readings) in [("alias", &options.aliases), ("variant", &options.variants)] {
            let is_replaced = |kind: &String| options.custom_layers.iter().any(|(key, _)| key == kind);
            if let Some((kind, _)) = readings.iter().find(|(kind, _)| is_replaced(kind)) {
                let error = error!(Usage: "--{name} and --layer both say how to read \"{kind}\"");
                return Err(error.remedy("leave one of them out"));
            }
        }
        Ok(())
    }

    /// Fails on an option that does nothing among `options`, although whoever gave it would think so.
    pub(crate) fn refuse_idle_options(&self, options: &Options) -> Result<()> {
        if self.gives("tolerance") && !options.verify {
            let error = error!(Usage: "--tolerance is given, but nothing would be verified");
            return Err(error.remedy("add --verify"));
        }
        let preprocessing = &options.preprocessing;
        if self.gives("preprocess") && !preprocessing.inputs.is_empty() && !preprocessing.is_wanted() {
            let error = error!(Usage: "--preprocess is given, but nothing would be done to those inputs");
            return Err(error.remedy("add --mean, --scale, --rgb, --input-layout or --input-type"));
        }
        Ok(())
    }
}

fn refuse_two_values(option: &str, pairs: impl Iterator<Item = (String, impl PartialEq)>) -> Result<()> {
    match ambiguous_key(pairs) {
        Some(key) => Err(error!(Usage: "--{option} gives \"{key}\" two different values").remedy("give it one")),
        None => Ok(()),
    }
}

/// The first key that comes with two different values.
fn ambiguous_key<K: Eq + std::hash::Hash, V: PartialEq>(pairs: impl Iterator<Item = (K, V)>) -> Option<K> {
    let mut seen = FxHashMap::default();
    for (key, value) in pairs {
        if seen.get(&key).is_some_and(|earlier| *earlier != value) {
            return Some(key);
        }
        seen.insert(key, value);
    }
    None
}

//! A walk through every layer of a net, whatever the outputs are and whichever layers fail.

use rustc_hash::FxHashMap;

use super::model::Model;
use super::plan::{Plan, Top};
use super::translate::{Mode, Translation, Walk};
use super::variants::{self, Attempt, Picks};
use super::{Options, Preprocessing, inputs};
use crate::caffe::weights::Weights;
use crate::{ErrorKind, Result};

pub struct WholeNetPlan<'a> {
    model: &'a Model,
    pub plan: Plan<'a>,
    /// The inputs that the outputs need, which leaves out labels.
    pub needed_inputs: Vec<(&'a str, Top)>,
    /// The user's, with neither preprocessing nor the shapes of inner blobs.
    pub as_given: Options,
    /// The same without the shapes that replace the prototxt's, if there are any such.
    pub as_declared: Option<Options>,
}

impl<'a> WholeNetPlan<'a> {
    pub fn new(model: &'a Model, options: &'a Options) -> Result<Self> {
        let mut plan = Plan::wire(&model.definition, options)?;
        let needed_inputs = plan.select(&options.inputs, &options.outputs).map(|()| plan.inputs.clone());
        plan.select_all();
        let needed_inputs = needed_inputs.unwrap_or_else(|_| plan.inputs.clone());

        let mut as_given = Options { preprocessing: Preprocessing::default(), ..options.clone() };
        if let [(only, _)] = needed_inputs[..] {
            for shape in &mut as_given.input_shapes {
                shape.name.get_or_insert_with(|| only.to_owned());
            }
        }
        let input_named = |name: &str| plan.inputs.iter().find(|(input, _)| *input == name).map(|(_, top)| *top);
        // The layers before an inner blob give its shape.
        as_given.input_shapes.retain(|shape| match &shape.name {
            Some(name) => input_named(name).is_some() || !options.inputs.contains(name),
            None => options.inputs.is_empty(),
        });
        let mut as_declared = as_given.clone();
        as_declared.input_shapes.retain(|shape| {
            let top = shape.name.as_deref().and_then(input_named);
            top.is_none_or(|top| inputs::declared_shape(&plan, top).is_err())
        });
        let as_declared = (as_declared.input_shapes.len() < as_given.input_shapes.len()).then_some(as_declared);
        Ok(Self { model, plan, needed_inputs, as_given, as_declared })
    }

    pub fn walk(&self, options: &Options, picks: &Picks) -> Result<Translation> {
        self.walk_with(self.model.weights.as_ref(), options, picks)
    }

    pub fn walk_with(&self, weights: Option<&Weights>, options: &Options, picks: &Picks) -> Result<Translation> {
        let definition = &self.model.definition;
        Walk { definition, weights, plan: &self.plan, options, picks, mode: Mode::Survey }.run(&FxHashMap::default())
    }

    /// The walk at the user's shapes, and the variants that were settled for it. A failure in the user's own code is
    /// not passed over.
    pub fn survey(&self) -> Result<(Translation, Picks)> {
        let (translation, picks) = self.settled_walk()?;
        for (step, built) in self.plan.steps.iter().zip(&translation.steps) {
            if let Some(failure) = built.failure.as_ref().filter(|error| error.kind() == ErrorKind::LayerFunction) {
                return Err(self.model.definition.blame(step.layer, failure.clone()));
            }
        }
        Ok((translation, picks))
    }

    fn settled_walk(&self) -> Result<(Translation, Picks)> {
        let first = self.walk(&self.as_given, &Picks::default())?;
        let has_failed = first.has_failed(&self.plan) && first.choices().any(|choice| choice.is_in_doubt());
        if !has_failed && !variants::needs_settling(first.choices(), &self.as_given) {
            return Ok((first, Picks::default()));
        }
        let picks = self.settle()?;
        let translation = if picks.is_empty() { first } else { self.walk(&self.as_given, &picks)? };
        Ok((translation, picks))
    }

    /// Settles the variants that are in doubt. One Caffe ran the whole net at the size that its author declared, so
    /// neither a cut nor another size may change the answer. The user's shapes count only if the net does not fit
    /// the declared ones, which are sometimes placeholders.
    pub fn settle(&self) -> Result<Picks> {
        let settle_at = |options: &Options| {
            variants::settle(|picks| {
                let translation = self.walk(options, picks)?;
                Ok(Attempt::new(translation.built_count(), translation.has_failed(&self.plan), translation.choices()))
            })
        };
        let Some(as_declared) = &self.as_declared else { return Ok(settle_at(&self.as_given)?.0) };
        let (declared_picks, declared) = settle_at(as_declared)?;
        if !declared.has_failed {
            return Ok(declared_picks);
        }
        let (given_picks, given) = settle_at(&self.as_given)?;
        Ok(if given.built > declared.built { given_picks } else { declared_picks })
    }
}

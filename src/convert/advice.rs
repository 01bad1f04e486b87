//! Finds the real cause of a layer's failure, which is often not the layer.

use super::model::Model;
use super::translate::Translation;
use super::variants::Picks;
use super::whole_net::WholeNetPlan;
use super::{InputShape, Options, Size};
use crate::caffe::element_count;
use crate::layers::Trait;
use crate::words::{count, join, list};
use crate::{Error, ErrorKind};

pub fn advise(model: &Model, options: &Options, error: Error) -> Error {
    if error.kind() == ErrorKind::LayerFunction {
        return error;
    }
    let (Ok(whole), [problem]) = (WholeNetPlan::new(model, options), error.problems()) else { return error };
    let Some(layer) = &problem.layer else { return error };
    if let Some(mismatch) = weights_of_another_net(model, &whole) {
        // The layer's own advice would lead away from the cause.
        return mismatch.followed_by(error.each(|problem| problem.remedy = None));
    }
    if let Some(blamed) = blame_input_shape(&whole, layer, &error) {
        return blamed;
    }
    error.remedy("correct the layer or the input's shape, or end the graph before it with --outputs")
}

/// The error that says so, if most of the net's filters are missing from the caffemodel or have another size there.
fn weights_of_another_net(model: &Model, whole: &WholeNetPlan) -> Option<Error> {
    let weights = model.weights.as_ref().filter(|weights| weights.names().next().is_some())?;
    let options = whole.as_declared.as_ref().unwrap_or(&whole.as_given);
    let outline = whole.walk_with(None, options, &Picks::default()).ok()?;
    let mut wanted = 0;
    let mut found = 0;
    for (step, built) in whole.plan.steps.iter().zip(&outline.steps).filter(|(step, _)| step.role.has(Trait::Weights)) {
        let Some(filters) = built.weights.first().filter(|filters| filters.is_missing()) else { continue };
        let is_stored_at =
            |&position: &usize| element_count(&weights.layers[position].blobs[0].dims) == element_count(&filters.dims);
        wanted += 1;
        found += usize::from(weights.positions(step.layer.proto.name()).iter().any(is_stored_at));
    }
    if wanted < 2 || 2 * found >= wanted {
        return None;
    }
    let error = error!(
        "these are the weights of another net: they fit {found} of the {} with weights in {}",
        count(wanted, "layer"),
        model.definition.path.display(),
    );
    let stored = join(weights.names().take(4), ", ");
    let remedy =
        format!("pass the prototxt and the caffemodel that belong together; the stored layers begin {stored:.200}");
    Some(error.remedy(remedy).in_file(weights.path()))
}

/// The error anew, if the user's shapes are or may be what the layer fails on.
fn blame_input_shape(whole: &WholeNetPlan, layer: &str, error: &Error) -> Option<Error> {
    let given = &whole.as_given.input_shapes;
    let is_dynamic = given.iter().flat_map(|shape| &shape.sizes).any(|size| matches!(size, Size::Named(_)));
    let problem = &error.problems()[0];
    // The layers' own advice on an axis that cannot vary is the better one.
    if given.is_empty()
        || (is_dynamic && problem.remedy.as_ref().is_some_and(|remedy| remedy.contains("--input-shape")))
    {
        return None;
    }
    let picks = whole.settle().ok()?;
    let is_the_layer = |step: &usize| whole.plan.steps[*step].layer.proto.name() == layer;
    let at_given = whole.walk(&whole.as_given, &picks).ok()?;
    let step = (0..at_given.steps.len()).filter(is_the_layer).find(|&step| at_given.steps[step].failure.is_some())?;
    let option = join(given.iter().map(as_option), " ");
    let order = "its sizes are in Caffe's order, with the channels second";

    let Some(as_declared) = &whole.as_declared else {
        // Only a message that shows a shape can be about one.
        let other = problem.remedy.as_deref().unwrap_or("correct the layer");
        let remedy =
            format!("check {option}: {order}, and must be those that the net was trained for. Otherwise {other}");
        return problem.cause.contains('[').then(|| error.clone().with_remedy(remedy));
    };
    let at_declared = whole.walk(as_declared, &picks).ok().filter(|walk| walk.steps[step].is_built)?;
    let remedy =
        format!("the net fits at its own {}; change or drop the option: {order}", declared(whole, &at_declared));
    Some(error!("{option} does not fit the net: at layer \"{layer}\", {}", problem.cause).remedy(remedy))
}

fn sizes(shape: &InputShape) -> impl Iterator<Item = String> {
    shape.sizes.iter().map(|size| match size {
        Size::Fixed(size) => size.to_string(),
        Size::Named(name) => name.clone(),
    })
}

fn as_option(shape: &InputShape) -> String {
    let name = shape.name.as_ref().map(|name| format!("{name}=")).unwrap_or_default();
    format!("--input-shape {name}{}", join(sizes(shape), ","))
}

fn declared(whole: &WholeNetPlan, walk: &Translation) -> String {
    let describe =
        |shape: &InputShape| format!("\"{}\" {}", shape.name.as_deref().unwrap_or_default(), list(sizes(shape)));
    join(walk.input_shapes(&whole.plan).iter().map(describe), ", ")
}

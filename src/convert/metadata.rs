//! Records in a model where it came from, and what its inputs need. Nothing here depends on the time or on a folder.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::inputs::Transform;
use super::model::Model;
use super::plan::Plan;
use super::roles::Role;
use super::summary::VariantChoice;
use super::{Options, preprocess};
use crate::Result;
use crate::graph::Graph;
use crate::interface::{Group, OPTIONS};
use crate::words::file_name;

pub fn record(
    graph: &mut Graph,
    model: &Model,
    plan: &Plan,
    options: &Options,
    variants: &[VariantChoice],
) -> Result<()> {
    let forks: Vec<_> = variants.iter().map(|choice| format!("{}={}", choice.layer_type, choice.fork)).collect();
    let mut arguments = arguments(options, None);
    arguments.extend(options.layer_functions.iter().map(|(key, _)| format!("--layer={key}=<function>")));
    let entries = [
        ("version", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("prototxt", source_name(&model.definition.path)),
        ("caffemodel", model.weights.as_ref().and_then(|weights| source_name(weights.path()))),
        ("options", Some(json!(arguments).to_string())),
        ("variants", Some(json!(forks).to_string())),
        ("preprocessing", Some(preprocessing(graph, plan, options)?.to_string())),
    ];
    for (key, value) in entries {
        if let Some(value) = value {
            graph.set_metadata(&format!("caffe2onnx.{key}"), value);
        }
    }
    Ok(())
}

/// Bytes in memory have no name, and that of a pipe or a descriptor changes from run to run.
fn source_name(path: &Path) -> Option<String> {
    let is_descriptor = path.starts_with("/dev/fd") || path.starts_with("/proc") || path == Path::new("/dev/stdin");
    (path.is_file() && !is_descriptor).then(|| file_name(path))
}

/// The options of one group, or all, as the command's arguments.
fn arguments(options: &Options, group: Option<Group>) -> Vec<String> {
    let declarations = OPTIONS.iter().filter(|option| group.is_none_or(|group| option.group == group));
    let mut given = options.clone();
    declarations.flat_map(|option| option.arguments(&mut given)).collect()
}

/// For each input, what the graph does to it, and what Caffe's data layer did besides.
fn preprocessing(graph: &Graph, plan: &Plan, options: &Options) -> Result<Value> {
    let values = graph.body.inputs.iter().map(|&id| &graph.values[id]);
    let inputs: Vec<_> = values.map(|value| (value.name.as_str(), value.shape.as_deref())).collect();
    let targets = preprocess::targets(&options.preprocessing, &inputs)?;
    let mut built_in = arguments(options, Some(Group::Preprocessing));
    built_in.retain(|argument| !argument.starts_with("--preprocess="));

    let mut all = Map::new();
    for (&(name, top), is_target) in plan.inputs.iter().zip(targets) {
        let step = &plan.steps[top.step];
        let mut due = Map::new();
        if top.index == 0 && matches!(step.role, Role::Data) {
            due = Transform::applied_by(&step.layer.proto).map(fields).unwrap_or_default();
        }
        if is_target && options.preprocessing.mean.is_some() {
            due.retain(|field, _| !field.starts_with("mean"));
        }
        if is_target && !options.preprocessing.scale.is_empty() {
            due.remove("scale");
        }
        let built_in = if is_target { &built_in[..] } else { &[] };
        all.insert(name.to_owned(), json!({ "built_in": built_in, "due": due }));
    }
    Ok(all.into())
}

fn fields(transform: Transform) -> Map<String, Value> {
    // Through its text, so that 0.017 does not become 0.017000000923871994.
    let number = |value: f32| json!(value.to_string().parse::<f64>().ok());
    let mut fields = Map::new();
    if !transform.mean_values.is_empty() {
        fields.insert("mean_value".into(), transform.mean_values.into_iter().map(number).collect());
    } else if let Some(path) = transform.mean_file {
        // The prototxt may come from another system.
        fields.insert("mean_file".into(), json!(path.rsplit(['/', '\\']).next()));
    }
    if let Some(scale) = transform.scale {
        fields.insert("scale".into(), number(scale));
    }
    if let Some(size) = transform.crop_size {
        fields.insert("crop_size".into(), json!(size));
    }
    fields
}

//! The shapes of a graph's inputs: from the options, else from the prototxt.

use super::plan::{Plan, Top};
use super::roles::Role;
use super::{InputShape, Options, Size};
use crate::Result;
use crate::caffe::LayerDefinition;
use crate::caffe::proto::LayerParameter;
use crate::graph::Dim;
use crate::layers::{Trait, variants_of};
use crate::words::{join, list, unknown_name};

/// The shape that the options give for each of the plan's inputs, if they give one.
pub fn given_shapes(plan: &Plan, options: &Options) -> Result<Vec<Option<Vec<Dim>>>> {
    let mut shapes = vec![None; plan.inputs.len()];
    let names = || plan.inputs.iter().map(|(name, _)| *name);
    let is_dropped_input = |name: &str| {
        plan.steps
            .iter()
            .any(|step| matches!(step.role, Role::Data) && step.layer.proto.top.iter().any(|top| top == name))
    };
    for InputShape { name, sizes } in &options.input_shapes {
        let index = match name {
            None if shapes.len() == 1 => 0,
            None => {
                return Err(error!("--input-shape needs a name, since the net's inputs are {}", list(names()))
                    .remedy("write --input-shape NAME=SIZES"));
            }
            Some(name) => match names().position(|input| input == name) {
                Some(index) => index,
                None if is_dropped_input(name) => continue,
                None => return Err(unknown_name("input", name, names()).context("--input-shape")),
            },
        };
        let dim = |size: &Size| match size {
            Size::Fixed(size) => Dim::from(size),
            Size::Named(name) => Dim::named(name),
        };
        shapes[index] = Some(sizes.iter().map(dim).collect());
    }
    Ok(shapes)
}

/// The shape that a data layer's own parameters give one of its tops.
pub fn declared_shape(plan: &Plan, top: Top) -> Result<Vec<Dim>> {
    let layer = &plan.steps[top.step].layer.proto;
    let name = plan.name(top);
    let sizes = match (&layer.input_param, top.index) {
        (Some(input), _) => match &input.shape[..] {
            [] => vec![None; 4],
            [shape] => shape.dim.iter().copied().map(Some).collect(),
            shapes => {
                ensure!(shapes.len() == layer.top.len(), "there must be one `shape`, or one for each top");
                shapes[top.index].dim.iter().copied().map(Some).collect()
            }
        },
        (_, 0) => match listed_sizes(layer).or_else(|| video_sizes(plan, plan.steps[top.step].layer)) {
            Some(sizes) => sizes,
            None => image_sizes(layer).map(|size| size.filter(|&size| size > 0).map(i64::from)).to_vec(),
        },
        // One label for each image. Its number is only of use where the images' shape is settled too.
        (_, 1) if ["Data", "ImageData", "MemoryData", "WindowData"].contains(&layer.r#type()) => {
            let images = declared_shape(plan, Top { index: 0, ..top }).ok();
            vec![images.and_then(|shape| shape[0].known())]
        }
        _ => vec![None; 4],
    };
    let hints: &[&str] =
        if sizes.len() == 5 { &["1", "3", "DEPTH", "HEIGHT", "WIDTH"] } else { &["1", "3", "HEIGHT", "WIDTH"] };
    let hints = hints.iter().copied().chain(std::iter::repeat("SIZE"));
    let hint = sizes
        .iter()
        .zip(hints)
        .map(|(size, hint)| size.filter(|&size| size > 0).map_or(hint.into(), |size| size.to_string()));
    let remedy = format!("pass --input-shape {name}={}", join(hint, ","));
    match sizes.into_iter().collect::<Option<Vec<i64>>>() {
        Some(sizes) if sizes.iter().all(|&size| size > 0) => Ok(sizes.iter().map(Dim::from).collect()),
        Some(sizes) => Err(error!("the input \"{name}\" has the `shape` {}", list(sizes)).remedy(remedy)),
        None => Err(error!("the prototxt does not give the shape of the input \"{name}\"").remedy(remedy)),
    }
}

/// The sizes that OpenCL Caffe's MemoryData lists, for any number of axes.
fn listed_sizes(layer: &LayerParameter) -> Option<Vec<Option<i64>>> {
    let p = layer.memory_data_param.as_ref().filter(|p| !p.dim.is_empty())?;
    Some(p.dim.iter().map(|&size| Some(size.into())).collect())
}

/// The sizes of a data layer that reads videos, if its fork is clear.
fn video_sizes(plan: &Plan, layer: &LayerDefinition) -> Option<Vec<Option<i64>>> {
    const BLOCK: &str = "video_data_param";
    layer.own_field(BLOCK)?;
    let size = |field| layer.written(BLOCK, field)?.parse::<i32>().ok().filter(|&size| size > 0).map(i64::from);
    let transformed = layer.proto.transform_param.as_ref().and_then(|transform| transform.crop_size);
    let crop = transformed.filter(|&size| size > 0).map(i64::from).or(size("crop_size"));
    let height = crop.or(size("new_height"));
    let width = crop.or(size("new_width"));

    // yjxiong/caffe (TSN, ECO) stacks the frames as channels: three for a picture, and two for a flow.
    let modality = layer.written(BLOCK, "modality");
    if modality.is_some() || size("num_segments").is_some() {
        let per_frame: i64 = if modality.as_deref() == Some("RGB") { 3 } else { 2 };
        let frames = size("new_length").unwrap_or(1) * size("num_segments").unwrap_or(1);
        return Some(vec![size("batch_size"), per_frame.checked_mul(frames), height, width]);
    }
    // C3D and video-caffe give time an axis of its own.
    let takes_clips = |layer_type: &str| layer_type.ends_with("3D") || layer_type.starts_with("Nd");
    if !layer.is_legacy && !plan.steps.iter().any(|step| takes_clips(step.layer.proto.r#type())) {
        return None;
    }
    let channels = if layer.written(BLOCK, "is_color").as_deref() == Some("false") { 1 } else { 3 };
    Some(vec![size("batch_size"), Some(channels), size("new_length"), height, width])
}

/// Batch, channels, height and width, as far as one of Caffe's own data layers fixes them.
fn image_sizes(layer: &LayerParameter) -> [Option<u32>; 4] {
    let transform = layer.transform_param.as_deref().cloned().unwrap_or_default();
    let channels = if transform.force_color() {
        Some(3)
    } else if transform.force_gray() {
        Some(1)
    } else {
        Some(transform.mean_value.len() as u32).filter(|&means| means > 1)
    };
    let crop = transform.crop_size.filter(|&size| size > 0);
    match (layer.r#type(), layer) {
        ("MemoryData", LayerParameter { memory_data_param: Some(p), .. }) => {
            [p.batch_size, p.channels, p.height, p.width]
        }
        ("Data", LayerParameter { data_param: Some(p), .. }) => {
            [p.batch_size, channels, crop.or(p.crop_size), crop.or(p.crop_size)]
        }
        ("ImageData", LayerParameter { image_data_param: Some(p), .. }) => {
            let crop = crop.or(p.crop_size);
            [Some(p.batch_size()), Some(if p.is_color() { 3 } else { 1 }), crop.or(p.new_height), crop.or(p.new_width)]
        }
        ("WindowData", LayerParameter { window_data_param: Some(p), .. }) => [p.batch_size, Some(3), crop, crop],
        _ => [None, channels, crop, crop],
    }
}

/// What to tell the user of a data layer's transformer, if it is set to change the values.
pub fn transform_note(layer: &LayerParameter) -> Option<String> {
    let options = Transform::written_in(layer).equal_options()?;
    if Transform::applied_by(layer).is_none() {
        return Some("Caffe ignores transform_param on an Input layer, and so does this model".into());
    }
    Some(format!("its transform_param is not applied; to build it in, pass {options}"))
}

/// What a data layer's transformer does at test time.
pub struct Transform {
    pub mean_values: Vec<f32>,
    pub mean_file: Option<String>,
    pub scale: Option<f32>,
    pub crop_size: Option<u32>,
}

impl Transform {
    /// `None` for an Input layer, which has no transformer.
    pub fn applied_by(layer: &LayerParameter) -> Option<Self> {
        let is_input = variants_of(layer.r#type()).iter().any(|variant| variant.has(Trait::Data));
        (!is_input).then(|| Self::written_in(layer))
    }

    fn written_in(layer: &LayerParameter) -> Self {
        let transform = layer.transform_param.as_deref().cloned().unwrap_or_default();
        // Old files keep these in the data layer's own message.
        let data = layer.data_param.as_ref().map(|p| (p.mean_file.clone(), p.scale, p.crop_size));
        let images = layer.image_data_param.as_ref().map(|p| (p.mean_file.clone(), p.scale, p.crop_size));
        let (old_mean, old_scale, old_crop_size) = data.or(images).unwrap_or_default();
        Self {
            mean_values: transform.mean_value,
            mean_file: transform.mean_file.or(old_mean),
            scale: transform.scale.or(old_scale).filter(|&scale| scale != 1.0),
            crop_size: transform.crop_size.or(old_crop_size).filter(|&size| size != 0),
        }
    }

    /// The options that do the same to an image of the right size, if anything is done to it.
    fn equal_options(self) -> Option<String> {
        let values = Some(join(&self.mean_values, ",")).filter(|values| !values.is_empty());
        let quoted = |path: String| if path.contains(char::is_whitespace) { format!("\"{path}\"") } else { path };
        let mean = values.or(self.mean_file.map(quoted)).map(|mean| format!("--mean {mean}"));
        let scale = self.scale.map(|scale| format!("--scale {scale}"));
        Some(join(mean.iter().chain(&scale), " ")).filter(|options| !options.is_empty())
    }
}

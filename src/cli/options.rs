//! The options that several subcommands share. Their comments are the help text.

use std::path::PathBuf;

use clap::Args;

use crate::{
    Dialect, InputShape, InputType, Layout, Options, Phase, Preprocessing, ProposalOptions, Result, SetWeight, Values,
};

/// How to read a net.
#[derive(Args, Clone)]
pub struct NetOptions {
    /// Set an input's shape, in Caffe's order; a name makes an axis dynamic: data=N,3,H,W (repeatable)
    #[arg(long, value_name = "[NAME=]SIZES", help_heading = "The net")]
    input_shape: Vec<InputShape>,
    /// Make every axis of the inputs dynamic that can vary
    #[arg(long, help_heading = "The net")]
    dynamic: bool,
    /// Start the graph at these inner blobs
    #[arg(long, value_name = "BLOBS", value_delimiter = ',', help_heading = "The net")]
    inputs: Vec<String>,
    /// End the graph at these blobs, and drop what they do not need
    #[arg(long, value_name = "BLOBS", value_delimiter = ',', help_heading = "The net")]
    outputs: Vec<String>,
    /// The phase whose layers are taken from a train_val file
    #[arg(long, default_value = "test", ignore_case = true, help_heading = "The net")]
    phase: Phase,
    /// Switch a stage on (repeatable)
    #[arg(long, value_delimiter = ',', help_heading = "The net")]
    stage: Vec<String>,
    /// The level that include and exclude rules are held against
    #[arg(long, default_value_t = 0, allow_negative_numbers = true, help_heading = "The net")]
    level: i32,
    /// Supply or replace a blob (repeatable)
    #[arg(long, value_name = "LAYER:INDEX=FILE.npy", help_heading = "The net")]
    set_weight: Vec<SetWeight>,

    /// Pass over a field that is not understood (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Forks")]
    ignore_field: Vec<String>,
    /// The fork, where nothing in the files tells
    #[arg(long, ignore_case = true, help_heading = "Forks")]
    dialect: Option<Dialect>,
    /// Read a layer type as this fork does: Upsample=darknet (repeatable)
    #[arg(long, value_name = "TYPE=FORK", value_parser = pair::<String>, help_heading = "Forks")]
    variant: Vec<(String, String)>,
    /// Read a layer type as a known one: MyConv=Convolution (repeatable)
    #[arg(long, value_name = "TYPE=KNOWN", value_parser = pair::<String>, help_heading = "Forks")]
    alias: Vec<(String, String)>,
    /// Put an ONNX graph in a layer's place; its inputs are the bottoms, then the weights (repeatable)
    #[arg(long, value_name = "TYPE_OR_NAME=FILE.onnx", value_parser = pair::<PathBuf>, help_heading = "Forks")]
    layer: Vec<(String, PathBuf)>,
    /// Faster R-CNN's Python proposal layer: boxes that enter suppression
    #[arg(long, value_name = "COUNT", default_value_t = ProposalOptions::default().pre_nms, help_heading = "Forks")]
    proposal_pre_nms: u32,
    /// Likewise: boxes that leave it
    #[arg(long, value_name = "COUNT", default_value_t = ProposalOptions::default().post_nms, help_heading = "Forks")]
    proposal_post_nms: u32,
    /// Likewise: the overlap above which a box is suppressed
    #[arg(long, value_name = "IOU", default_value_t = ProposalOptions::default().nms_threshold, help_heading = "Forks")]
    proposal_nms_threshold: f32,
    /// Likewise: the shortest side of a box
    #[arg(long, value_name = "PIXELS", default_value_t = ProposalOptions::default().min_size, help_heading = "Forks")]
    proposal_min_size: f32,

    /// Subtract a mean, in the net's channel order: 104,117,123, or a .binaryproto or .npy file
    #[arg(long, value_name = "VALUES|FILE", allow_hyphen_values = true, help_heading = "Preprocessing")]
    mean: Option<Values>,
    /// Then multiply by one value, or one for each channel
    #[arg(long, value_name = "VALUES", value_parser = factors, allow_hyphen_values = true, help_heading = "Preprocessing")]
    scale: Option<Factors>,
    /// Take RGB, and swap it to BGR
    #[arg(long, help_heading = "Preprocessing")]
    rgb: bool,
    /// The order of axes that the graph takes
    #[arg(long, value_name = "LAYOUT", default_value = "nchw", ignore_case = true, help_heading = "Preprocessing")]
    input_layout: Layout,
    /// The element type that the graph takes
    #[arg(long, value_name = "TYPE", default_value = "float32", ignore_case = true, help_heading = "Preprocessing")]
    input_type: InputType,
    /// The inputs to preprocess, if several are images
    #[arg(long, value_name = "INPUTS", value_delimiter = ',', help_heading = "Preprocessing")]
    preprocess: Vec<String>,
}

/// How to read a net and write it.
#[derive(Args, Clone)]
pub struct ConvertOptions {
    #[command(flatten)]
    net: NetOptions,
    /// The ONNX opset, from 11 to 21
    #[arg(long, default_value_t = Options::default().opset, value_parser = clap::value_parser!(i64).range(crate::convert::OPSETS), help_heading = "The output")]
    opset: i64,
    /// Store weights as float16; inputs and outputs stay float32
    #[arg(long, help_heading = "The output")]
    fp16: bool,
    /// Put the weights in OUTPUT.data, as happens anyway past 2 GiB
    #[arg(long, help_heading = "The output")]
    external_data: bool,
    /// Give the literal graph, with nothing folded or removed
    #[arg(long, help_heading = "The output")]
    no_optimize: bool,
    /// Run these passes instead of the default ones; see `rewrite --list-passes`
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = pass_name, help_heading = "The output")]
    passes: Option<Vec<String>>,
    /// Compare the result with the literal translation, and write it only if they agree
    #[arg(long, help_heading = "The output")]
    verify: bool,
    /// The relative error that --verify allows [default: 1e-4, or 2e-2 with --fp16]
    #[arg(long, value_parser = tolerance, help_heading = "The output")]
    tolerance: Option<f64>,
}

#[derive(Clone)]
struct Factors(Vec<f32>);

/// Numbers, or fractions such as 1/255.
fn factors(text: &str) -> Result<Factors> {
    let factor = |item: &str| {
        let (above, below) = item.split_once('/').unwrap_or((item, "1"));
        let value = above.trim().parse::<f64>().and_then(|above| Ok(above / below.trim().parse::<f64>()?));
        value.map(|value| value as f32).map_err(|_| error!("\"{item}\" is not a number"))
    };
    text.split(',').map(factor).collect::<Result<_>>().map(Factors)
}

fn pair<T: for<'a> From<&'a str>>(text: &str) -> Result<(String, T)> {
    let sides = text.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
    sides
        .map(|(key, value)| (key.to_owned(), value.into()))
        .ok_or_else(|| error!("it needs two parts, with `=` between them"))
}

pub fn pass_name(name: &str) -> Result<String> {
    crate::passes::select(&[name]).map(|_| name.to_owned())
}

pub fn tolerance(text: &str) -> Result<f64> {
    text.parse().ok().filter(|&tolerance| tolerance >= 0.0).ok_or_else(|| error!("it must be a number, 0 or more"))
}

impl From<NetOptions> for Options {
    fn from(net: NetOptions) -> Self {
        Self {
            input_shapes: net.input_shape,
            dynamic: net.dynamic,
            inputs: net.inputs,
            outputs: net.outputs,
            phase: net.phase,
            stages: net.stage,
            level: net.level,
            ignore_fields: net.ignore_field,
            dialect: net.dialect,
            variants: net.variant,
            proposal: ProposalOptions {
                pre_nms: net.proposal_pre_nms,
                post_nms: net.proposal_post_nms,
                nms_threshold: net.proposal_nms_threshold,
                min_size: net.proposal_min_size,
            },
            aliases: net.alias,
            custom_layers: net.layer,
            set_weights: net.set_weight,
            preprocessing: Preprocessing {
                mean: net.mean,
                scale: net.scale.map(|factors| factors.0).unwrap_or_default(),
                rgb: net.rgb,
                layout: net.input_layout,
                input_type: net.input_type,
                inputs: net.preprocess,
            },
            ..Self::default()
        }
    }
}

impl From<ConvertOptions> for Options {
    fn from(
        ConvertOptions { net, opset, fp16, external_data, no_optimize, passes, verify, tolerance }: ConvertOptions,
    ) -> Self {
        Self { opset, fp16, external_data, optimize: !no_optimize, passes, verify, tolerance, ..net.into() }
    }
}

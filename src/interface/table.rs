//! The one declaration of each option. Tests hold `docs/options.md` and Python's `Options` against it.

use std::path::Path;

use self::Group::{Forks, Net, Output, Preprocessing};
use super::setting::{Form, Setting};
use super::value::Value;
use crate::{ErrorKind, Options, Result};

/// A field of `Options`, with its path as Rust spells it.
pub(super) struct Field {
    pub path: &'static str,
    pub of: fn(&mut Options) -> &mut dyn Setting,
}

macro_rules! field {
    ($($path:ident).+) => { Field { path: stringify!($($path).+), of: |options| &mut options.$($path).+ } };
}

/// Every option of a conversion, in the order of the help.
pub static OPTIONS: &[Declaration] = &[
    Net.option("input-shape", "[NAME=]SIZES", field!(input_shapes))
        .help("Set an input's shape, in Caffe's order; a name makes an axis dynamic: data=N,3,H,W (repeatable)"),
    Net.switch("dynamic", field!(dynamic)).help("Make every axis of the inputs dynamic that can vary"),
    Net.option("inputs", "BLOBS", field!(inputs)).help("Start the graph at these inner blobs"),
    Net.option("outputs", "BLOBS", field!(outputs))
        .help("End the graph at these blobs, and drop what they do not need"),
    Net.option("phase", "PHASE", field!(phase)).help("The phase whose layers are taken from a train_val file"),
    Net.option("stage", "STAGE", field!(stages)).help("Switch a stage on (repeatable)"),
    Net.option("level", "LEVEL", field!(level)).help("The level that include and exclude rules are held against"),
    Net.option("set-weight", "LAYER:INDEX=FILE.npy", field!(set_weights)).help("Supply or replace a blob (repeatable)"),
    Forks
        .option("ignore-field", "NAME", field!(ignore_fields))
        .help("Pass over a field that is not understood (repeatable)"),
    Forks.option("dialect", "DIALECT", field!(dialect)).help("Read every layer type that this fork changes as it does"),
    Forks
        .option("variant", "TYPE=FORK", field!(variants))
        .help("Read a layer type as this fork does: Upsample=darknet (repeatable)"),
    Forks
        .option("alias", "TYPE=KNOWN", field!(aliases))
        .help("Read a layer type as a known one: MyConv=Convolution (repeatable)"),
    Forks
        .option("layer", "TYPE_OR_NAME=FILE.onnx", field!(custom_layers))
        .help("Put an ONNX graph in a layer's place; its inputs are the bottoms, then the weights (repeatable)"),
    Forks
        .option("proposal-pre-nms", "COUNT", field!(proposal.pre_nms))
        .help("Faster R-CNN's Python proposal layer: boxes that enter suppression"),
    Forks.option("proposal-post-nms", "COUNT", field!(proposal.post_nms)).help("Likewise: boxes that leave it"),
    Forks
        .option("proposal-nms-threshold", "IOU", field!(proposal.nms_threshold))
        .help("Likewise: the overlap above which a box is suppressed"),
    Forks.option("proposal-min-size", "PIXELS", field!(proposal.min_size)).help("Likewise: the shortest side of a box"),
    Preprocessing
        .option("mean", "VALUES|FILE", field!(preprocessing.mean))
        .help("Subtract a mean, in the net's channel order: 104,117,123, or a .binaryproto or .npy file"),
    Preprocessing
        .option("scale", "VALUES", field!(preprocessing.scale))
        .help("Then multiply by one value, or one for each channel"),
    Preprocessing.switch("rgb", field!(preprocessing.rgb)).help("Take RGB, and swap it to BGR"),
    Preprocessing
        .option("input-layout", "LAYOUT", field!(preprocessing.layout))
        .help("The order of axes that the graph takes"),
    Preprocessing
        .option("input-type", "TYPE", field!(preprocessing.input_type))
        .help("The element type that the graph takes"),
    Preprocessing
        .option("preprocess", "INPUTS", field!(preprocessing.inputs))
        .help("The inputs to preprocess, if several are images"),
    Output.switch("no-nms", field!(nms)).help("End a detector before suppression, at NAME_boxes and NAME_scores"),
    Output.option("rename", "OLD=NEW", field!(renames)).help("Give an input or output another name (repeatable)"),
    Output
        .option("target", "TOOL", field!(target))
        .help("Suit the graph to this tool, and refuse what it would get wrong"),
    Output
        .switch("keep-nms", field!(keep_nms))
        .help("With --target tensorrt, mnn or litert, keep a detector's suppression"),
    Output.option("opset", "OPSET", field!(opset)).help("The ONNX opset, from 11 to 21").check(Options::check_opset),
    Output.switch("fp16", field!(fp16)).help("Store weights as float16; inputs and outputs stay float32"),
    Output.switch("half", field!(half)).help("Compute in float16 where that is safe; inputs and outputs stay float32"),
    Output
        .switch("external-data", field!(external_data))
        .help("Put the weights in OUTPUT.data, as happens anyway past 2 GiB")
        .unrecorded(),
    Output.switch("no-optimize", field!(optimize)).help("Give the literal graph, with nothing folded or removed"),
    Output
        .option("passes", "NAMES", field!(passes))
        .help("Run these passes instead of the default ones; see `rewrite --list-passes`")
        .check(known_passes),
    Output
        .switch("verify", field!(verify))
        .help("Compare the result with the literal translation, and write it only if they agree")
        .unrecorded(),
    Output
        .option("tolerance", "TOLERANCE", field!(tolerance))
        .help("The relative error that --verify allows [default: 1e-4, or 2e-2 with float16]")
        .check(positive_tolerance)
        .unrecorded(),
];

fn known_passes(options: &Options) -> Result<()> {
    crate::passes::select(options.passes.as_deref().unwrap_or_default()).map(drop)
}

fn positive_tolerance(options: &Options) -> Result<()> {
    ensure!(options.tolerance.is_none_or(|tolerance| tolerance >= 0.0), "it must be a number, 0 or more");
    Ok(())
}

/// What an option is about.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Group {
    /// Which layers take part, with what shapes and weights.
    Net,
    /// How layers that are not stock Caffe's are read.
    Forks,
    /// What the graph does to its input first.
    Preprocessing,
    /// How the result is written. Jobs that only read a net lack these.
    Output,
}

impl Group {
    /// Its heading in the help.
    pub fn heading(self) -> &'static str {
        match self {
            Net => "The net",
            Forks => "Forks",
            Preprocessing => "Preprocessing",
            Output => "The output",
        }
    }

    const fn option(self, name: &'static str, placeholder: &'static str, field: Field) -> Declaration {
        Declaration { name, group: self, placeholder, help: "", field, check: |_| Ok(()), is_recorded: true }
    }

    const fn switch(self, name: &'static str, field: Field) -> Declaration {
        self.option(name, "", field)
    }
}

/// An option.
pub struct Declaration {
    /// As the command spells it, without the leading hyphens.
    pub name: &'static str,
    /// What it is about.
    pub group: Group,
    /// What stands for its value in the help.
    pub placeholder: &'static str,
    /// Its line in the help.
    pub help: &'static str,
    pub(super) field: Field,
    /// Refuses values that the field's type allows but the option does not.
    check: fn(&Options) -> Result<()>,
    /// Whether a model's metadata lists it, which it does for all that can change the graph.
    is_recorded: bool,
}

impl Declaration {
    const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    const fn check(self, check: fn(&Options) -> Result<()>) -> Self {
        Self { check, ..self }
    }

    const fn unrecorded(self) -> Self {
        Self { is_recorded: false, ..self }
    }

    /// What a model's metadata says of it: the command's arguments, without folders. None if it has its default.
    pub(crate) fn arguments(&self, options: &mut Options) -> Vec<String> {
        let words = (self.field.of)(options).words();
        if !self.is_recorded || words == (self.field.of)(&mut Options::default()).words() {
            return Vec::new();
        }
        if self.form() == Form::Switch {
            return vec![format!("--{}", self.name)];
        }
        words.iter().map(|word| format!("--{}={word}", self.name)).collect()
    }

    /// The option of this [`name`](Self::name).
    pub fn find(name: &str) -> Option<&'static Self> {
        OPTIONS.iter().find(|option| option.name == name)
    }

    /// Its name in Python.
    pub fn keyword(&self) -> String {
        self.name.replace('-', "_")
    }

    /// What it takes.
    pub fn form(&self) -> Form {
        (self.field.of)(&mut Options::default()).form()
    }

    /// Its default, if that is a number or a word.
    pub fn default_text(&self) -> Option<String> {
        (self.field.of)(&mut Options::default()).shown()
    }

    /// Whether it is a switch that turns its field off.
    pub(super) fn is_negative(&self) -> bool {
        self.name.starts_with("no-")
    }

    /// Gives `options` this value, in which relative paths start at `folder`.
    pub(crate) fn apply(&self, value: &Value, folder: &Path, options: &mut Options) -> Result<()> {
        let field = (self.field.of)(options);
        let added = match value {
            Value::Switch(is_on) if self.is_negative() => field.add(&Value::Switch(!is_on), folder),
            _ => field.add(value, folder),
        };
        added.and_then(|()| (self.check)(options)).map_err(|error| error.with_kind(ErrorKind::Usage))
    }
}

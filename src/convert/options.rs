//! What a conversion can be asked to do. Each field is an option of the command.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use ndarray::ArrayD;

use super::custom::{LayerFunction, StandIn};
use crate::caffe::Phase;
use crate::caffe::weights::parse_key;
use crate::graph::opset;
use crate::layers::{Dialect, ProposalOptions};
use crate::{Error, Interface, Result, Target};

/// The options of a conversion. Later releases add fields, so end the literal with `..Default::default()`.
///
/// ```
/// let options = caffe2onnx::Options {
///     input_shapes: vec!["data=N,3,H,W".parse()?],
///     opset: 17,
///     ..Default::default()
/// };
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    /// Sets or overrides the shapes of inputs.
    pub input_shapes: Vec<InputShape>,
    /// Frees every axis of the inputs that can vary.
    pub dynamic: bool,
    /// Inner blobs at which the graph starts.
    pub inputs: Vec<String>,
    /// The blobs at which it ends. If empty, those that no layer reads.
    pub outputs: Vec<String>,
    /// Picks the layers of a train_val file.
    pub phase: Phase,
    /// Likewise.
    pub stages: Vec<String>,
    /// Likewise.
    pub level: i32,
    /// Fields of the prototxt to pass over although they are not understood.
    pub ignore_fields: Vec<String>,
    /// A fork that leaves no trace in the files.
    pub dialect: Option<Dialect>,
    /// The fork whose reading of a layer type to take, as (type, fork).
    pub variants: Vec<(String, String)>,
    /// The configuration of Faster R-CNN's Python proposal layer.
    pub proposal: ProposalOptions,
    /// Layer types to read as others, as (written, known).
    pub aliases: Vec<(String, String)>,
    /// ONNX files that stand in for layers, each with a layer's name or type.
    pub custom_layers: Vec<(String, PathBuf)>,
    /// Functions that make such graphs, likewise. The key `*` stands for every layer whose type is not supported.
    pub layer_functions: Vec<(String, LayerFunction)>,
    /// Blobs that replace the caffemodel's, or that it lacks.
    pub set_weights: Vec<SetWeight>,
    /// What the graph does to its input first.
    pub preprocessing: Preprocessing,
    /// Whether a detector's graph goes on to its rows. If not, it ends at `NAME_boxes` and `NAME_scores`.
    pub nms: bool,
    /// Other names for the graph's inputs and outputs, as (old, new). All other options use the old ones.
    pub renames: Vec<(String, String)>,
    /// The tool that the file goes on to. It picks the opset and the forms, and refuses what it would get wrong.
    pub target: Option<Target>,
    /// Keeps suppression for a target that runs it only in some editions.
    pub keep_nms: bool,
    /// The ONNX opset, from 11 to 21.
    pub opset: i64,
    /// Whether the default passes run. Without them the graph is the literal translation.
    pub optimize: bool,
    /// The passes to run instead of the default ones.
    pub passes: Option<Vec<String>>,
    /// Stores weights as float16.
    pub fp16: bool,
    /// Computes in float16, but for what would lose range or exactness. Inputs and outputs stay float32.
    pub half: bool,
    /// Puts the weights in a file beside the model, as happens anyway past 2 GiB.
    pub external_data: bool,
    /// Compares the result with the literal translation before it is written. Needs the `engine` feature.
    pub verify: bool,
    /// The error that verification allows, relative to a tensor's largest magnitude.
    pub tolerance: Option<f64>,
    /// How errors and notes spell these options.
    pub interface: Interface,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            input_shapes: Vec::new(),
            dynamic: false,
            inputs: Vec::new(),
            outputs: Vec::new(),
            phase: Phase::Test,
            stages: Vec::new(),
            level: 0,
            ignore_fields: Vec::new(),
            dialect: None,
            variants: Vec::new(),
            proposal: ProposalOptions::default(),
            aliases: Vec::new(),
            custom_layers: Vec::new(),
            layer_functions: Vec::new(),
            set_weights: Vec::new(),
            preprocessing: Preprocessing::default(),
            nms: true,
            renames: Vec::new(),
            target: None,
            keep_nms: false,
            opset: 13,
            optimize: true,
            passes: None,
            fp16: false,
            half: false,
            external_data: false,
            verify: false,
            tolerance: None,
            interface: Interface::Rust,
        }
    }
}

impl Options {
    pub(crate) fn check_opset(&self) -> Result<()> {
        ensure!(opset::OFFERED.contains(&self.opset), Usage: "the opset must be from 11 to 21, not {}", self.opset);
        Ok(())
    }

    /// The names of the passes that are to run.
    pub(super) fn chosen_passes(&self) -> Vec<String> {
        match &self.passes {
            Some(names) => names.clone(),
            None if self.optimize => vec!["default".into(), "portable".into()],
            None => Vec::new(),
        }
    }

    /// What stands in for layers, each with its key. Of two with one key, the later counts.
    pub(super) fn stand_ins(&self) -> impl DoubleEndedIterator<Item = (&str, StandIn<'_>)> {
        let files = self.custom_layers.iter().map(|(key, path)| (key.as_str(), StandIn::File(path)));
        files.chain(self.layer_functions.iter().map(|(key, function)| (key.as_str(), StandIn::Function(function))))
    }

    /// The files that these options name, which an output must not replace.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let arrays = self.set_weights.iter().map(|weight| &weight.values).chain(&self.preprocessing.mean);
        let arrays = arrays.filter_map(|values| if let Values::File(path) = values { Some(path) } else { None });
        arrays.chain(self.custom_layers.iter().map(|(_, path)| path)).map(PathBuf::as_path)
    }
}

/// The shape of an input, in Caffe's order of axes. Parses from `data=1,3,224,224` or `N,3,H,W`.
#[derive(Clone, Debug, PartialEq)]
pub struct InputShape {
    /// May be left out if the net has one input.
    pub name: Option<String>,
    /// One for each axis.
    pub sizes: Vec<Size>,
}

/// The size of an axis.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Size {
    /// Always this.
    Fixed(usize),
    /// Dynamic. Axes of one name have one size.
    Named(String),
}

impl InputShape {
    /// A shape without dynamic axes.
    pub fn fixed(name: &str, sizes: &[usize]) -> Self {
        Self { name: Some(name.to_owned()), sizes: sizes.iter().copied().map(Size::Fixed).collect() }
    }
}

impl FromStr for InputShape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.rsplit_once('=') {
            Some((name, sizes)) => Ok(Self { name: Some(name.to_owned()), sizes: Size::parse_list(sizes)? }),
            None => Ok(Self { name: None, sizes: Size::parse_list(text)? }),
        }
    }
}

impl Size {
    pub(crate) fn parse_list(text: &str) -> Result<Vec<Self>> {
        items(text).map(str::parse).collect()
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let is_name = word.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        match word.parse::<u32>() {
            Ok(size @ 1..) => Ok(Self::Fixed(size as usize)),
            _ if is_name => Ok(Self::Named(word.to_owned())),
            _ => Err(error!(Usage: "\"{word}\" is neither a positive number nor a name")
                .remedy("give each axis a number, or a name if it is dynamic: --input-shape data=N,3,224,224")),
        }
    }
}

/// The items of a list with commas, with or without brackets.
fn items(list: &str) -> impl Iterator<Item = &str> {
    list.trim().trim_matches(['[', ']', '(', ')']).trim_end_matches(',').split(',').map(str::trim)
}

/// An array, or the file that holds it. Parses from `104,117,123` or a path.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// The numbers themselves.
    Array(ArrayD<f32>),
    /// A `.npy` file; for a mean, also a `.binaryproto`.
    File(PathBuf),
}

impl Values {
    /// Makes a relative path start at `folder`.
    pub(crate) fn starting_at(self, folder: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(folder.join(path)),
            array => array,
        }
    }
}

impl From<Vec<f32>> for Values {
    fn from(numbers: Vec<f32>) -> Self {
        Self::Array(ndarray::Array1::from(numbers).into_dyn())
    }
}

impl FromStr for Values {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match items(text).map(str::parse).collect::<Result<Vec<f32>, _>>() {
            Ok(numbers) => Ok(numbers.into()),
            Err(_) => Ok(Self::File(text.into())),
        }
    }
}

/// A blob from outside the caffemodel. Parses from `LAYER:INDEX=file.npy`.
#[derive(Clone, Debug)]
pub struct SetWeight {
    /// The layer's name.
    pub layer: String,
    /// Which of its blobs, from 0.
    pub index: usize,
    /// In the blob's shape, with or without axes of size 1 at the ends.
    pub values: Values,
}

impl SetWeight {
    /// `key` is `LAYER:INDEX`.
    pub fn new(key: &str, values: Values) -> Result<Self> {
        parse_key(key).map(|(layer, index)| Self { layer: layer.to_owned(), index, values })
    }
}

impl FromStr for SetWeight {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Both the name and the path may hold `=`.
        let split = |(at, _): (usize, _)| Self::new(&text[..at], Values::File(text[at + 1..].into())).ok();
        text.match_indices('=')
            .find_map(split)
            .ok_or_else(|| error!(Usage: "write LAYER:INDEX=FILE.npy, such as conv1:0=w.npy"))
    }
}

/// `(x − mean) × scale`, as Caffe's transformer computes it, after any change of type, layout and channel order.
#[derive(Clone, Debug, Default)]
pub struct Preprocessing {
    /// One value, one for each channel, or an image, in the net's own channel order.
    pub mean: Option<Values>,
    /// None, one, or one for each channel, in the net's own channel order.
    pub scale: Vec<f32>,
    /// The graph takes RGB and swaps it to BGR.
    pub rgb: bool,
    /// The order of axes that the graph takes.
    pub layout: Layout,
    /// The element type that the graph takes.
    pub input_type: InputType,
    /// The inputs to apply all this to. May be empty if only one input is an image.
    pub inputs: Vec<String>,
}

impl Preprocessing {
    /// The shape, in Caffe's order, that an input has when an array of shape `fed` is fed to it.
    pub(crate) fn net_shape(&self, name: &str, fed: &[usize]) -> InputShape {
        let is_target = self.inputs.is_empty() || self.inputs.iter().any(|input| input == name);
        match *fed {
            [n, h, w, c] if self.layout == Layout::Nhwc && is_target => InputShape::fixed(name, &[n, c, h, w]),
            _ => InputShape::fixed(name, fed),
        }
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.mean.is_some()
            || !self.scale.is_empty()
            || self.rgb
            || self.layout != Layout::Nchw
            || self.input_type != InputType::Float32
    }
}

/// The order of an image's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Layout {
    /// Caffe's: channels before height and width.
    #[default]
    Nchw,
    /// An image library's: channels last.
    Nhwc,
}

/// The element type of an image.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum InputType {
    /// Caffe's.
    #[default]
    Float32,
    /// Bytes, as a decoder gives them.
    Uint8,
}

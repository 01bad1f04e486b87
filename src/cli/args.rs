//! The subcommands and their arguments. The comments are the help text.

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};

use super::options::{ConvertOptions, NetOptions, pass_name, tolerance};
use crate::{Feed, Result};

/// Converts a Caffe model to ONNX exactly, or says why it cannot.
#[derive(Parser)]
#[command(name = "caffe2onnx", bin_name = "caffe2onnx", version, max_term_width = 120)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    args_override_self = true
)]
#[command(after_help = "Examples:
  caffe2onnx deploy.prototxt net.caffemodel net.onnx
  caffe2onnx deploy.prototxt net.caffemodel net.onnx --input-shape N,3,H,W --mean 104,117,123
  caffe2onnx train_val.prototxt net.caffemodel features.onnx --input-shape 1,3,227,227 --outputs fc7

Exit status: 0 on success, 1 on failure, 2 for a usage error.")]
pub struct Cli {
    /// The net's definition
    #[arg(required = true)]
    pub prototxt: Option<PathBuf>,
    /// Its weights: .caffemodel or .caffemodel.h5
    #[arg(required = true)]
    pub caffemodel: Option<PathBuf>,
    /// The ONNX file to write
    #[arg(required = true)]
    pub output: Option<PathBuf>,
    /// Print only errors
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub quiet: bool,
    /// Print each layer, and why a pass left a near match alone
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    pub options: ConvertOptions,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Cli {
    /// Fails unless the options make sense together.
    pub fn check(&self) -> Result<()> {
        match &self.command {
            None => self.options.check(),
            // A manifest's lines may bring what an option needs.
            Some(Command::Batch(Batch { manifest: Some(_), options, .. })) => options.request.refuse_contradictions(),
            Some(Command::Convert(Convert { options, .. }) | Command::Batch(Batch { options, .. })) => options.check(),
            Some(
                Command::Inspect(Inspect { options, .. })
                | Command::Run(Run { options, .. })
                | Command::Verify(Verify { options, .. }),
            ) => options.check(),
            Some(_) => Ok(()),
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert one model, as happens without a subcommand
    #[command(after_help = "Example:\n  caffe2onnx convert deploy.prototxt net.caffemodel net.onnx")]
    Convert(Convert),
    /// Convert every model in some folders, or the jobs of a manifest
    #[command(after_help = "Examples:
  caffe2onnx batch models --out-dir onnx --opset 17 --report report.json
  caffe2onnx batch --manifest jobs.txt

A manifest has one job to a line, as the arguments of a conversion:
  ssd/deploy.prototxt ssd/net.caffemodel ssd.onnx --mean 104,117,123")]
    Batch(Batch),
    /// Describe a prototxt, a caffemodel, both, a mean file or an ONNX file
    #[command(after_help = "Examples:
  caffe2onnx inspect deploy.prototxt net.caffemodel
  caffe2onnx inspect deploy.prototxt --dot | dot -Tsvg > net.svg")]
    Inspect(Inspect),
    /// Do a forward pass, and print or save any blob
    #[command(after_help = "Examples:
  caffe2onnx run deploy.prototxt net.caffemodel --feed data=cat.jpg --mean 104,117,123 --labels synset.txt
  caffe2onnx run deploy.prototxt net.caffemodel --feed inputs.npz --blobs conv1,prob --save out.npz")]
    Run(Run),
    /// Take weights out to NumPy, and put them back
    #[command(
        subcommand,
        after_help = "Examples:
  caffe2onnx weights export net.caffemodel w.npz
  caffe2onnx weights import net.caffemodel w.npz new.caffemodel"
    )]
    Weights(Weights),
    /// Compare an ONNX file with the Caffe model that it came from
    #[command(
        after_help = "Give it the options that the conversion had, apart from --input-shape, --inputs and --outputs.

Examples:
  caffe2onnx verify deploy.prototxt net.caffemodel net.onnx
  caffe2onnx verify deploy.prototxt net.caffemodel net.onnx --expect blobs_from_caffe.npz"
    )]
    Verify(Verify),
    /// Run passes on any ONNX file
    #[command(after_help = "Examples:
  caffe2onnx rewrite in.onnx out.onnx
  caffe2onnx rewrite in.onnx out.onnx --passes split-bidirectional,drop-softmax-guard,default --verify")]
    Rewrite(Rewrite),
    /// List the layer types that can be converted
    Layers {
        /// As the table in the docs
        #[arg(long)]
        markdown: bool,
    },
    /// Print a completion script
    #[command(
        after_help = "Example:\n  caffe2onnx completions bash > ~/.local/share/bash-completion/completions/caffe2onnx"
    )]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  caffe2onnx man > ~/.local/share/man/man1/caffe2onnx.1")]
    Man {
        /// Print this subcommand's page instead
        subcommand: Option<String>,
    },
}

#[derive(Args)]
pub struct Convert {
    /// The net's definition
    pub prototxt: PathBuf,
    /// Its weights: .caffemodel or .caffemodel.h5
    pub caffemodel: PathBuf,
    /// The ONNX file to write
    pub output: PathBuf,
    #[command(flatten)]
    pub options: ConvertOptions,
}

#[derive(Args)]
pub struct Batch {
    /// Folders to search for prototxts and weights
    #[arg(value_name = "DIR", required_unless_present = "manifest", requires = "out_dir")]
    pub folders: Vec<PathBuf>,
    /// Where the folder tree is mirrored, and where a manifest's outputs go
    #[arg(long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    /// A list of jobs with options of their own
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// Conversions at a time [default: one for each core]
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// Write each job's result as JSON
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub options: ConvertOptions,
}

#[derive(Args)]
pub struct Inspect {
    /// Files of any of those kinds
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long, conflicts_with = "dot")]
    pub json: bool,
    /// Print the graph for Graphviz
    #[arg(long)]
    pub dot: bool,
    #[command(flatten)]
    pub options: NetOptions,
}

#[derive(Args)]
pub struct Run {
    /// The net's definition
    pub prototxt: PathBuf,
    /// Its weights
    pub caffemodel: PathBuf,
    /// An input: NAME=FILE for a .npy, PNG or JPEG, or an .npz keyed by input name (repeatable)
    #[arg(long, value_name = "[NAME=]FILE")]
    pub feed: Vec<Feed>,
    /// The blobs to compute [default: the outputs]
    #[arg(long, value_delimiter = ',')]
    pub blobs: Vec<String>,
    /// Write the blobs under their names
    #[arg(long, value_name = "FILE.npz")]
    pub save: Option<PathBuf>,
    /// Class names, one to a line
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// Draw the first blob's feature maps as a grid
    #[arg(long, value_name = "FILE.png")]
    pub picture: Option<PathBuf>,
    /// The net was trained on RGB images, not on Caffe's usual BGR
    #[arg(long)]
    pub rgb_net: bool,
    #[command(flatten)]
    pub options: NetOptions,
}

#[derive(Subcommand)]
pub enum Weights {
    /// Write every blob under the key LAYER:INDEX, or a mean file as an array
    Export {
        /// A caffemodel or a mean file
        input: PathBuf,
        /// An .npz file; for a mean, also a .npy file
        output: PathBuf,
    },
    /// Replace the blobs that an .npz file names, and keep every other byte
    Import {
        /// The weights to start from
        caffemodel: PathBuf,
        /// Arrays under the keys LAYER:INDEX
        npz: PathBuf,
        /// May be the caffemodel itself
        output: PathBuf,
    },
}

#[derive(Args)]
pub struct Verify {
    /// The net's definition
    pub prototxt: PathBuf,
    /// Its weights
    pub caffemodel: PathBuf,
    /// The converted model
    pub onnx: PathBuf,
    /// An input, as for `run` [default: seeded random]
    #[arg(long, value_name = "[NAME=]FILE")]
    pub feed: Vec<Feed>,
    /// Compare with these blobs from Caffe or OpenCV 4, instead of with the literal translation
    #[arg(long, value_name = "FILE.npz")]
    pub expect: Option<PathBuf>,
    /// The error allowed, relative to a tensor's largest value [default: 1e-4; 1e-3 with --expect; 2e-2 for float16]
    #[arg(long, value_parser = tolerance)]
    pub tolerance: Option<f64>,
    #[command(flatten)]
    pub options: NetOptions,
}

#[derive(Args)]
pub struct Rewrite {
    /// An ONNX file from any exporter
    #[arg(required_unless_present = "list_passes")]
    pub input: Option<PathBuf>,
    /// The ONNX file to write
    #[arg(required_unless_present = "list_passes")]
    pub output: Option<PathBuf>,
    /// The passes to run, in order; `default` stands for the default ones
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = pass_name)]
    pub passes: Option<Vec<String>>,
    /// Give an input or output another name (repeatable)
    #[arg(long, value_name = "OLD=NEW", value_parser = name_pair)]
    pub rename: Vec<(String, String)>,
    /// Also run the passes that this tool needs, and refuse what it would get wrong
    #[arg(long, value_name = "TOOL", value_parser = super::options::target(), ignore_case = true)]
    pub target: Option<crate::Target>,
    /// With --target tensorrt, mnn or litert, allow NonMaxSuppression
    #[arg(long, requires = "target")]
    pub keep_nms: bool,
    /// Describe the passes
    #[arg(long, conflicts_with_all = ["input", "passes", "target", "verify"])]
    pub list_passes: bool,
    /// Compare the result with the original, and write it only if they agree
    #[arg(long)]
    pub verify: bool,
    /// An input for --verify, as for `run` [default: seeded random]
    #[arg(long, value_name = "[NAME=]FILE", requires = "verify")]
    pub feed: Vec<Feed>,
    /// The relative error that --verify allows [default: 1e-4]
    #[arg(long, value_parser = tolerance, requires = "verify")]
    pub tolerance: Option<f64>,
}

fn name_pair(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (old, new) = text.split_once('=').ok_or("it needs two parts, with `=` between them")?;
    Ok((old.to_owned(), new.to_owned()))
}

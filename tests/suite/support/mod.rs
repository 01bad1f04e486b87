//! Makes models, runs ONNX files on tract, and compares arrays.

pub mod onnx;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use caffe2onnx::ndarray::{ArrayD, ArrayViewD};
use caffe2onnx::{Options, Summary};
use npyz::WriterBuilder;
use prost::encoding::{bytes, float, int64, string};
use tract_onnx::prelude::*;

pub type Arrays = BTreeMap<String, ArrayD<f32>>;

pub const EXAMPLE: [&str; 2] = ["examples/edges.prototxt", "examples/edges.caffemodel"];

/// A folder that goes when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn npz(&self, name: &str, arrays: &[(&str, &ArrayD<f32>)]) -> PathBuf {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (key, array) in arrays {
            archive.start_file(format!("{key}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(&npy(array)).unwrap();
        }
        self.write(name, archive.finish().unwrap().into_inner())
    }

    /// The names in a subfolder, hidden ones too.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Writes `net.prototxt` and `net.caffemodel`.
    pub fn net(&self, prototxt: &str, weights: &[(&str, &[ArrayD<f32>])]) -> &Self {
        self.write("net.prototxt", prototxt);
        self.write("net.caffemodel", caffemodel(weights));
        self
    }

    /// Converts that net to `net.onnx`. In `words`, `@` stands for this folder.
    pub fn convert(&self, words: &str) -> caffe2onnx::Result<Summary> {
        let options = options(words.split_whitespace().map(|word| self.expand(word)));
        caffe2onnx::convert(self.path("net.prototxt"), self.path("net.caffemodel"), self.path("net.onnx"), &options)
    }

    fn expand(&self, word: &str) -> String {
        word.replace('@', &format!("{}/", self.0.path().display()))
    }

    /// Converts the net and runs the result.
    pub fn results(&self, words: &str, inputs: &[(&str, &ArrayD<f32>)]) -> Arrays {
        self.convert(words).unwrap();
        execute(&self.path("net.onnx"), &arrays(inputs))
    }

    /// The message with which the net is refused.
    pub fn refusal(&self, words: &str) -> String {
        self.convert(words).unwrap_err().to_string().replace(&self.expand("@"), "")
    }

    /// Runs the command, and gives its status, output and messages.
    pub fn command(&self, words: &str) -> (i32, String, String) {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_caffe2onnx"));
        let done = command
            .args(words.split_whitespace().map(|word| self.expand(word)))
            .env_remove("RUST_LOG")
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().replace(&self.expand("@"), "");
        (done.status.code().unwrap(), text(done.stdout), text(done.stderr))
    }
}

pub fn options(words: impl IntoIterator<Item = String>) -> Options {
    caffe2onnx::cli::parse_options(words).unwrap()
}

pub fn arrays(named: &[(&str, &ArrayD<f32>)]) -> Arrays {
    named.iter().map(|(name, array)| (name.to_string(), (*array).clone())).collect()
}

pub fn array(shape: &[usize], values: &[f32]) -> ArrayD<f32> {
    ArrayD::from_shape_vec(shape, values.to_vec()).unwrap()
}

/// Values between -1 and 1 without a pattern that could hide a wrong order.
pub fn noise(shape: &[usize]) -> ArrayD<f32> {
    let count = shape.iter().product::<usize>();
    array(shape, &(0..count).map(|at| ((at * at + 7 * at + count) as f32 * 0.37).sin()).collect::<Vec<_>>())
}

/// An Input layer for the blob `x`, then `layers`.
pub fn after_input(shape: &[usize], layers: &str) -> String {
    format!("input: 'x' input_shape {{ dim: {shape:?} }}\n{layers}")
}

pub fn caffemodel(weights: &[(&str, &[ArrayD<f32>])]) -> Vec<u8> {
    let mut file = Vec::new();
    string::encode(1, &"net".to_owned(), &mut file);
    for (name, blobs) in weights {
        let mut layer = Vec::new();
        string::encode(1, &name.to_string(), &mut layer);
        blobs.iter().for_each(|array| bytes::encode(7, &blob(array), &mut layer));
        bytes::encode(100, &layer, &mut file);
    }
    file
}

/// A `BlobProto`, which is also what a mean file holds.
pub fn blob(array: &ArrayD<f32>) -> Vec<u8> {
    let (mut blob, mut shape) = (Vec::new(), Vec::new());
    float::encode_packed(5, &array.iter().copied().collect::<Vec<_>>(), &mut blob);
    int64::encode_packed(1, &array.shape().iter().map(|&size| size as i64).collect::<Vec<_>>(), &mut shape);
    bytes::encode(7, &shape, &mut blob);
    blob
}

pub fn npy(array: &ArrayD<f32>) -> Vec<u8> {
    let (mut file, shape) = (Vec::new(), array.shape().iter().map(|&size| size as u64).collect::<Vec<_>>());
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut file).begin_nd().unwrap();
    writer.extend(array.iter().copied()).and_then(|()| writer.finish()).unwrap();
    file
}

pub fn read_npz(path: &Path) -> Arrays {
    let mut archive = zip::ZipArchive::new(fs::File::open(path).unwrap()).unwrap();
    let read = |index| {
        let entry = archive.by_index(index).unwrap();
        let key = String::from_utf8_lossy(entry.name_raw()).trim_end_matches(".npy").to_owned();
        let file = npyz::NpyFile::new(entry).unwrap();
        let shape: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
        let values = match file.try_data::<f32>() {
            Ok(floats) => floats.map(Result::unwrap).collect::<Vec<_>>(),
            Err(file) => file.data::<half::f16>().unwrap().map(|value| value.unwrap().to_f32()).collect(),
        };
        (key, array(&shape, &values))
    };
    (0..zip::ZipArchive::new(fs::File::open(path).unwrap()).unwrap().len()).map(read).collect()
}

/// Runs an ONNX file on tract, without any of our own code.
pub fn execute(path: &Path, inputs: &Arrays) -> Arrays {
    let reader = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
    let (mut model, mut tensors) = (reader.model_for_path(path).unwrap(), tvec![]);
    for (index, outlet) in model.input_outlets().unwrap().to_vec().into_iter().enumerate() {
        let (array, fact) = (&inputs[&model.node(outlet.node).name], model.input_fact(index).unwrap().clone());
        let datum_type = tract_onnx::tract_hir::infer::Factoid::concretize(&fact.datum_type).unwrap();
        model.set_input_fact(index, fact.with_shape(array.shape())).unwrap();
        tensors.push(
            Tensor::from(array.as_standard_layout().into_owned()).cast_to_dt(datum_type).unwrap().into_owned().into(),
        );
    }
    let names = reader.proto_model_for_path(path).unwrap().graph.unwrap().output.into_iter().map(|output| output.name);
    // Scan needs its types, and some of our other graphs run only without them.
    if model.nodes().iter().any(|node| node.op.name() == "Scan") {
        model.analyse(false).unwrap();
    }
    let outputs = model.into_runnable().unwrap().run(tensors).unwrap();
    names.zip(outputs).map(|(name, output)| (name, output.to_plain_array_view::<f32>().unwrap().to_owned())).collect()
}

/// `Err` says how the two differ, if they do by more than `tolerance` of the largest magnitude.
pub fn compare(got: ArrayViewD<f32>, wanted: ArrayViewD<f32>, tolerance: f32) -> Result<(), String> {
    if got.shape() != wanted.shape() {
        return Err(format!("shape {:?}, not {:?}", got.shape(), wanted.shape()));
    }
    let scale = wanted.iter().map(|value| value.abs()).filter(|&magnitude| magnitude < f32::MAX).fold(0.0, f32::max);
    let is_close = |(a, b): &(&f32, &f32)| (*a - *b).abs() <= tolerance * scale || (a.is_nan() && b.is_nan());
    got.iter().zip(&wanted).find(|pair| !is_close(pair)).map_or(Ok(()), |(a, b)| Err(format!("{a}, not {b}")))
}

#[track_caller]
pub fn assert_close(got: &ArrayD<f32>, wanted: &ArrayD<f32>) {
    compare(got.view(), wanted.view(), 1e-5).unwrap();
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    words
        .iter()
        .for_each(|word| assert!(text.to_lowercase().contains(&word.to_lowercase()), "no {word:?} in:\n{text}"));
}

/// An ONNX file's nodes, one to a line.
pub fn outline(path: &Path) -> String {
    let line = |node: &caffe2onnx::LayerInfo| {
        let attributes: String = node.parameters.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        let tops: Vec<_> = node.tops.iter().map(|top| top.to_string().replace(" float32", "")).collect();
        format!("{} = {}({}){attributes}\n", tops.join(", "), node.kind, node.bottoms.join(", "))
    };
    caffe2onnx::inspect(&[path], &Options::default(), false).unwrap()[0].layers.iter().map(line).collect()
}

/// An ONNX file's operators, with spaces between them.
pub fn operators(path: &Path) -> String {
    let found = caffe2onnx::inspect(&[path], &Options::default(), false).unwrap().remove(0);
    found.layers.into_iter().map(|node| node.kind).collect::<Vec<_>>().join(" ")
}

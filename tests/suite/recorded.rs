//! The cases in `tests/cases`: each emitted graph, run on tract, against what real Caffe computed.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use caffe2onnx::ndarray::{ArrayD, ArrayViewD, Axis};
use caffe2onnx::{Net, Options};
use rayon::prelude::*;
use serde_json::Value;

use crate::support::{Arrays, Scratch, assert_mentions, compare, execute, options, outline, read_npz};

struct Case {
    folder: PathBuf,
    name: String,
    spec: Value,
}

/// The cases that convert.
fn cases(suites: &[&str]) -> Vec<Case> {
    all_cases(suites).into_iter().filter(|case| case.spec.get("refusal").is_none()).collect()
}

fn all_cases(suites: &[&str]) -> Vec<Case> {
    let folders = suites.iter().flat_map(|suite| fs::read_dir(format!("tests/cases/{suite}")).unwrap());
    let mut folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    // `CASES=pooling cargo test recorded` tries only the cases with that in their names.
    if let Ok(part) = std::env::var("CASES") {
        folders.retain(|folder| part.split(',').any(|part| folder.to_string_lossy().contains(part)));
    }
    folders.sort();
    let case = |folder: PathBuf| {
        let spec = serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
        Case { name: folder.file_name().unwrap().to_string_lossy().into(), folder, spec }
    };
    folders.into_iter().map(case).collect()
}

impl Case {
    fn words(&self, key: &str) -> Vec<String> {
        self.spec[key].as_array().into_iter().flatten().map(|word| word.as_str().unwrap().to_owned()).collect()
    }

    fn files(&self) -> [PathBuf; 2] {
        ["net.prototxt", self.spec["caffemodel"].as_str().unwrap_or("net.caffemodel")]
            .map(|name| self.folder.join(name))
    }

    fn convert(&self, scratch: &Scratch, options: &Options) -> caffe2onnx::Result<PathBuf> {
        let ([prototxt, caffemodel], output) = (self.files(), scratch.path("net.onnx"));
        caffe2onnx::convert(prototxt, caffemodel, &output, options).map(|_| output)
    }

    fn arrays(&self, side: &str, run: usize) -> Arrays {
        read_npz(&self.folder.join(format!("{side}-{run}.npz")))
    }

    fn check(&self, run: usize, got: &Arrays) -> Result<(), String> {
        let wanted = self.arrays("expected", run);
        if !got.keys().eq(wanted.keys()) {
            return Err(format!("outputs {:?}", got.keys()));
        }
        for (name, wanted) in &wanted {
            let tolerance = self.spec["tolerance"].as_f64().unwrap() as f32;
            if self.words("detections").contains(name) {
                let found = |rows: &ArrayD<f32>| (0..rows.shape()[2]).filter(|&row| rows[[0, 0, row, 2]] > 0.0).count();
                let (rows, padding) = got[name].view().split_at(Axis(2), found(&got[name]));
                let wanted = wanted.view().split_at(Axis(2), found(wanted)).0;
                if self.words("unordered").contains(name) {
                    compare(by_score(rows).view(), by_score(wanted).view(), tolerance)?;
                } else {
                    compare(rows, wanted, tolerance)?;
                }
                padding.iter().all(|&value| value == 0.0).then_some(()).ok_or("the padding is not zero")?;
            } else {
                compare(got[name].view(), wanted.view(), tolerance).map_err(|how| format!("{name}: {how}"))?;
            }
        }
        Ok(())
    }
}

fn by_score(rows: ArrayViewD<f32>) -> ArrayD<f32> {
    let mut order: Vec<usize> = (0..rows.shape()[2]).collect();
    order.sort_by(|&a, &b| rows[[0, 0, a, 2]].total_cmp(&rows[[0, 0, b, 2]]));
    rows.select(Axis(2), &order)
}

/// Runs `check` on every case, and reports all that fail.
fn for_all(cases: Vec<Case>, check: impl Fn(&Case) -> Result<(), String> + Sync) {
    assert!(!cases.is_empty() || std::env::var("CASES").is_ok());
    let failures: Vec<_> =
        cases.par_iter().filter_map(|case| check(case).err().map(|why| format!("{}: {why}", case.name))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// `key` is `args` for the declared size, or `dynamic` for every recorded size.
fn equals_caffe(suites: &[&str], key: &str, extra: &str) {
    let cases = cases(suites).into_iter().filter(|case| key == "args" || case.spec.get(key).is_some());
    for_all(cases.collect(), |case| {
        let (scratch, words) =
            (Scratch::new(), case.words(key).into_iter().chain(extra.split_whitespace().map(String::from)));
        let model = case.convert(&scratch, &options(words)).map_err(|error| error.to_string())?;
        let runs = if key == "args" { 1 } else { case.spec["runs"].as_array().unwrap().len() };
        (0..runs).try_for_each(|run| case.check(run, &execute(&model, &case.arrays("inputs", run))))
    });
}

const NETS: [&str; 5] = ["layers", "forks", "own", "reports", "tail"];

#[test]
fn every_layer_equals_caffe() {
    equals_caffe(&NETS, "args", "");
}

#[test]
fn the_literal_graph_equals_caffe_at_the_oldest_opset() {
    equals_caffe(&NETS, "args", "--no-optimize --opset 11");
}

#[test]
fn dynamic_axes_equal_caffe_at_every_size_at_the_newest_opset() {
    equals_caffe(&NETS, "dynamic", "--opset 21");
}

#[test]
fn files_as_people_save_them_give_the_same_numbers() {
    equals_caffe(&["files"], "args", "");
}

#[test]
fn a_forward_pass_equals_caffe() {
    for_all(cases(&NETS), |case| {
        let ([prototxt, caffemodel], inputs) = (case.files(), case.arrays("inputs", 0));
        let inputs: Vec<_> = inputs.iter().map(|(name, array)| (name.as_str(), array.view())).collect();
        let outputs =
            Net::open_with(prototxt, caffemodel, options(case.words("args"))).and_then(|net| net.forward(&inputs, &[]));
        case.check(0, &outputs.map_err(|error| error.to_string())?.into_iter().collect())
    });
}

#[test]
fn weights_survive_export_and_import_byte_for_byte() {
    for_all(cases(&["files"]).into_iter().filter(|case| !case.name.contains("hdf5")).collect(), |case| {
        let (scratch, [_, caffemodel]) = (Scratch::new(), case.files());
        caffe2onnx::export_weights(&caffemodel, scratch.path("w.npz")).unwrap();
        caffe2onnx::import_weights(&caffemodel, scratch.path("w.npz"), scratch.path("copy")).unwrap();
        (fs::read(scratch.path("copy")).unwrap() == fs::read(caffemodel).unwrap())
            .then_some(())
            .ok_or("the bytes differ".into())
    });
}

#[test]
fn an_edit_reaches_every_way_of_storing_a_blob() {
    for_all(
        cases(&["files"])
            .into_iter()
            .filter(|case| case.name.starts_with("weights") && !case.name.contains("hdf5"))
            .collect(),
        |case| {
            let (scratch, [prototxt, caffemodel]) = (Scratch::new(), case.files());
            let mut net = Net::open(&prototxt, caffemodel).unwrap();
            let halved = net.weight("conv1", 0).unwrap() * 0.5;
            net.set_weight("conv1", 0, halved.clone()).and_then(|()| net.save(scratch.path("edited"))).unwrap();
            compare(
                Net::open(prototxt, scratch.path("edited")).unwrap().weight("conv1", 0).unwrap().view(),
                halved.view(),
                1e-6,
            )
        },
    );
}

#[test]
fn broken_files_are_refused_with_these_messages() {
    let (scratch, mut messages) = (Scratch::new(), String::new());
    for case in all_cases(&["refusals", "reports"]).into_iter().filter(|case| case.spec.get("refusal").is_some()) {
        scratch.write("net.onnx", "earlier");
        let message = case.convert(&scratch, &options(case.words("args"))).unwrap_err().to_string();
        let message = message.replace(&format!("{}/", case.folder.display()), "");
        assert_mentions(&message, &case.words("refusal").iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(
            (scratch.listing(""), fs::read(scratch.path("net.onnx")).unwrap()),
            (vec!["net.onnx".into()], b"earlier".into())
        );
        writeln!(messages, "# {}\n{message}\n", case.name).unwrap();
    }
    insta::assert_snapshot!("messages", messages);
}

#[test]
fn each_kind_of_layer_gives_this_graph() {
    let is_shown = |name: &str| {
        name.ends_with("-00")
            || ["misc", "pointwise", "small", "wiring", "master"].iter().any(|family| name.starts_with(family))
    };
    let (scratch, mut graphs) = (Scratch::new(), String::new());
    for case in cases(&["layers", "forks"]).into_iter().filter(|case| is_shown(&case.name)) {
        let graph = outline(&case.convert(&scratch, &Options::default()).unwrap());
        writeln!(graphs, "# {}\n{}", case.name, without_size_checks(&graph)).unwrap();
    }
    insta::assert_snapshot!("graphs", graphs);
}

/// The checks of an input's size belong to no layer.
fn without_size_checks(outline: &str) -> String {
    let check_name = |line: &str| line.split(' ').next().filter(|name| name.contains("_must_be_")).map(str::to_owned);
    let mut rest: String = outline.split_inclusive('\n').filter(|line| check_name(line).is_none()).collect();
    for name in outline.lines().filter_map(check_name) {
        rest = rest.replace(&name, name.rsplit_once('/').unwrap().0);
    }
    rest
}

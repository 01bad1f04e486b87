//! A converted graph against blobs that the user dumped from Caffe or OpenCV.

use ndarray::ArrayD;
use rustc_hash::{FxHashMap, FxHashSet};

use super::conversion::Conversion;
use super::inputs::Inputs;
use super::judge::{Judge, Side};
use super::probe::{computed_from_inputs, evaluate};
use crate::Result;
use crate::run::{Blobs, Feed, Reference, Verification};
use crate::words::{list, nearest};

/// Another implementation adds up in another order.
const TOLERANCE: f64 = 1e-3;

pub fn compare(conversion: &Conversion, dump: Blobs, feeds: &[Feed]) -> Result<Verification> {
    let left_out = left_out(conversion, &dump)?;
    let (mut fed, expected): (Blobs, Blobs) = dump.into_iter().partition(|(name, _)| conversion.is_input(name));
    fed.extend(conversion.read_feeds(feeds)?);
    let inputs = conversion.inputs(fed)?;
    if let Some(name) = inputs.first_unfed() {
        return Err(error!("the input \"{name}\" that gave the expected blobs is not known")
            .remedy("put it among them, or pass it with --feed"));
    }

    let mut expected: FxHashMap<String, ArrayD<f32>> = expected.into_iter().collect();
    let is_compared = |blob: &&str| expected.contains_key(*blob) && !conversion.survey.is_for_training(blob);
    let blobs: Vec<&str> = conversion.blobs().filter(is_compared).collect();
    require_a_result_of_the_file(conversion, &blobs)?;

    let arrays = inputs.fed();
    let mut got = compute(conversion, &inputs, &arrays, &blobs)?;
    let pairs = blobs.iter().filter_map(|blob| {
        let wanted = Side { array: expected.remove(*blob)?, tensor: None };
        Some(conversion.pair(blob, got.remove(blob)?, wanted))
    });
    let tolerance = conversion.tolerance(TOLERANCE);
    let judge = Judge { graph: conversion.graph, reference_graph: None, inputs: &arrays, tolerance };
    let mut verification = judge.verdict(Reference::ExpectedBlobs, pairs)?;
    for (name, reason) in left_out {
        verification.omit(&name, reason);
    }
    Ok(verification)
}

/// The outputs that the dump lacks and the arrays in it that have no counterpart, each with the reason.
/// A key that looks like a slip for a blob that the dump lacks is an error.
fn left_out(conversion: &Conversion, dump: &Blobs) -> Result<Vec<(String, &'static str)>> {
    let blobs: FxHashSet<&str> = conversion.blobs().collect();
    let keys: FxHashSet<&str> = dump.iter().map(|(key, _)| key.as_str()).collect();
    let lacking_outputs = conversion.outputs.iter().filter(|output| !keys.contains(output.as_str()));
    let mut left_out: Vec<_> = lacking_outputs.map(|name| (name.clone(), "not among the expected blobs")).collect();

    for (key, _) in dump.iter().filter(|(key, _)| !conversion.is_input(key)) {
        let reason = if conversion.survey.is_for_training(key) {
            "only training uses it"
        } else if blobs.contains(key.as_str()) {
            continue;
        } else if is_made_by_split(key) {
            "a copy that Caffe inserted"
        } else if let Some(meant) = nearest(key, conversion.blobs()).filter(|blob| !keys.contains(blob)) {
            return Err(error!("the expected array \"{key}\" is named after no blob")
                .remedy(format!("did you mean \"{meant}\"? Rename it, or leave it out")));
        } else {
            "the net has no such blob"
        };
        left_out.push((key.clone(), reason));
    }
    Ok(left_out)
}

/// Caffe gives each reader of a shared blob a copy named `BLOB_LAYER_0_split_1`, which pycaffe lists too.
fn is_made_by_split(key: &str) -> bool {
    key.rsplit_once("_split_").is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}

fn require_a_result_of_the_file(conversion: &Conversion, blobs: &[&str]) -> Result<()> {
    let computed = computed_from_inputs(conversion.graph);
    let is_result = |id| computed.contains(&id) || conversion.graph.body.outputs.contains(&id);
    if blobs.iter().filter_map(|blob| conversion.tensor(blob)).any(is_result) {
        return Ok(());
    }
    Err(error!("none of the expected arrays is named after a blob that the ONNX file computes")
        .remedy(format!("add its outputs, {}", list(&conversion.outputs))))
}

/// The literal translation stands in for tensors that the file does not have, which narrows a difference down.
fn compute<'b>(
    conversion: &Conversion,
    inputs: &Inputs,
    arrays: &Blobs,
    blobs: &[&'b str],
) -> Result<FxHashMap<&'b str, ArrayD<f32>>> {
    let (in_file, absent): (Vec<&str>, Vec<&str>) = blobs.iter().partition(|blob| conversion.tensor(blob).is_some());
    let tensors: Vec<_> = in_file.iter().filter_map(|blob| conversion.tensor(blob)).collect();
    let mut results: FxHashMap<_, _> = in_file.into_iter().zip(evaluate(conversion.graph, &tensors, arrays)?).collect();
    if !absent.is_empty() {
        let literal = conversion.literal_translation(inputs, &absent)?;
        results.extend(absent.into_iter().zip(evaluate(&literal, &literal.body.outputs, arrays)?));
    }
    Ok(results)
}

//! A converted graph against the literal translation of its Caffe files, at every blob that it still has.

use super::conversion::Conversion;
use super::judge::{Judge, Side, TOLERANCE};
use super::probe::evaluate;
use crate::Result;
use crate::run::{Feed, Reference, Verification};

pub fn compare(conversion: &Conversion, feeds: &[Feed]) -> Result<Verification> {
    let inputs = conversion.inputs(conversion.read_feeds(feeds)?)?;
    let shared = conversion.blobs().filter_map(|blob| Some((blob, conversion.tensor(blob)?)));
    let (blobs, tensors): (Vec<_>, Vec<_>) = shared.unzip();

    let literal = conversion.literal_translation(&inputs, &blobs)?;
    let (arrays, wanted) = inputs.run_reference(&literal)?;
    let got = evaluate(conversion.graph, &tensors, &arrays)?;

    let judge = Judge {
        graph: conversion.graph,
        reference_graph: Some(&literal),
        inputs: &arrays,
        tolerance: conversion.tolerance(TOLERANCE),
    };
    let sides = got.into_iter().zip(Side::of_outputs(&literal, wanted));
    let pairs = blobs.iter().zip(sides).map(|(blob, (got, wanted))| conversion.pair(blob, got, wanted));
    let mut verification = judge.verdict(Reference::LiteralTranslation, pairs)?;
    for output in conversion.survey.outputs.iter().filter(|output| conversion.tensor(&output.name).is_none()) {
        if !conversion.ends_before(&output.name) {
            verification.omit(&output.name, "the file does not have this output");
        }
    }
    Ok(verification)
}

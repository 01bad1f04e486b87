//! A few lines about a blob: its best classes, its detections, or its range.

use std::fmt::Write;
use std::path::Path;

use ndarray::{ArrayView1, ArrayViewD};

use super::detections::{BOX, CLASS, Detections, IMAGE, LEAST_WIDTH, SCORE};
use crate::Result;
use crate::files::read_text;
use crate::words::{count, list, printable};

const CLASSES_LISTED: usize = 5;
const DETECTIONS_LISTED: usize = 20;
const ITEMS_LISTED: usize = 16;
const VALUES_LISTED: usize = 8;

/// Reads class names, one to a line, starting with class 0.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path, 64_000_000)?;
    Ok(String::from_utf8_lossy(&text)
        .replace("\r\n", "\n")
        .split(['\n', '\r'])
        .map(|line| line.trim().to_owned())
        .collect())
}

/// A few lines about an array, like those that `caffe2onnx run` prints. It counts as detections if it has their shape
/// and its rows start with an image's number and a class. [`Net::digest`](crate::Net::digest) asks the layer instead.
pub fn digest(name: &str, blob: ArrayViewD<f32>, labels: &[String]) -> String {
    let is_labelled = |row: ArrayView1<f32>| row[IMAGE].fract() == 0.0 && row[CLASS].fract() == 0.0;
    let holds_detections = matches!(blob.shape(), [1, 1, _, LEAST_WIDTH]) && blob.rows().into_iter().all(is_labelled);
    digest_as(name, blob, holds_detections, labels)
}

pub fn digest_as(name: &str, blob: ArrayViewD<f32>, holds_detections: bool, labels: &[String]) -> String {
    let heading = format!("{} {}", printable(name), list(blob.shape()));
    if holds_detections && let Some(detections) = Detections::of(blob.view()) {
        return heading + &best_detections(&detections, labels);
    }
    let values: Vec<f32> = blob.iter().copied().collect();
    let details = match *blob.shape() {
        [items @ 1..=ITEMS_LISTED, classes @ (2..), ..] if items * classes == values.len() => {
            best_classes(&values, classes, labels)
        }
        _ if values.len() <= VALUES_LISTED => format!(": {}", list(&values)),
        _ => range(&values),
    };
    heading + &details
}

fn class_name(class: usize, labels: &[String]) -> String {
    match labels.get(class) {
        Some(label) => format!("class {class} {}", printable(label)),
        None => format!("class {class}"),
    }
}

fn best_detections(detections: &Detections, labels: &[String]) -> String {
    let rows = detections.rows();
    let mut rows: Vec<_> = rows.rows().into_iter().collect();
    rows.sort_by(|a, b| b[SCORE].total_cmp(&a[SCORE]));
    let mut text = format!(": {}", count(rows.len(), "detection"));
    for row in rows.iter().take(DETECTIONS_LISTED) {
        let corners = list(row.iter().skip(BOX).map(|corner| format!("{corner:.3}")));
        let class = class_name(row[CLASS] as usize, labels);
        _ = write!(text, "\n  {:.4}  image {}  box {corners}  {class}", row[SCORE], row[IMAGE]);
    }
    if rows.len() > DETECTIONS_LISTED {
        text += "\n  … and weaker ones";
    }
    text
}

fn best_classes(values: &[f32], classes: usize, labels: &[String]) -> String {
    let mut text = String::new();
    for (item, scores) in values.chunks(classes).enumerate() {
        let mut order: Vec<usize> = (0..classes).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let prefix = if values.len() > classes { format!("item {item}  ") } else { String::new() };
        for class in order.into_iter().take(CLASSES_LISTED) {
            _ = write!(text, "\n  {prefix}{:.4}  {}", scores[class], class_name(class, labels));
        }
    }
    text
}

fn range(values: &[f32]) -> String {
    let least = values.iter().copied().fold(f32::NAN, f32::min);
    let most = values.iter().copied().fold(f32::NAN, f32::max);
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    format!(": min {least}, mean {}, max {most}", mean as f32)
}

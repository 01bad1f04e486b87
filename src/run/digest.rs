//! A few lines about a blob: its best classes, its detections, or its range.

use std::fmt::Write;
use std::path::Path;

use ndarray::ArrayViewD;

use crate::Result;
use crate::files::read_text;
use crate::words::{count, list, printable};

const CLASSES_LISTED: usize = 5;
const DETECTIONS_LISTED: usize = 20;

/// Reads class names, one to a line, starting with class 0.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path, 64_000_000)?;
    Ok(String::from_utf8_lossy(&text)
        .replace("\r\n", "\n")
        .split(['\n', '\r'])
        .map(|line| line.trim().to_owned())
        .collect())
}

/// What `caffe2onnx run` prints for a blob.
pub fn digest(name: &str, blob: ArrayViewD<f32>, labels: &[String]) -> String {
    let label = |class: usize| labels.get(class).map(|label| format!(" {}", printable(label))).unwrap_or_default();
    let (values, mut out) =
        (blob.iter().copied().collect::<Vec<_>>(), format!("{} {}", printable(name), list(blob.shape())));
    match *blob.shape() {
        [1, 1, _, 7] => {
            let mut rows: Vec<_> = values.chunks(7).filter(|row| row[2] > 0.0).collect();
            rows.sort_by(|a, b| b[2].total_cmp(&a[2]));
            _ = write!(out, ": {}", count(rows.len(), "detection"));
            for row in rows.iter().take(DETECTIONS_LISTED) {
                let corners = list(row[3..].iter().map(|corner| format!("{corner:.3}")));
                _ = write!(
                    out,
                    "\n  {:.4}  image {}  box {corners}  class {}{}",
                    row[2],
                    row[0],
                    row[1],
                    label(row[1] as usize)
                );
            }
            rows.get(DETECTIONS_LISTED).into_iter().for_each(|_| _ = write!(out, "\n  … and weaker ones"));
        }
        [items @ 1..=16, classes @ (2..), ..] if items * classes == values.len() => {
            for (item, scores) in values.chunks(classes).enumerate() {
                let mut order: Vec<usize> = (0..classes).collect();
                order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
                let prefix = if items > 1 { format!("item {item}  ") } else { String::new() };
                for class in order.into_iter().take(CLASSES_LISTED) {
                    _ = write!(out, "\n  {prefix}{:.4}  class {class}{}", scores[class], label(class));
                }
            }
        }
        _ if values.len() <= 8 => _ = write!(out, ": {}", list(&values)),
        _ => {
            let (least, most) =
                (values.iter().copied().fold(f32::NAN, f32::min), values.iter().copied().fold(f32::NAN, f32::max));
            let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
            _ = write!(out, ": min {least}, mean {}, max {most}", mean as f32);
        }
    }
    out
}

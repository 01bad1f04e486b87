//! A net as a Graphviz drawing.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::info::Inspection;
use crate::words::{join, list, printable};

/// Lines of text as one DOT string. In a label, `\` starts an escape and `&` an entity.
fn quoted(lines: &[&str]) -> String {
    let escape = |line: &&str| printable(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", join(lines.iter().filter(|line| !line.is_empty()).map(escape), "\\n"))
}

impl Inspection {
    /// The graph in Graphviz's DOT language, with unsupported layers in red.
    pub fn to_dot(&self) -> String {
        let mut out = format!("digraph {} {{\n  node [shape=box];\n", quoted(&[&self.name]));
        let mut writers = FxHashMap::default();
        // In a Caffe net the inputs are layers too.
        for (index, input) in self.inputs.iter().enumerate().filter(|_| self.kind == "onnx") {
            _ = writeln!(out, "  input{index} [shape=ellipse, label={}];", quoted(&[&input.name]));
            writers.insert(&input.name, (format!("input{index}"), input));
        }
        for (index, layer) in self.layers.iter().enumerate() {
            let parameters = join(layer.parameters.iter().map(|(name, value)| format!("{name} {value}")), ", ");
            let colour = if layer.problem.is_some() { ", color=red" } else { "" };
            let label = quoted(&[&layer.name, &layer.kind, &parameters, layer.problem.as_deref().unwrap_or_default()]);
            _ = writeln!(out, "  layer{index} [label={label}{colour}];");
            for (writer, blob) in layer.bottoms.iter().filter_map(|bottom| writers.get(bottom)) {
                let shape = blob.shape.as_ref().map(list).unwrap_or_default();
                _ = writeln!(out, "  {writer} -> layer{index} [label={}];", quoted(&[&blob.name, &shape]));
            }
            writers.extend(layer.tops.iter().map(|top| (&top.name, (format!("layer{index}"), top))));
        }
        out + "}"
    }
}

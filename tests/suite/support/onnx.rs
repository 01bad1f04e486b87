//! Writes ONNX files from a short notation, through protobuf's own text format and not through our writer.

use std::path::Path;
use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

pub fn model_type() -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| protox::Compiler::new(["proto"]).unwrap().open_file("onnx.proto").unwrap().descriptor_pool());
    POOL.get_message_by_name("onnx.ModelProto").unwrap()
}

pub fn decode(path: &Path) -> DynamicMessage {
    DynamicMessage::decode(model_type(), &std::fs::read(path).unwrap()[..]).unwrap()
}

pub fn from_text(text: &str) -> Vec<u8> {
    DynamicMessage::parse_text_format(model_type(), text).unwrap().encode_to_vec()
}

pub fn model(opset: i64, lines: &str) -> Vec<u8> {
    from_text(&format!("ir_version: 8 opset_import {{ version: {opset} }} graph {{ {} }}", graph(lines)))
}

/// The text of a graph, from lines such as these:
///
/// ```text
/// in x 2 N 4            a float input; `lengths` makes an int32 one
/// out y 2 N 4
/// ints axes 1 2         an int64 list
/// float low -2.5        a scalar
/// noise w 2 3           a float initializer of that shape
/// y,z = Op x w : name=1 other=[1,2] word=text
/// raw FIELD { … }       anything else, in text format
/// ```
pub fn graph(lines: &str) -> String {
    let declare = |side: &str, kind: u8, name: &str, sizes: &[&str]| {
        let dim = |size: &&str| {
            if size.parse::<i64>().is_ok() {
                format!("dim {{ dim_value: {size} }}")
            } else {
                format!("dim {{ dim_param: '{size}' }}")
            }
        };
        format!(
            "{side} {{ name: '{name}' type {{ tensor_type {{ elem_type: {kind} shape {{ {} }} }} }} }}",
            sizes.iter().map(dim).collect::<String>()
        )
    };
    let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => String::new(),
        ["raw", ref rest @ ..] => rest.join(" "),
        ["in", name, ref sizes @ ..] => declare("input", 1, name, sizes),
        ["lengths", name, ref sizes @ ..] => declare("input", 6, name, sizes),
        ["out", name, ref sizes @ ..] => declare("output", 1, name, sizes),
        ["ints", name, ref values @ ..] => format!(
            "initializer {{ name: '{name}' data_type: 7 dims: {} int64_data: [{}] }}",
            values.len(),
            values.join(",")
        ),
        ["float", name, value] => format!("initializer {{ name: '{name}' data_type: 1 float_data: {value} }}"),
        ["noise", name, ref sizes @ ..] => {
            let values = super::noise(&sizes.iter().map(|size| size.parse().unwrap()).collect::<Vec<_>>());
            let values: Vec<_> = values.iter().map(|value| value.abs() - name.len() as f32 % 2.0 * 0.5).collect();
            format!("initializer {{ name: '{name}' data_type: 1 dims: [{}] float_data: {values:?} }}", sizes.join(","))
        }
        [outputs, "=", op, ref rest @ ..] => {
            let mut halves = rest.split(|word| *word == ":");
            let inputs: Vec<_> = halves.next().unwrap().iter().map(|name| name.trim_matches('_')).collect();
            let attributes: String = halves.flatten().map(|pair| attribute(pair)).collect();
            format!(
                "node {{ op_type: '{op}' input: {inputs:?} output: {:?} {attributes} }}",
                outputs.split(',').collect::<Vec<_>>()
            )
        }
        _ => panic!("cannot read {line:?}"),
    };
    format!("name: 'g' {}", lines.lines().map(entry).collect::<Vec<_>>().join("\n"))
}

fn attribute(pair: &str) -> String {
    let (name, value) = pair.split_once('=').unwrap();
    let typed = match value {
        _ if value.starts_with("['") => format!("type: STRINGS strings: {value}"),
        _ if value.starts_with('[') && value.contains('.') => format!("type: FLOATS floats: {value}"),
        _ if value.starts_with('[') => format!("type: INTS ints: {value}"),
        _ if value.parse::<i64>().is_ok() => format!("type: INT i: {value}"),
        _ if value.parse::<f32>().is_ok() => format!("type: FLOAT f: {value}"),
        _ => format!("type: STRING s: '{value}'"),
    };
    format!("attribute {{ name: '{name}' {typed} }}")
}

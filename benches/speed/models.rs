//! The benchmark's own models: well-known architectures with random weights.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, int64, string};

/// A prototxt under construction. Each layer reads the one before it, unless it says otherwise.
pub struct Text {
    text: String,
    count: usize,
    top: String,
}

impl Text {
    fn new(shape: [usize; 4]) -> Self {
        Self { text: format!("input: 'data' input_shape {{ dim: {shape:?} }}\n"), count: 0, top: "data".into() }
    }

    fn layer(&mut self, kind: &str, rest: &str) -> &mut Self {
        self.count += 1;
        let name = format!("{}{}", kind.to_lowercase(), self.count);
        let top = if ["BatchNorm", "Scale", "ReLU"].contains(&kind) { self.top.clone() } else { name.clone() };
        _ = writeln!(
            self.text,
            "layer {{\n  name: '{name}'\n  type: '{kind}'\n  bottom: '{}'\n  top: '{top}'\n  {rest}\n}}",
            self.top
        );
        self.top = top;
        self
    }

    fn conv(&mut self, outputs: usize, kernel: usize, stride: usize, group: usize) -> &mut Self {
        let fields =
            format!("num_output: {outputs} kernel_size: {kernel} stride: {stride} pad: {} group: {group}", kernel / 2);
        self.layer("Convolution", &format!("convolution_param {{ {fields} }}"))
    }

    fn normalised(&mut self) -> &mut Self {
        self.layer("BatchNorm", "").layer("Scale", "scale_param { bias_term: true }")
    }

    fn relu(&mut self) -> &mut Self {
        self.layer("ReLU", "")
    }

    fn pool(&mut self, fields: &str) -> &mut Self {
        self.layer("Pooling", &format!("pooling_param {{ {fields} }}"))
    }

    fn dense(&mut self, outputs: usize) -> &mut Self {
        self.layer("InnerProduct", &format!("inner_product_param {{ num_output: {outputs} }}"))
    }

    fn classes(&mut self) -> String {
        std::mem::take(&mut self.dense(1000).layer("Softmax", "").text)
    }
}

pub fn resnet(blocks: [usize; 4]) -> String {
    let mut net = Text::new([1, 3, 224, 224]);
    net.conv(64, 7, 2, 1).normalised().relu().pool("kernel_size: 3 stride: 2");
    for (stage, count) in blocks.into_iter().enumerate() {
        for block in 0..count {
            let width = 64 << stage;
            let stride = if block == 0 && stage > 0 { 2 } else { 1 };
            let input = net.top.clone();
            let shortcut =
                if block == 0 { net.conv(4 * width, 1, stride, 1).normalised().top.clone() } else { input.clone() };
            net.top = input;
            net.conv(width, 1, stride, 1).normalised().relu().conv(width, 3, 1, 1).normalised().relu();
            net.conv(4 * width, 1, 1, 1).normalised().layer("Eltwise", &format!("bottom: '{shortcut}'")).relu();
        }
    }
    net.pool("pool: AVE global_pooling: true").classes()
}

/// VGG-16 with `hidden` units in its inner products, of which the original has 4,096.
pub fn vgg(hidden: usize) -> String {
    let mut net = Text::new([1, 3, 224, 224]);
    for (width, count) in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)] {
        (0..count).for_each(|_| _ = net.conv(width, 3, 1, 1).relu());
        net.pool("kernel_size: 2 stride: 2");
    }
    net.dense(hidden).relu().dense(hidden).relu().classes()
}

pub fn mobilenet() -> String {
    let mut net = Text::new([1, 3, 224, 224]);
    let mut width = 32;
    net.conv(width, 3, 2, 1).normalised().relu();
    for (index, next) in [64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024].into_iter().enumerate() {
        let stride = if index > 0 && next > width { 2 } else { 1 };
        net.conv(width, 3, stride, width).normalised().relu().conv(next, 1, 1, 1).normalised().relu();
        width = next;
    }
    net.pool("pool: AVE global_pooling: true").classes()
}

/// About `layers` tiny layers in a row.
pub fn chain(layers: usize) -> String {
    let mut net = Text::new([1, 3, 8, 8]);
    (0..layers / 4).for_each(|_| _ = net.conv(4, 3, 1, 1).normalised().relu());
    net.pool("pool: AVE global_pooling: true").dense(10).text.clone()
}

/// Tiny residual blocks of five layers each.
pub fn residual_blocks(count: usize) -> String {
    let mut net = Text::new([1, 4, 8, 8]);
    for _ in 0..count {
        let shortcut = format!("bottom: '{}'", net.top);
        net.conv(4, 3, 1, 1).normalised().layer("Eltwise", &shortcut).relu();
    }
    net.text
}

/// An LSTM of four units, which is unrolled.
pub fn lstm(steps: usize) -> String {
    format!(
        "input: 'data' input_shape {{ dim: [{steps}, 1, 4] }} input: 'markers' input_shape {{ dim: [{steps}, 1] }}
         layer {{ name: 'lstm' type: 'LSTM' bottom: 'data' bottom: 'markers' top: 'lstm'
                  recurrent_param {{ num_output: 4 }} }}"
    )
}

/// Writes the model into `folder`, unless it is there already, and gives its prototxt and caffemodel.
pub fn make(folder: &Path, name: &str, text: &str) -> caffe2onnx::Result<[PathBuf; 2]> {
    let [prototxt, caffemodel] =
        ["prototxt", "caffemodel"].map(|extension| folder.join(name).with_extension(extension));
    if caffemodel.exists() && fs::read_to_string(&prototxt).is_ok_and(|earlier| earlier == text) {
        return Ok([prototxt, caffemodel]);
    }
    fs::create_dir_all(folder)?;
    fs::write(&prototxt, text)?;
    let mut file = BufWriter::with_capacity(1 << 20, File::create(&caffemodel)?);
    let mut state = 1u32;
    for layer in caffe2onnx::inspect(&[&prototxt], &Default::default(), false)?.remove(0).layers {
        let mut record = Vec::new();
        string::encode(1, &layer.name, &mut record);
        string::encode(2, &layer.kind, &mut record);
        for weight in &layer.weights {
            let reach =
                if weight.shape.len() > 1 { (3.0 * weight.shape[0] as f32 / weight.count as f32).sqrt() } else { 0.1 };
            let middle = if ["BatchNorm", "Scale"].contains(&&*layer.kind) { 0.7 } else { 0.0 };
            let mut dims = Vec::new();
            let mut shape = Vec::new();
            let len = weight.count * 4;
            int64::encode_packed(1, &weight.shape, &mut dims);
            start_field(7, dims.len() as u64, &mut shape);
            start_field(7, (shape.len() + dims.len() + 1 + encoded_len_varint(len)) as u64 + len, &mut record);
            start_field(5, len, &mut record);
            for _ in 0..weight.count {
                state = state.wrapping_mul(1664525).wrapping_add(1013904223);
                record.extend((middle + reach * (state as i32 as f32 / i32::MAX as f32)).to_le_bytes());
            }
            record.extend([shape, dims].concat());
        }
        let mut head = Vec::new();
        start_field(100, record.len() as u64, &mut head);
        file.write_all(&head).and_then(|()| file.write_all(&record))?;
    }
    file.flush().and_then(|()| file.get_ref().sync_all())?;
    Ok([prototxt, caffemodel])
}

fn start_field(number: u32, len: u64, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(len, out);
}

//! The operations that networks are made of.

use super::{Attrs, Builder, Var};
use crate::graph::{Attr, DType, Dim, Value};

/// Sequences up to this length are unrolled, which every engine can run. Longer or dynamic ones use Scan.
const MAX_UNROLLED: i64 = 2048;
/// Nor is anything unrolled into a graph of this many values, as a few lines of text could ask for gigabytes.
const MAX_VALUES_TO_UNROLL: usize = 500_000;

/// A sliding window, with one entry per spatial axis.
#[derive(Clone, Debug)]
pub struct Window {
    pub kernel: Vec<i64>,
    pub stride: Vec<i64>,
    pub dilation: Vec<i64>,
    pub pad_before: Vec<i64>,
    pub pad_after: Vec<i64>,
    /// Whether the engine pads as TensorFlow's SAME does, by the input's size. The pads above then give the output's
    /// size only.
    pub pads_to_same: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    Max,
    /// The divisor counts the padding.
    AverageWithPadding,
    AverageOfInside,
}

impl Window {
    /// With no dilation, and the same padding on both sides.
    pub fn new(kernel: &[i64], stride: &[i64], pad: &[i64]) -> Self {
        Self {
            kernel: kernel.to_vec(),
            stride: stride.to_vec(),
            dilation: vec![1; kernel.len()],
            pad_before: pad.to_vec(),
            pad_after: pad.to_vec(),
            pads_to_same: false,
        }
    }

    pub fn is_dilated(&self) -> bool {
        self.dilation.iter().any(|&dilation| dilation > 1)
    }

    /// The kernel's reach along an axis.
    pub fn extent(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1).saturating_mul(self.dilation[axis]).saturating_add(1)
    }

    fn attrs(&self) -> Attrs {
        let padding = if self.pads_to_same {
            ("auto_pad", Attr::Text("SAME_UPPER".into()))
        } else {
            ("pads", Attr::Ints([&self.pad_before[..], &self.pad_after].concat()))
        };
        vec![("kernel_shape", Attr::Ints(self.kernel.clone())), ("strides", Attr::Ints(self.stride.clone())), padding]
    }
}

impl<'g> Var<'g> {
    fn convolve(self, op: &'static str, weight: Self, bias: Option<Self>, window: &Window, group: i64) -> Self {
        let mut attrs = window.attrs();
        attrs.extend([("dilations", Attr::Ints(window.dilation.clone())), ("group", Attr::Int(group))]);
        self.g.emit(op, &[self, weight, bias.unwrap_or(self.g.absent())], attrs)
    }

    /// This tensor with the window's padding made of `value`, and the window without padding.
    pub fn padded_for(self, window: &Window, value: f32) -> (Self, Window) {
        let [before, after] =
            [&window.pad_before, &window.pad_after].map(|pads| pads.iter().map(Dim::from).collect::<Vec<_>>());
        let none = vec![0; before.len()];
        (self.pad(&before, &after, value), Window { pad_before: none.clone(), pad_after: none, ..window.clone() })
    }

    pub fn conv(self, weight: Self, bias: Option<Self>, window: &Window, group: i64) -> Self {
        self.convolve("Conv", weight, bias, window, group)
    }

    pub fn conv_transpose(self, weight: Self, bias: Option<Self>, window: &Window, group: i64) -> Self {
        self.convolve("ConvTranspose", weight, bias, window, group)
    }

    /// Always rounds the size down: engines disagree about `ceil_mode`. Only a maximum may be dilated.
    pub fn pool(self, kind: Pool, window: &Window) -> Self {
        let mut attrs = window.attrs();
        if kind == Pool::Max {
            if window.is_dilated() {
                attrs.push(("dilations", Attr::Ints(window.dilation.clone())));
            }
            return self.g.emit("MaxPool", &[self], attrs);
        }
        attrs.push(("count_include_pad", Attr::Int((kind == Pool::AverageWithPadding).into())));
        self.g.emit("AveragePool", &[self], attrs)
    }

    /// The maxima, and their positions counted through the whole tensor.
    pub fn max_pool_with_positions(self, window: &Window) -> (Self, Self) {
        let outputs = self.g.emit_all("MaxPool", &[self], window.attrs(), 2);
        (outputs[0], outputs[1])
    }

    /// `x·Wᵀ + b` on the last axis; `x·W + b` if the weight is stored `inputs_first`.
    pub fn linear(self, weight: Self, bias: Option<Self>, inputs_first: bool) -> Self {
        let last = self.rank().saturating_sub(1);
        let inputs = [self.merge_axes(0, last), weight, bias.unwrap_or(self.g.absent())];
        let product = self.g.emit("Gemm", &inputs, vec![("transB", Attr::Int((!inputs_first).into()))]);
        product.reshape(&self.shape_with(last, product.dim(1)))
    }

    /// `scale · (x − mean) / √(variance + epsilon) + shift` for each channel.
    pub fn batch_norm(self, [scale, shift, mean, variance]: [Self; 4], epsilon: f32) -> Self {
        self.g.emit(
            "BatchNormalization",
            &[self, scale, shift, mean, variance],
            vec![("epsilon", Attr::Float(epsilon))],
        )
    }

    /// Local response normalisation across channels.
    pub fn lrn(self, size: i64, alpha: f32, beta: f32, bias: f32) -> Self {
        let floats = [("alpha", alpha), ("beta", beta), ("bias", bias)].map(|(name, value)| (name, Attr::Float(value)));
        self.g.emit("LRN", &[self], floats.into_iter().chain([("size", Attr::Int(size))]).collect())
    }

    /// An LSTM from a zero state over (T, N, I), giving (T, N, U). Gates are ordered input, output, forget, candidate.
    pub fn lstm(self, input_weight: Self, recurrent_weight: Self, bias: Self, units: i64) -> Self {
        let inputs = [self, input_weight, recurrent_weight, bias];
        self.g.emit("LSTM", &inputs, vec![("hidden_size", Attr::Int(units))]).squeeze(1)
    }

    /// Greedy suppression among these boxes (G, K, 4), by `scores` (G, 1, K). A box is dropped if its overlap with a
    /// better one is above `overlap`, or its score is negative: OpenCV takes no lower threshold. Gives rows of (g, 0, k).
    pub fn suppress(self, scores: Self, most: i64, overlap: f32) -> Self {
        let g = self.g;
        let limits = [g.integers(&[most]), g.floats(&[1], &[overlap]), g.floats(&[1], &[0.0])];
        g.emit("NonMaxSuppression", &[&[self, scores], &limits[..]].concat(), vec![])
    }
}

impl Builder {
    /// Runs `step(states, items)` along the first axis of `sequences`. It returns the new states and one output.
    /// Gives the last states, and the outputs stacked.
    pub fn scan<'g>(
        &'g self,
        mut states: Vec<Var<'g>>,
        sequences: &[Var<'g>],
        step: impl Fn(&[Var<'g>], &[Var<'g>]) -> (Vec<Var<'g>>, Var<'g>),
    ) -> (Vec<Var<'g>>, Var<'g>) {
        let length = sequences[0].dim(0);
        let item_shape = |sequence: &Var| sequence.shape().into_iter().skip(1).collect::<Vec<_>>();
        let has_room = self.values().len() < MAX_VALUES_TO_UNROLL;
        if has_room && let Some(length @ 1..=MAX_UNROLLED) = length.known() {
            let mut outputs = Vec::new();
            for at in 0..length {
                let at = self.scalar(DType::INT64, at as f32);
                let output;
                (states, output) = step(&states, &sequences.iter().map(|all| all.gather(0, at)).collect::<Vec<_>>());
                outputs.push(output.unsqueeze(&[0]));
            }
            return (states, self.concat(&outputs, 0));
        }

        let mut shapes = Vec::new();
        let body = self.subgraph(|| {
            let input = |name, shape| self.input(&self.scoped(name), DType::FLOAT, shape);
            let carried: Vec<_> = states.iter().map(|state| input("state", state.shape())).collect();
            let items: Vec<_> = sequences.iter().map(|sequence| input("item", item_shape(sequence))).collect();
            let (mut outputs, output) = step(&carried, &items);
            shapes =
                outputs.iter().map(|state| state.shape()).chain([[vec![length], output.shape()].concat()]).collect();
            outputs.push(output);
            ([carried, items].concat(), outputs)
        });
        let attrs = vec![("body", Attr::Graph(Box::new(body))), ("num_scan_inputs", Attr::Int(sequences.len() as i64))];
        let mut outputs = self.emit_all("Scan", &[&states, sequences].concat(), attrs, shapes.len());
        for (output, shape) in outputs.iter().zip(shapes) {
            let value =
                Value { name: self.scoped("Scan"), dtype: DType::FLOAT, shape: Some(shape), ..Value::default() };
            self.edit(|values, _| values[output.id] = value);
        }
        let stacked = outputs.pop().unwrap_or(self.absent());
        (outputs, stacked)
    }
}

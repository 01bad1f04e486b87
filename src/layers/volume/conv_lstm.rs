//! agethen/ConvLSTM-for-Caffe's ConvLSTM (conv_lstm_layer.cpp), over (time, sequence, channels, height, width).
//!
//! With the marker m, `Wx∗x + Wh∗(m·h) + b` splits along the channels into i, f, o and g. Then
//! `c′ = m·σ(f + Pf·c)·c + σ(i + Pi·c)·tanh(g)` and `h′ = σ(o + Po·c)·tanh(c′)`.
//! All three peepholes read the old cell, and without the marker.

use crate::Result;
use crate::caffe::proto::{
    ConvolutionParameter, FillerParameter, LstmConvolutionFields, LstmDebugParameter, RecurrentParameter,
};
use crate::graph::{DType, Dim, Var, Window};
use crate::layers::context::{divided, fixed, positive, shapes_agree};
use crate::layers::stock::{conv, recurrent};
use crate::layers::{Layer, Tops};

/// A convolution that gives all four gates, and keeps the height and the width.
struct Gates<'g> {
    weight: Var<'g>,
    window: Window,
    group: i64,
}

impl<'g> Gates<'g> {
    fn take(layer: &Layer<'g>, role: &str, p: &ConvolutionParameter, channels: &Dim) -> Result<Self> {
        // The `_h` and `_w` fields do not reach the fork's convolutions.
        let lists = ConvolutionParameter {
            kernel_size: p.kernel_size.clone(),
            stride: p.stride.clone(),
            pad: p.pad.clone(),
            dilation: p.dilation.clone(),
            ..ConvolutionParameter::default()
        };
        let window = conv::window(&lists, 2)?;
        let keeps_size =
            |axis: usize| window.stride[axis] == 1 && 2 * window.pad_before[axis] + 1 == window.extent(axis);
        ensure!((0..2).all(keeps_size), "`lstm_conv_param` must keep the height and the width");
        let group = positive("group", p.group())?;
        let outputs = 4 * positive("num_output", p.num_output())?;
        divided("four times num_output", &outputs.into(), "group", group)?;
        let inputs = fixed(&divided("the number of channels", channels, "group", group)?)?;
        let dims = [outputs, inputs, window.kernel[0], window.kernel[1]];
        Ok(Self { weight: layer.weight(role, &dims, p.weight_filler.as_ref())?, window, group })
    }

    fn of(&self, x: Var<'g>, bias: Option<Var<'g>>) -> Var<'g> {
        x.conv(self.weight, bias, &self.window, self.group)
    }
}

/// What a step needs besides its input.
struct Cell<'g> {
    recurrent: Gates<'g>,
    bias: Var<'g>,
    /// For the input, forget and output gates, or none.
    peepholes: Vec<Var<'g>>,
}

impl<'g> Cell<'g> {
    /// The new output and cell. `drive` is what the inputs add to the gates.
    fn step(&self, output: Var<'g>, cell: Var<'g>, keep: Var<'g>, drive: Option<Var<'g>>) -> [Var<'g>; 2] {
        let mut sums = self.recurrent.of(output * keep, Some(self.bias));
        if let Some(drive) = drive {
            sums = sums + drive;
        }
        let units = cell.dim(1);
        let mut gates = sums.parts(1, dims![units, units, units, units]);
        for (gate, &peephole) in gates.iter_mut().zip(&self.peepholes) {
            *gate = *gate + cell * peephole;
        }
        let [input, forget, output, candidate] = gates;
        let cell = forget.apply("Sigmoid") * keep * cell + input.apply("Sigmoid") * candidate.apply("Tanh");
        [output.apply("Sigmoid") * cell.apply("Tanh"), cell]
    }
}

pub fn conv_lstm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let options = layer.param::<LstmDebugParameter>();
    if !options.expose.is_empty() {
        return Err(error!(Unsupported: "it makes tops of its inner blobs with `expose`")
            .remedy("remove that field, and the tops that it adds after the first"));
    }
    let is_exposed = layer.param::<RecurrentParameter>().expose_hidden();
    let state_count = if is_exposed { 2 } else { 0 };
    let input_count = layer.bottoms.len().saturating_sub(state_count);
    ensure!((2..=3).contains(&input_count), "it takes {} or {} `bottom`", state_count + 2, state_count + 3);
    let has_static_input = input_count == 3;
    ensure!(!(has_static_input && options.ignore_x()), "`ignore_x` allows no static input");

    let [for_input, for_state] = convolutions(layer)?;
    let [steps, batch, _, height, width] = layer.shape(0)?;
    let state = dims![batch, positive("num_output", for_state.num_output())?, height, width];
    let mut sequences = vec![recurrent::markers(layer)?.reshape(&dims![steps, batch, 1, 1, 1])];
    if !options.ignore_x() {
        sequences.push(drive(layer, &for_input, has_static_input)?);
    }

    skip_placeholders(layer)?;
    let cell = Cell {
        recurrent: Gates::take(layer, "recurrent_weight", &for_state, &state[1])?,
        bias: layer.weight("bias", &[4 * fixed(&state[1])?], for_state.bias_filler.as_ref())?,
        peepholes: peepholes(layer, &options, &state)?,
    };
    skip_placeholders(layer)?;

    let first = first_states(layer, input_count, &state)?;
    let (last, outputs) = layer.g.scan(first, &sequences, |states, items| {
        let [output, cell] = cell.step(states[0], states[1], items[0], items.get(1).copied());
        (vec![output, cell], output)
    });
    let mut tops = vec![outputs];
    if is_exposed {
        tops.extend(last.iter().map(|state| state.unsqueeze(&[0])));
    }
    Ok(tops)
}

/// The `lstm_conv_param` for the input, and that for the state.
fn convolutions(layer: &Layer) -> Result<[ConvolutionParameter; 2]> {
    let blocks: Vec<ConvolutionParameter> = layer.parameters.get().all().collect();
    let first_serves = layer.param::<LstmConvolutionFields>();
    let chosen = match (&blocks[..], first_serves.r#type()) {
        ([input, state], "input") | ([state, input], "hidden") => [input.clone(), state.clone()],
        ([_], "input" | "hidden") => bail!("`lstm_conv_param` must be given for both the input and the hidden state"),
        ([both] | [both, _], _) => [both.clone(), both.clone()],
        _ => bail!("`lstm_conv_param` must be given once or twice"),
    };
    ensure!(chosen[0].num_output == chosen[1].num_output, "both `lstm_conv_param` must have one num_output");
    ensure!(chosen[1].bias_term(), "the fork cannot run it without a `bias_term`");
    Ok(chosen)
}

/// What the inputs add to the gates, as (time, sequence, 4 × units, height, width).
fn drive<'g>(layer: &Layer<'g>, p: &ConvolutionParameter, has_static_input: bool) -> Result<Var<'g>> {
    let [steps, batch, channels, height, width] = layer.shape(0)?;
    let frames = Gates::take(layer, "input_weight", p, &channels)?.of(layer.x().merge_axes(0, 2), None);
    let shape = dims![steps, batch, frames.dim(1), height, width];
    let drive = frames.reshape(&shape);
    if !has_static_input {
        return Ok(drive);
    }
    let image = layer.bottoms[2];
    let fits = shapes_agree(&image.shape(), &dims![1, batch, image.dim(2), height, width])?;
    ensure!(fits, "the static input {} must be [1, {batch}, C, {height}, {width}]", layer.describe(2));
    let constant = Gates::take(layer, "static_weight", p, &image.dim(2))?.of(image.merge_axes(0, 2), None);
    Ok((drive + constant).assume(&shape))
}

/// The fork has two unused blobs on each side of those of the steps.
fn skip_placeholders(layer: &Layer) -> Result<()> {
    let zero = FillerParameter { value: Some(0.0), ..FillerParameter::default() };
    for _ in 0..2 {
        layer.blob("placeholder", &[1], Some(&zero))?;
    }
    Ok(())
}

/// Each covers some axes of (1, sequence, units, height, width), and is shared along the rest.
fn peepholes<'g>(layer: &Layer<'g>, options: &LstmDebugParameter, state: &[Dim; 4]) -> Result<Vec<Var<'g>>> {
    if options.disable_hadamard() {
        return Ok(Vec::new());
    }
    let start = options.axis_hadamard() as usize;
    let end = start.saturating_add(options.num_axes_hadamard() as usize);
    ensure!(end <= 5, "`axis_hadamard` and num_axes_hadamard reach beyond the five axes of the state");
    let whole = [&dims![1][..], state].concat();
    let mut shape = dims![1, 1, 1, 1, 1];
    shape[start..end].clone_from_slice(&whole[start..end]);
    let stored = shape[start..end].iter().map(fixed).collect::<Result<Vec<_>>>()?;
    let roles = ["input_peephole", "forget_peephole", "output_peephole"];
    roles.into_iter().map(|role| Ok(layer.weight(role, &stored, None)?.reshape(&shape[1..]))).collect()
}

/// The output and the cell before the first step: the bottoms from `first_bottom` on, or zeros.
fn first_states<'g>(layer: &Layer<'g>, first_bottom: usize, state: &[Dim; 4]) -> Result<Vec<Var<'g>>> {
    if first_bottom == layer.bottoms.len() {
        layer.note("every call starts from a zero state; to carry it between calls, set expose_hidden");
        return Ok(vec![layer.g.filled(DType::FLOAT, 0.0, state); 2]);
    }
    let [batch, units, height, width] = state;
    let given = |index: usize| {
        let fits = shapes_agree(&layer.bottoms[index].shape(), &dims![1, batch, units, height, width])?;
        ensure!(fits, "the state {} must be [1, {batch}, {units}, {height}, {width}]", layer.describe(index));
        Ok(layer.bottoms[index].reshape(state))
    };
    (first_bottom..layer.bottoms.len()).map(given).collect()
}

//! Recurrent layers, over (time, sequence, features).
//!
//! Caffe's markers can reset any sequence at any step, which ONNX's LSTM and RNN cannot, so the steps are spelt out.

use crate::Result;
use crate::caffe::proto::RecurrentParameter;
use crate::graph::{DType, Var};
use crate::layers::context::{agree, fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

/// The new output and cell, from gates in the order input, forget, output, candidate.
/// `keep` is 0 for a sequence that starts here, and else 1.
fn lstm_cell<'g>(gates: Var<'g>, cell: Var<'g>, keep: Var<'g>) -> [Var<'g>; 2] {
    let axis = gates.rank().saturating_sub(1);
    let units = cell.dim(cell.rank().saturating_sub(1));
    let [switches, candidate] = gates.parts(axis, dims![&units * 3, units]);
    let [input, forget, output] = switches.apply("Sigmoid").parts(axis, dims![units, units, units]);
    let cell = forget * keep * cell + input * candidate.apply("Tanh");
    [output * cell.apply("Tanh"), cell]
}

/// The outputs of all steps, then the last output and cell.
pub fn run_lstm<'g>(
    drive: Var<'g>,
    keep: Var<'g>,
    recurrent: Var<'g>,
    states: Vec<Var<'g>>,
) -> (Vec<Var<'g>>, Var<'g>) {
    drive.g.scan(states, &[drive, keep], |states, items| {
        let gates = items[0] + (states[0] * items[1]).linear(recurrent, None, false);
        let [output, cell] = lstm_cell(gates, states[1], items[1]);
        (vec![output, cell], output)
    })
}

/// The first bottom as (time, sequence, features), and the number of features.
pub fn sequences<'g>(layer: &Layer<'g>) -> Result<(Var<'g>, i64)> {
    layer.require_rank(0, 2)?;
    let x = layer.x().merge_axes(2, layer.x().rank());
    Ok((x, fixed(&x.dim(2))?))
}

/// The second bottom as (time, sequence, 1).
pub fn markers<'g>(layer: &Layer<'g>) -> Result<Var<'g>> {
    let shape = dims![layer.x().dim(0), layer.x().dim(1), 1, 1];
    let fits = shapes_agree(&layer.padded_shape(1)?, &shape)?;
    ensure!(fits, "{} must have one marker for each step and sequence of {}", layer.describe(1), layer.describe(0));
    Ok(layer.bottoms[1].reshape(&shape[..3]))
}

/// What BVLC's LSTM and RNN have in common.
struct Unrolled<'g> {
    p: RecurrentParameter,
    units: i64,
    /// What the inputs add to the gates at each step.
    drive: Var<'g>,
    keep: Var<'g>,
    recurrent: Var<'g>,
    initial: Vec<Var<'g>>,
}

impl<'g> Unrolled<'g> {
    fn new(layer: &Layer<'g>, gates: i64, state_count: usize) -> Result<Self> {
        let p = layer.param::<RecurrentParameter>();
        let (x, features) = sequences(layer)?;
        let units = positive("num_output", p.num_output())?;
        let batch = x.dim(1);
        let exposed = if p.expose_hidden() { state_count } else { 0 };
        let inputs = layer.bottoms.len().saturating_sub(exposed);
        ensure!((2..=3).contains(&inputs), "it takes {} or {} `bottom`", exposed + 2, exposed + 3);
        let weight = |role, size| layer.weight(role, &[gates * units, size], p.weight_filler.as_ref());

        let input_weight = weight("input_weight", features)?;
        let bias = layer.bias(true, gates * units, p.bias_filler.as_ref())?;
        let mut drive = x.linear(input_weight, bias, false);
        if inputs == 3 {
            layer.require_rank(2, 1)?;
            let constant = layer.bottoms[2].merge_axes(1, layer.bottoms[2].rank());
            ensure!(agree(&constant.dim(0), &batch)?, "{} must have one item for each sequence", layer.describe(2));
            let static_weight = weight("static_weight", fixed(&constant.dim(1))?)?;
            drive = (drive + constant.linear(static_weight, None, false)).assume(&drive.shape());
        }
        let recurrent = weight("recurrent_weight", units)?;

        let state = dims![batch, units];
        let given = |index: usize| {
            let fits = shapes_agree(&layer.bottoms[index].shape(), &dims![1, batch, units])?;
            ensure!(fits, "the state {} must be [1, {batch}, {units}]", layer.describe(index));
            Ok(layer.bottoms[index].reshape(&state))
        };
        let initial = if p.expose_hidden() {
            (inputs..layer.bottoms.len()).map(given).collect::<Result<_>>()?
        } else {
            layer.note("every call starts from a zero state; to carry it between calls, set expose_hidden");
            vec![layer.g.filled(DType::FLOAT, 0.0, &state); state_count]
        };
        Ok(Self { units, drive, keep: markers(layer)?, recurrent, initial, p })
    }

    fn tops(&self, y: Var<'g>, last: Vec<Var<'g>>) -> Tops<'g> {
        let mut tops = vec![y];
        if self.p.expose_hidden() {
            tops.extend(last.iter().map(|state| state.unsqueeze(&[0])));
        }
        Ok(tops)
    }
}

pub fn lstm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let net = Unrolled::new(layer, 4, 2)?;
    let (last, y) = run_lstm(net.drive, net.keep, net.recurrent, net.initial.clone());
    net.tops(y, last)
}

/// `h = tanh(W·x + R·h + b)`, `y = tanh(V·h + c)`
pub fn rnn<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let net = Unrolled::new(layer, 1, 1)?;
    let (last, hidden) = layer.g.scan(net.initial.clone(), &[net.drive, net.keep], |states, items| {
        // With the marker applied first, OpenVINO takes a Scan of this step for its own RNN, and gets it wrong.
        let hidden = (items[0] + states[0].linear(net.recurrent, None, false) * items[1]).apply("Tanh");
        (vec![hidden], hidden)
    });
    let weight = layer.weight("output_weight", &[net.units; 2], net.p.weight_filler.as_ref())?;
    let bias = layer.weight("output_bias", &[net.units], net.p.bias_filler.as_ref())?;
    net.tops(hidden.linear(weight, Some(bias), false).apply("Tanh"), last)
}

pub fn lstm_unit<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [_, batch, units] = layer.shape(0)?;
    let fit = layer.x().dim(0) == 1 && shapes_agree(&layer.bottoms[1].shape(), &dims![1, batch, &units * 4])?;
    ensure!(fit, "the cell {} and the gates {} must be [1, N, U] and [1, N, 4U]", layer.describe(0), layer.describe(1));
    let fits = shapes_agree(&layer.bottoms[2].shape(), &dims![1, batch])?;
    ensure!(fits, "the markers {} must be [1, {batch}]", layer.describe(2));
    let [output, cell] = lstm_cell(layer.bottoms[1], layer.x(), layer.bottoms[2].unsqueeze(&[2]));
    Ok(vec![cell, output])
}

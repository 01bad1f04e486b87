//! ncnn (pnnx 20261020) miscomputes a reversing Slice around an LSTM, and OpenCV 4 refuses it.
//!
//! `Concat(LSTM(x), reverse(LSTM(reverse(x))))` becomes one bidirectional LSTM. It spells out its zero states, which
//! OpenCV 4.5 needs.

use super::{data_input, replace};
use crate::Result;
use crate::files::Data;
use crate::graph::infer::Site;
use crate::graph::{Attr, DType, Tensor, ValueId};
use crate::passes::edit::Edit;

/// A forward LSTM from a zero state, with the default activations.
struct OneWay {
    x: ValueId,
    units: i64,
    /// W, R and B.
    weights: Vec<Tensor>,
}

pub fn run(edit: &mut Edit) -> Result<()> {
    let g = edit.g;
    for index in edit.find(&["Concat"]) {
        let Some([forward, backward]) = both_ways(edit, index) else { continue };
        edit.name_after(index, "");
        let x = g.var(forward.x);
        let mut inputs = vec![x];
        for (at, name) in ["input_weight", "recurrent_weight", "bias"].into_iter().enumerate() {
            let first = &forward.weights[at];
            let dims = [&[2], &first.dims[1..]].concat();
            let both = Data::joined([first.data.clone(), backward.weights[at].data.clone()]);
            inputs.push(g.named_constant(name, first.derived(dims, both)));
        }
        if let Some(batch) = x.dim(1).known() {
            let zeros = Data::filled(0.0, (2 * batch * forward.units) as u64);
            let state = Tensor::new(DType::FLOAT, vec![2, batch, forward.units], zeros);
            inputs.extend([
                g.absent(),
                g.named_constant("initial_h", state.clone()),
                g.named_constant("initial_c", state),
            ]);
        }
        let attrs = vec![("direction", Attr::Text("bidirectional".into())), ("hidden_size", Attr::Int(forward.units))];
        let sequences = g.emit_all("LSTM", &inputs, attrs, 3)[0].transpose(&[0, 2, 1, 3]);
        replace(edit, index, sequences.with("Reshape", g.integers(&[0, 0, 2 * forward.units])));
    }
    Ok(())
}

fn both_ways(edit: &Edit, index: usize) -> Option<[OneWay; 2]> {
    let concat = edit.node(index);
    let [first, second] = concat.inputs[..] else { return None };
    if !matches!(concat.int("axis"), Some(2 | -1)) || data_input(edit, index)?.rank() != 3 {
        return None;
    }
    edit.only_reader(second)?;
    let forward = one_way(edit, first)?;
    let backward = one_way(edit, before_reversal(edit, second)?)?;
    let are_alike = forward.weights.iter().zip(&backward.weights).all(|(a, b)| a.dims == b.dims);
    (are_alike && before_reversal(edit, backward.x)? == forward.x).then_some([forward, backward])
}

/// The LSTM that gives `y` once its axis of directions is squeezed out, if it serves nothing else.
fn one_way(edit: &Edit, y: ValueId) -> Option<OneWay> {
    let values = edit.g.values();
    edit.only_reader(y)?;
    let squeeze = edit.producer_if(y, "Squeeze")?;
    let squeezed = Site { node: squeeze, values: &values, opset: edit.g.opset() }.axes(1, 4).ok()??;
    edit.only_reader(squeeze.input(0))?;
    let lstm = edit.producer_if(squeeze.input(0), "LSTM")?;

    let is_plain = lstm.inputs.len() == 4 && lstm.attributes.len() == 1;
    let drops_states = lstm.outputs[1..].iter().all(|&state| edit.is_unread(state));
    if !(squeezed == [1] && is_plain && drops_states) {
        return None;
    }
    let units = lstm.int("hidden_size")?;
    let weights = lstm.inputs[1..].iter().map(|&id| values[id].constant().cloned()).collect::<Option<Vec<_>>>()?;
    let is_sound =
        weights.iter().all(|weight| weight.dims.first() == Some(&1)) && weights[1].dims.last() == Some(&units);
    let batch = edit.g.var(lstm.input(0)).dim(1).known().unwrap_or(1);
    let has_small_state = (1..=i32::MAX.into()).contains(&batch.saturating_mul(units));
    (is_sound && has_small_state).then_some(OneWay { x: lstm.input(0), units, weights })
}

/// The tensor that gives `y` when its first axis is reversed.
fn before_reversal(edit: &Edit, y: ValueId) -> Option<ValueId> {
    let slice = edit.producer_if(y, "Slice")?;
    let number = |input: usize| match edit.g.var(slice.input(input)).value().integers()?[..] {
        [number] => Some(number),
        _ => None,
    };
    let is_reversal = number(1)? == -1 && number(2)? <= i32::MIN.into() && number(3)? == 0 && number(4)? == -1;
    is_reversal.then_some(slice.input(0))
}

//! Lstm (tianzhi0549/CTPN, lstm_layer.cu), which has BVLC's formula with other weights and optional markers.

use crate::caffe::proto::LstmParameter;
use crate::files::Data;
use crate::graph::{DType, Dim};
use crate::layers::context::positive;
use crate::layers::stock::recurrent::{markers, run_lstm, sequences};
use crate::layers::{Layer, Tops};

/// CTPN's own layer, as its GPU code computes it. Its CPU code mixes up the sequences of a batch.
pub fn ctpn_lstm<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<LstmParameter>();
    let (x, features) = sequences(layer)?;
    let units = positive("num_output", p.num_output())?;
    let is_second_axis = p.batch_size() == 1 || x.dim(1) == i64::from(p.batch_size());
    ensure!(
        is_second_axis,
        "`batch_size` differs from axis 1 of {}, so this is another fork's Lstm",
        layer.describe(0)
    );
    let input = layer.blob("input_weight", &[4 * units, features], p.weight_filler.as_ref())?;
    let recurrent = layer.blob("recurrent_weight", &[4 * units, units], p.weight_filler.as_ref())?;
    let bias = layer.blob("bias", &[4 * units], p.bias_filler.as_ref())?;

    if layer.bottoms.len() == 2 {
        let bias = layer.learned("bias", &[4 * units], bias);
        let drive = x.linear(layer.learned("input_weight", &[4 * units, features], input), Some(bias), false);
        let zero = layer.g.filled(DType::FLOAT, 0.0, &[x.dim(1), Dim::from(units)]);
        let recurrent = layer.learned("recurrent_weight", &[4 * units, units], recurrent);
        layer.note("every call starts from a zero state");
        let keep = markers(layer)?.differs(0.0).cast(DType::FLOAT);
        let (_, outputs) = run_lstm(drive, keep, recurrent, vec![zero; 2]);
        return Ok(vec![outputs]);
    }
    let in_onnx_order = |gates: Data| {
        let size = gates.len() / 4;
        Data::joined([0, 2, 1, 3].map(|gate| gates.part(gate * size..(gate + 1) * size)))
    };
    let input = layer.learned("input_weight", &[1, 4 * units, features], in_onnx_order(input));
    let recurrent = layer.learned("recurrent_weight", &[1, 4 * units, units], in_onnx_order(recurrent));
    let both_biases = Data::joined([in_onnx_order(bias), Data::filled(0.0, 4 * units as u64)]);
    Ok(vec![x.lstm(input, recurrent, layer.learned("bias", &[1, 8 * units], both_biases), units)])
}

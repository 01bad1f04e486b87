//! The InnerProduct of happynear/caffe-windows and of OpenVINO's Caffe (inner_product_layer.cu), which can give its
//! weight rows of length 1, or take it from a second bottom.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::caffe::proto::{HappynearInnerProductFields, InnerProductParameter, OpenvinoParameterFields};
use crate::files::{Channels, Data};
use crate::graph::Dim;
use crate::layers::context::agree;
use crate::layers::stock::constant::filled_parameter;
use crate::layers::stock::inner_product as stock;
use crate::layers::{Layer, NetLayer, Tops};

/// The GPU's. The CPU code adds 1e-6.
const EPSILON: f64 = 1e-12;
/// One factor for each row is held in memory.
const MAX_ROWS: i64 = 1 << 24;

pub fn inner_product<'g>(layer: &Layer<'g>) -> Tops<'g> {
    if layer.bottoms.len() > 1 {
        return by_second_bottom(layer);
    }
    if !layer.param::<HappynearInnerProductFields>().normalize() || layer.wants_only_shapes() {
        return stock::inner_product(layer);
    }
    if layer.net.ask("normalizes a shared weight in only some layers", normalizes_for_another_layer) {
        return Err(
            error!(Unsupported: "`normalize` overwrites a weight that this net shares with a layer without it")
                .remedy("set normalize in all the layers that share the weight"),
        );
    }
    let p = layer.param::<InnerProductParameter>();
    let dims = stock::weight_shape(layer)?;
    let outputs = i64::from(p.num_output());
    ensure!(outputs <= MAX_ROWS, "with normalize, `num_output` must be at most {MAX_ROWS}");
    let stored = layer.blob("weight", &dims, p.weight_filler.as_ref())?;
    let weight = layer.learned("weight", &dims, with_unit_rows(stored, outputs as usize)?);
    let bias = layer.bias(p.bias_term(), outputs, p.bias_filler.as_ref())?;
    Ok(vec![stock::multiply(layer, layer.x(), weight, bias)?])
}

/// The rows are runs in storage order, even with `transpose`.
fn with_unit_rows(weight: Data, rows: usize) -> Result<Data> {
    let count = weight.len() / 4;
    let row_len = (count as usize / rows).max(1);
    let mut factors = Vec::with_capacity(rows);
    let mut sum = 0.0;
    let mut left_in_row = row_len;
    weight.for_each_floats(|mut floats| {
        while !floats.is_empty() {
            let (of_this_row, rest) = floats.split_at(left_in_row.min(floats.len()));
            sum += sum_of_squares(of_this_row);
            left_in_row -= of_this_row.len();
            if left_in_row == 0 {
                factors.push((sum + EPSILON).sqrt().recip() as f32);
                sum = 0.0;
                left_in_row = row_len;
            }
            floats = rest;
        }
    })?;
    Ok(weight.scaled(Channels { run: row_len as u64, cycle: rows as u64, group: count }, factors))
}

/// In several running sums, which the compiler turns into vector instructions.
fn sum_of_squares(floats: &[f32]) -> f64 {
    let mut sums = [0.0; 8];
    let (chunks, rest) = floats.as_chunks::<8>();
    for chunk in chunks {
        for (sum, &value) in sums.iter_mut().zip(chunk) {
            *sum += f64::from(value) * f64::from(value);
        }
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| f64::from(value) * f64::from(value)).sum::<f64>()
}

fn normalizes_for_another_layer(layers: &[NetLayer]) -> bool {
    let mut is_normalized = FxHashMap::default();
    layers.iter().any(|layer| {
        let fields = layer.definition.block_as::<HappynearInnerProductFields>("inner_product_param");
        let normalizes = fields.is_some_and(|fields| fields.normalize());
        let name = layer.definition.proto.param.first().map_or("", |spec| spec.name());
        !name.is_empty() && *is_normalized.entry(name).or_insert(normalizes) != normalizes
    })
}

/// `num_output` and `normalize` then play no part.
fn by_second_bottom<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<InnerProductParameter>();
    if p.bias_term() {
        return Err(error!(Unsupported: "with a second `bottom` and a bias, this fork's layer crashes")
            .remedy("set bias_term: false"));
    }
    layer.require_rank(1, 1)?;
    let shape = layer.bottoms[1].shape();
    let outputs = layer.bottoms[1].dim(0);
    let inputs = Dim::product(&layer.x().shape()[layer.axis("axis", p.axis())?..]);
    let fits = agree(&inputs, &Dim::product(&shape[1..]))?;
    ensure!(
        fits,
        "each row of the weight {} must have the {inputs} features of {}",
        layer.describe(1),
        layer.describe(0)
    );
    let dims = if p.transpose() { [inputs, outputs] } else { [outputs, inputs] };
    Ok(vec![stock::multiply(layer, layer.x(), layer.bottoms[1].reshape(&dims), None)?])
}

/// OpenVINO's Parameter (parameter_layer.hpp), which supplies such a second bottom, and has a filler.
pub fn parameter<'g>(layer: &Layer<'g>) -> Tops<'g> {
    filled_parameter(layer, layer.param::<OpenvinoParameterFields>().filler.as_ref())
}

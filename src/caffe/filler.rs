//! The fillers whose values do not depend on chance.

use super::proto::FillerParameter;
use crate::files::Data;

/// The largest bilinear kernel; FCN's has 64.
const MAX_BILINEAR: i64 = 1024;

/// The values of a blob of shape `dims`, or `None` if the filler is random.
pub fn fill(filler: &FillerParameter, dims: &[i64]) -> Option<Data> {
    let count = super::element_count(dims)? as u64;
    match (filler.r#type(), dims) {
        ("constant", _) => Some(Data::filled(filler.value(), count)),
        ("bilinear", &[_, _, height, size @ 1..=MAX_BILINEAR]) if height == size => {
            // Caffe 1.0's centre. Later versions agree with it at sizes 4n and 4n + 1.
            let half = (size + 1) / 2;
            let centre = (2 * half - 1 - half % 2) as f32 / (2 * half) as f32;
            let ramp = |at: i64| 1.0 - (at as f32 / half as f32 - centre).abs();
            let kernel: Vec<f32> = (0..size * size).map(|at| ramp(at % size) * ramp(at / size)).collect();
            Some(Data::from_floats(&kernel).repeated(count * 4))
        }
        ("diagonal", &[outputs, inputs, height, width]) => Some(diagonal(filler, outputs, inputs, height * width)),
        _ => None,
    }
}

/// Filter n averages channel n and multiplies it by `diag_val` n, or by 1 (lmb-freiburg/flownet2, filler.hpp).
/// FlowNet's deploy files scale the flow with it, in a layer that no caffemodel has.
fn diagonal(filler: &FillerParameter, outputs: i64, inputs: i64, area: i64) -> Data {
    let length = outputs.min(inputs);
    let mut runs = Vec::new();
    let mut end = 0;
    for at in 0..length {
        let factor = filler.diag_val.get(at as usize).copied().unwrap_or(1.0);
        let start = at * (inputs + 1) * area;
        runs.push(Data::filled(0.0, (start - end) as u64));
        runs.push(Data::filled(factor / area as f32, area as u64));
        end = start + area;
    }
    runs.push(Data::filled(0.0, (outputs * inputs * area - end) as u64));
    Data::joined(runs)
}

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
        _ => None,
    }
}

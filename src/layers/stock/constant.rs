//! Layers without bottoms whose tops never change.

use crate::Result;
use crate::caffe::element_count;
use crate::caffe::proto::{DummyDataParameter, FillerParameter, ParameterParameter};
use crate::files::Data;
use crate::graph::{DType, Dim, Tensor, Var};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};
use crate::words::list;

pub fn parameter<'g>(layer: &Layer<'g>) -> Tops<'g> {
    filled_parameter(layer, None)
}

/// `filler` gives the values if none are stored.
pub fn filled_parameter<'g>(layer: &Layer<'g>, filler: Option<&FillerParameter>) -> Tops<'g> {
    let shape = layer.param::<ParameterParameter>().shape.unwrap_or_default();
    Ok(vec![layer.weight("weight", &shape.dim, filler)?])
}

pub fn dummy_data<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DummyDataParameter>();
    let count = layer.proto.top.len();
    (0..count).map(|index| DummyTop { index, count }.fill(layer, &p)).collect()
}

/// One of DummyData's `count` tops.
struct DummyTop {
    index: usize,
    count: usize,
}

impl DummyTop {
    /// A list holds one entry for all tops, or one for each.
    fn entry<'a, T>(&self, entries: &'a [T]) -> Option<&'a T> {
        match entries {
            [only] => Some(only),
            _ if entries.len() == self.count => entries.get(self.index),
            _ => None,
        }
    }

    fn shape(&self, p: &DummyDataParameter) -> Option<Vec<i64>> {
        if let Some(shape) = self.entry(&p.shape) {
            return Some(shape.dim.clone());
        }
        [&p.num, &p.channels, &p.height, &p.width].iter().map(|sizes| Some(i64::from(*self.entry(sizes)?))).collect()
    }

    fn fill<'g>(&self, layer: &Layer<'g>, p: &DummyDataParameter) -> Result<Var<'g>> {
        let dims = self.shape(p).ok_or_else(|| error!("`dummy_data_param` needs one shape, or one for each top"))?;
        let count =
            element_count(&dims).ok_or_else(|| error!("the `shape` {} is larger than a blob can be", list(&dims)))?;
        let zeros = FillerParameter::default();
        let filler = if p.data_filler.is_empty() { Some(&zeros) } else { self.entry(&p.data_filler) };
        let filler = filler.ok_or_else(|| error!("there must be one `data_filler`, or one for each top"))?;
        match filler.r#type() {
            "constant" => ensure!(layer.knows_its_fillers(), "its `data_filler` has an unknown field"),
            // tmbo/caffe's (filler.hpp): an LSTM's markers, with a 0 at every `value` elements and otherwise 1.
            "sequence" if layer.knows_its_fillers() => {
                let length = positive("value", filler.value() as i64)? as u64;
                let markers = Data::joined([Data::filled(0.0, 1), Data::filled(1.0, length - 1)]);
                return Ok(layer.g.constant(Tensor::new(DType::FLOAT, dims, markers.repeated(count as u64 * 4))));
            }
            _ if layer.wants_only_shapes() => {}
            other => {
                return Err(error!("its `data_filler` is {other}, not constant, so no graph can equal it")
                    .remedy(format!("make it an input with --inputs {}", layer.proto.top[self.index])));
            }
        }
        Ok(layer.g.filled(DType::FLOAT, filler.value(), &dims.iter().map(Dim::from).collect::<Vec<_>>()))
    }
}

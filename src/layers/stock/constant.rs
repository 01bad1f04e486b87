//! Layers without bottoms whose tops never change.

use crate::caffe::element_count;
use crate::caffe::proto::{DummyDataParameter, ParameterParameter};
use crate::graph::{DType, Dim};
use crate::layers::{Layer, Tops};
use crate::words::list;

pub fn parameter<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let shape = layer.param::<ParameterParameter>().shape.unwrap_or_default();
    Ok(vec![layer.weight("weight", &shape.dim, None)?])
}

pub fn dummy_data<'g>(layer: &Layer<'g>) -> Tops<'g> {
    /// A list holds one entry for all tops, or one for each.
    fn entry<T>(entries: &[T], top: usize, tops: usize) -> Option<&T> {
        if entries.len() == tops { entries.get(top) } else { entries.first().filter(|_| entries.len() == 1) }
    }
    let p = layer.param::<DummyDataParameter>();
    let tops = layer.proto.top.len();
    let top = |top| {
        let old_sizes =
            [&p.num, &p.channels, &p.height, &p.width].map(|sizes| Some(i64::from(*entry(sizes, top, tops)?)));
        let dims = entry(&p.shape, top, tops).map(|shape| shape.dim.clone()).or(old_sizes.into_iter().collect());
        let dims = dims.ok_or_else(|| error!("`dummy_data_param` needs one shape, or one for each top"))?;
        ensure!(element_count(&dims).is_some(), "the `shape` {} is larger than a blob can be", list(&dims));
        let filler = entry(&p.data_filler, top, tops).cloned().or(p.data_filler.is_empty().then(Default::default));
        let filler = filler.ok_or_else(|| error!("there must be one `data_filler`, or one for each top"))?;
        ensure!(filler.r#type() != "constant" || layer.knows_its_fillers(), "its `data_filler` has an unknown field");
        if filler.r#type() != "constant" && !layer.wants_only_shapes() {
            return Err(error!("its `data_filler` is {}, not constant, so no graph can equal it", filler.r#type())
                .remedy(format!("make it an input with --inputs {}", layer.proto.top[top])));
        }
        Ok(layer.g.filled(DType::FLOAT, filler.value(), &dims.iter().map(Dim::from).collect::<Vec<_>>()))
    };
    (0..tops).map(top).collect()
}

//! MNN 3 miscomputes a per-channel Add after a Conv and its Relu, so the Add becomes a BatchNormalization.

use super::{data_input, replace};
use crate::Result;
use crate::files::Data;
use crate::graph::{DType, Tensor};
use crate::passes::edit::Edit;

pub fn run(edit: &mut Edit) -> Result<()> {
    let g = edit.g;
    for index in edit.find(&["Add"]) {
        let Some(x) = data_input(edit, index) else { continue };
        if x.rank() != 4 || edit.producer_if(x.id, "Relu").is_none() {
            continue;
        }
        let Some(channels) = x.dim(1).known() else { continue };
        let Some(bias) = g.var(edit.node(index).input(1)).constant() else { continue };
        if bias.dims != [channels, 1, 1] && bias.dims != [1, channels, 1, 1] {
            continue;
        }
        edit.name_after(index, "");
        let filled = |value| Tensor::new(DType::FLOAT, vec![channels], Data::filled(value, channels as u64));
        let ones = g.named_constant("ones", filled(1.0));
        let zeros = g.named_constant("zeros", filled(0.0));
        let shift = g.named_constant("bias", bias.derived(vec![channels], bias.data.clone()));
        replace(edit, index, x.batch_norm([ones, shift, zeros, ones], 0.0));
    }
    Ok(())
}

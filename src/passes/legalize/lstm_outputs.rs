//! MNN 3's converter crashes on an LSTM that does not name all three of its outputs.

use crate::Result;
use crate::graph::ValueId;
use crate::passes::edit::Edit;

const OUTPUTS: usize = 3;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["LSTM"]) {
        let node = edit.node(index).clone();
        let named: Vec<usize> = (0..OUTPUTS).filter(|&at| node.output(at) != ValueId::ABSENT).collect();
        if named.len() == OUTPUTS || named.is_empty() {
            continue;
        }
        edit.name_after(index, "");
        let all = edit.g.push(node.clone(), OUTPUTS);
        let outputs: Vec<_> = named.into_iter().map(|at| (node.output(at), all[at])).collect();
        edit.replace(index, &outputs);
        edit.count_change();
    }
    Ok(())
}

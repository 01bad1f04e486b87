//! ncnn (pnnx 20261020) refuses a Pad that leaves its `mode` to the default.

use crate::Result;
use crate::graph::Attr;
use crate::passes::edit::Edit;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Pad"]) {
        if edit.node(index).attr("mode").is_none() {
            edit.set_attribute(index, "mode", Attr::Text("constant".into()));
            edit.count_change();
        }
    }
    Ok(())
}

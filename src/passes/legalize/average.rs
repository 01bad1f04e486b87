//! OpenCV 4.5 to 4.14 ignore `count_include_pad`, so an average that counts its padding gets it from a Pad.
//! ONNX Runtime fuses the two again.

use super::pooling::{counts_padding, padded_pooling};
use super::replace;
use crate::Result;
use crate::graph::Pool;
use crate::passes::edit::Edit;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["AveragePool"]) {
        let Some((x, window)) = padded_pooling(edit, index) else { continue };
        if counts_padding(edit.node(index)) && !window.is_dilated() {
            edit.name_after(index, "");
            let (padded, unpadded) = x.padded_for(&window, 0.0);
            replace(edit, index, padded.pool(Pool::AverageWithPadding, &unpadded));
        }
    }
    Ok(())
}

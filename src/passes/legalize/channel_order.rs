//! ncnn (pnnx 20261020) and OpenCV 4.5 and 4.6 cannot Gather an image's channels, so each is sliced out instead.

use super::{ask, data_input, replace};
use crate::Result;
use crate::passes::edit::Edit;

const MAX_CHANNELS: i64 = 4;

pub fn run(edit: &mut Edit) -> Result<()> {
    for index in edit.find(&["Gather"]) {
        let Some(x) = data_input(edit, index) else { continue };
        let Some(order) = order_of_channels(edit, index) else { continue };
        edit.name_after(index, "");
        let channels: Vec<_> = order.into_iter().map(|channel| x.slice(1, channel, channel + 1)).collect();
        replace(edit, index, edit.g.concat(&channels, 1));
    }
    Ok(())
}

fn order_of_channels(edit: &Edit, index: usize) -> Option<Vec<i64>> {
    ask(edit, index, |site| {
        let [_, channels, _, _] = site.input(0).shape.as_deref()? else { return None };
        let channels = channels.known().filter(|channels| (2..=MAX_CHANNELS).contains(channels))?;
        let indices = site.input(1).constant().filter(|indices| indices.dims == [channels])?;
        let order = indices.integers()?;
        let is_inside = order.iter().all(|channel| (0..channels).contains(channel));
        (site.axis(0).ok()? == 1 && is_inside).then_some(order)
    })
}

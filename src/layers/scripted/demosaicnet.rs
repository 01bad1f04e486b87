//! The layers that mgharbi/demosaicnet_caffe's deploy nets take from demosaicnet/layers.py.

use crate::layers::context::{agree, fixed};
use crate::layers::python::Arguments;
use crate::layers::{Layer, Tops};

/// The middle of the first bottom, in the shape of the second. Channels that the first lacks stay zero.
pub fn crop_like<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Arguments::parse(layer, &[])?;
    let own = layer.shape::<4>(0)?;
    let like = layer.shape::<4>(1)?;
    let extra_channels = fixed(&like[1])? - fixed(&own[1])?;
    let fits = agree(&own[0], &like[0])? && extra_channels >= 0;
    ensure!(fits, "{} must have the items of {}, and no more channels", layer.describe(0), layer.describe(1));
    let mut cuts = Vec::new();
    for axis in [2, 3] {
        let margin = &own[axis] - &like[axis];
        ensure!(
            margin.known().is_none_or(|margin| margin >= 0),
            "{} is smaller than {}",
            layer.describe(0),
            layer.describe(1)
        );
        let start = margin.at_least(0).div_floor(2);
        cuts.push((axis, start.clone(), start + &like[axis]));
    }
    Ok(vec![layer.x().crop(&cuts).pad(&dims![0, 0, 0], &dims![extra_channels, 0, 0], 0.0)])
}

/// One plane for each item of the second bottom, filled with that item's number from the first.
pub fn replicate_like<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Arguments::parse(layer, &[])?;
    let [count] = layer.shape(0)?;
    let [batch, _, height, width] = layer.shape(1)?;
    ensure!(
        agree(&count, &batch)?,
        "{} must have one number for each item of {}",
        layer.describe(0),
        layer.describe(1)
    );
    Ok(vec![layer.x().unsqueeze(&[1, 2, 3]).expand(&dims![batch, 1, height, width])])
}

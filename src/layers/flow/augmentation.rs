//! FlowNet's augmentation layers with their randomness off (lmb-freiburg/flownet2). What is left of them is a centre
//! crop and the subtraction of a mean.

use crate::Result;
use crate::caffe::proto::{AugmentationParameter, RandomAugmentationFields};
use crate::files::Data;
use crate::graph::{DType, Dim, Reduce, Var};
use crate::layers::context::fixed;
use crate::layers::resize::axis::{interpolate, within};
use crate::layers::resize::size;
use crate::layers::{Layer, Tops};

/// The length of the list in which these layers pass a transformation on. All zeros is the identity.
const COEFFICIENTS: i64 = 42;

/// The crop, and then the mean (data_augmentation_layer.cu).
pub fn data_augmentation<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<AugmentationParameter>();
    layer.shape::<4>(0)?;
    require_identities(layer, 1..layer.bottoms.len())?;
    let mut x = layer.x();
    if p.crop_height.is_some() && p.crop_width.is_some() {
        if layer.bottoms.len() == 1 {
            require_no_randomness(layer)?;
        }
        for (axis, positions) in [2, 3].into_iter().zip(centre_crop(layer)?) {
            // So even a crop of the full size blends its last row and column with those before.
            let limit = layer.g.float_size(x.dim(axis)) - 1.05;
            x = interpolate(x, axis, positions.at_most(limit).at_least(0.0));
        }
    }

    if p.recompute_mean() > 0 {
        x = x - learnt_mean(layer, x)?;
    } else {
        // The fork loads none of the stored blobs then.
        for blob in layer.supply.blobs.iter().flatten() {
            layer.blob("unused", &blob.dims, None)?;
        }
        if p.mean.len() == 3 && !p.mean_per_pixel() {
            ensure!(fixed(&x.dim(1))? == 3, "three values of `mean` do not fit {}", layer.describe(0));
            x = x - layer.g.floats(&[3, 1, 1], &p.mean);
        }
    }
    Ok(if layer.proto.top.len() == 1 { vec![x] } else { vec![x, identity(layer)] })
}

/// Adds random coefficients to those of its first bottom (generate_augmentation_parameters_layer.cu).
pub fn generate_parameters<'g>(layer: &Layer<'g>) -> Tops<'g> {
    require_no_randomness(layer)?;
    let [_, _, h, w] = layer.padded_shape(0)?;
    let is_image = layer.bottoms.len() == 1 && (h != 1 || w != 1);
    if !is_image && layer.param::<AugmentationParameter>().mode() != "regenerate" {
        require_identities(layer, 0..1)?;
    }
    Ok(vec![identity(layer)])
}

/// The flow between two augmented images, read at the nearest pixel (flow_augmentation_layer.cu).
pub fn flow_augmentation<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [_, channels, _, _] = layer.shape(0)?;
    ensure!(fixed(&channels)? == 2, "the `bottom` {} must have 2 channels", layer.describe(0));
    require_identities(layer, 1..3)?;
    let [rows, columns] = centre_crop(layer)?.map(|positions| (positions + 0.5).apply("Floor"));
    Ok(vec![layer.x().gather(2, rows).gather(3, columns)])
}

fn identity<'g>(layer: &Layer<'g>) -> Var<'g> {
    layer.g.filled(DType::FLOAT, 0.0, &dims![layer.x().dim(0), COEFFICIENTS, 1, 1])
}

/// Coefficients from one of these layers are the identity, since that layer is refused otherwise.
fn require_identities(layer: &Layer, bottoms: std::ops::Range<usize>) -> Result<()> {
    for bottom in bottoms {
        let writer = layer.writer(bottom);
        if !writer.is_a("DataAugmentation") && !writer.is_a("GenerateAugmentationParameters") {
            return Err(error!(Unsupported: "the coefficients in the `bottom` {} do not come from an augmentation layer", layer.describe(bottom))
                .remedy("transform the image before the net, and remove that bottom"));
        }
    }
    Ok(())
}

fn require_no_randomness(layer: &Layer) -> Result<()> {
    let is_active = layer.is_training() || layer.param::<AugmentationParameter>().augment_during_test();
    if is_active && layer.param::<RandomAugmentationFields>() != RandomAugmentationFields::default() {
        return Err(error!(Unsupported: "its `augmentation_param` makes a random change at each pass")
            .remedy("remove the random settings, such as translate and gamma"));
    }
    Ok(())
}

/// The rows and columns of the crop, which lie between pixels if an odd number is left out.
fn centre_crop<'g>(layer: &Layer<'g>) -> Result<[Var<'g>; 2]> {
    let p = layer.param::<AugmentationParameter>();
    let positions = |axis: usize, field: &str, side: u32| {
        let side = size::given(field, side)?;
        let left_out = layer.x().dim(axis) - &side;
        ensure!(left_out.known().is_none_or(|count| count >= 0), "`{field}` is larger than {}", layer.describe(0));
        Ok(layer.g.count_up(side) + layer.g.float_size(left_out) * 0.5)
    };
    Ok([positions(2, "crop_height", p.crop_height())?, positions(3, "crop_width", p.crop_width())?])
}

/// The blobs are a count of passes, a mean image at the size of training, and the channels' means.
fn learnt_mean<'g>(layer: &Layer<'g>, x: Var<'g>) -> Result<Var<'g>> {
    let p = layer.param::<AugmentationParameter>();
    let channels = fixed(&x.dim(1))?;
    let [height, width] = match layer.itself().blob(1).map(|blob| &blob.dims[..]) {
        Some(&[.., height, width]) => [height.max(1), width.max(1)],
        _ => [x.dim(2), x.dim(3)].map(|side| side.known().unwrap_or(1)),
    };
    let passes = layer.blob("count", &[1, 1, 1, 1], None)?.to_floats()?[0].trunc();
    let image = layer.blob("mean image", &[1, channels, height, width], None)?;
    let channel_means = layer.blob("mean", &[1, channels, 1, 1], None)?;
    let stored = if p.mean_per_pixel() {
        mean_image(layer, x, image, [channels, height, width])?
    } else {
        layer.learned("mean", &[1, channels, 1, 1], channel_means)
    };
    if passes >= p.recompute_mean() as f32 || layer.wants_only_shapes() {
        return Ok(stored);
    }

    layer.note(format!(
        "its mean was saved after {passes} of {} passes, so Caffe mixes each batch into it; this model gives Caffe's first pass",
        p.recompute_mean()
    ));
    let batch_mean = x.reduce(Reduce::Mean, [0], true);
    if p.mean_per_pixel() {
        return Ok((stored * passes + batch_mean) / (passes + 1.0));
    }
    // The channels' means are taken afresh from the image, which the fork has not loaded.
    Ok(batch_mean.reduce(Reduce::Mean, [2, 3], true) / (passes + 1.0))
}

/// The image if it has the size of `x`, and otherwise its average in each channel.
fn mean_image<'g>(layer: &Layer<'g>, x: Var<'g>, image: Data, [channels, height, width]: [i64; 3]) -> Result<Var<'g>> {
    let g = layer.g;
    let dims = [1, channels, height, width];
    let differences = [x.dim(2) - height, x.dim(3) - width];
    if differences == dims![0, 0] {
        return Ok(layer.learned("mean", &dims, image));
    }
    let area = (height * width) as usize;
    let average = |plane: &[f32]| (plane.iter().copied().map(f64::from).sum::<f64>() / area as f64) as f32;
    let averages: Vec<f32> = image.to_floats()?.chunks(area).map(average).collect();
    let averages = layer.learned("mean", &[1, channels, 1, 1], Data::from_floats(&averages));
    if differences.iter().any(|difference| difference.known().is_some_and(|difference| difference != 0)) {
        return Ok(averages);
    }

    // Which of the two applies shows only at run time.
    let [rows, columns] =
        [(2, height), (3, width)].map(|(axis, side)| within(g.count_up(x.dim(axis)), &Dim::from(side)));
    let image = layer.learned("mean image", &dims, image).gather(2, rows).gather(3, columns);
    let [taller, wider] = differences.map(|difference| g.float_size(difference).apply("Abs"));
    Ok(image + (averages - image) * (taller + wider).at_most(1.0))
}

//! FlowNet's three resizes (lmb-freiburg/flownet2).

use crate::Result;
use crate::caffe::proto::resample_parameter::ResampleType;
use crate::caffe::proto::{AccumParameter, DownsampleParameter, ResampleParameter};
use crate::graph::{Alignment, DType, Dim, Var};
use crate::layers::context::{agree, fixed, positive};
use crate::layers::resize::axis::{Filter, Kernel, known_floats, whole_factor, within};
use crate::layers::resize::size;
use crate::layers::{Layer, Tops};

/// How much of Downsample's weight must fall on numbers. Just two thirds is enough, even after rounding.
const LEAST_SHARE: f32 = 2.0 / 3.0 - 1e-6;

/// With the ratios fx = W / top width and fy = H / top height, top pixel (y, x) lies at X = x·fx + fy/2 − ½ and
/// Y = y·fy + fx/2 − ½: each axis takes the other's half step (resample_layer.cu).
pub fn resample<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<ResampleParameter>();
    let g = layer.g;
    let x = layer.x();
    let [_, _, h, w] = layer.shape(0)?;
    let [height, width] = match layer.bottoms.len() {
        1 => [size::given("height", p.height())?, size::given("width", p.width())?],
        _ => size::of_bottom(layer, 1)?,
    };
    let kernel = match p.r#type() {
        ResampleType::Nearest => None,
        ResampleType::Linear => Some(Kernel::Triangle),
        ResampleType::Cubic => Some(Kernel::Cubic),
        ResampleType::Area => bail!("the fork has no code for the `type` AREA"),
    };
    // Where both axes grow by one whole factor, the half steps are the usual ones.
    let factor = whole_factor(&height, &h).filter(|&factor| whole_factor(&width, &w) == Some(factor));
    match (factor, kernel) {
        (Some(1), _) => return Ok(vec![x]),
        (Some(factor), None) => return Ok(vec![x.repeat_pixels(factor, factor)]),
        (Some(_), Some(Kernel::Triangle)) => return Ok(vec![x.resize_linear([height, width], Alignment::Edges)]),
        _ => {}
    }

    let fy = g.float_size(&h) / g.float_size(&height);
    let fx = g.float_size(&w) / g.float_size(&width);
    let rows = g.count_up(&height) * fy + fx * 0.5 - 0.5;
    let columns = g.count_up(&width) * fx + fy * 0.5 - 0.5;
    let Some(kernel) = kernel else {
        return Ok(vec![x.gather(2, nearest_pixels(rows, &h)?).gather(3, nearest_pixels(columns, &w)?)]);
    };

    // 1 if either axis shrinks, and then the kernel is stretched by the ratio on both.
    let mut is_stretched = g.floats(&[1], &[0.0]);
    if p.antialias() {
        is_stretched = g.float_size(&h - &height).at_least(g.float_size(&w - &width)).at_least(0.0).at_most(1.0);
    }
    let stretch = |ratio: Var<'g>| match known_floats(is_stretched).as_deref() {
        Some([0.0]) => g.floats(&[1], &[1.0]),
        _ => ratio * is_stretched - (is_stretched - 1.0),
    };
    let down = Filter::new(kernel, stretch(fy), rows, &h);
    let across = Filter::new(kernel, stretch(fx), columns, &w);
    Ok(vec![down.apply(across.apply(x, 3), 2)])
}

fn nearest_pixels<'g>(positions: Var<'g>, size: &Dim) -> Result<Var<'g>> {
    let pixels = (positions + 0.5).apply("Floor");
    let inside = within(pixels, size);
    if known_floats(pixels) != known_floats(inside) {
        return Err(
            error!(Unsupported: "with the `type` NEAREST and such unequal ratios, the fork reads outside the image")
                .remedy("give the top the bottom's proportions"),
        );
    }
    Ok(inside)
}

/// With s = (size − 1) / (top size − 1), top pixel j is the mean under a triangle of half-width s around j·s. NaN is
/// left out of the mean, unless it weighs over half as much as the rest (downsample_layer.cu).
pub fn downsample<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<DownsampleParameter>();
    let g = layer.g;
    let x = layer.x();
    let [_, _, h, w] = layer.shape(0)?;
    let top = match layer.bottoms.len() {
        1 => [size::given("top_height", p.top_height())?, size::given("top_width", p.top_width())?],
        _ => size::of_bottom(layer, 1)?,
    };
    if top == dims![&h, &w] {
        if has_another_reader(layer) {
            return Err(error!(Unsupported: "its `top` has its bottom's size, and another layer reads that bottom, for which the fork leaves the top at zero")
                .remedy("if a copy is meant, replace the layer with a Power layer that has only the first bottom"));
        }
        return Ok(vec![x]);
    }
    size::require_two_pixels(&top)?;
    ensure!(h != 1 && w != 1, "the `bottom` {} has a side of 1, for which the fork divides by zero", layer.describe(0));

    let [down, across] = [(&h, &top[0]), (&w, &top[1])].map(|(size, side)| {
        let last = g.float_size(size - 1);
        let top_last = g.float_size(side - 1);
        Filter::new(Kernel::Triangle, last / top_last, g.count_up(side) / top_last * last, size)
    });
    let filtered = |image| across.apply(down.apply(image, 2), 3);
    let is_number = x.apply("IsNaN").apply("Not");
    let share_of_numbers = filtered(is_number.cast(DType::FLOAT));
    let mean = filtered(x.only_if(is_number, 0.0)) / share_of_numbers;
    Ok(vec![mean.only_if(share_of_numbers.above(LEAST_SHARE), f32::NAN)])
}

fn has_another_reader(layer: &Layer) -> bool {
    let name = &layer.proto.bottom[0];
    let later = layer.net.layers.iter().skip(layer.writers[0] + 1);
    later.flat_map(|other| &other.definition.proto.bottom).filter(|bottom| *bottom == name).nth(1).is_some()
}

/// Resizes its bottoms to one size, bilinearly with the corners aligned, and joins their channels (accum_layer.cpp).
pub fn accum<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<AccumParameter>();
    let count = layer.bottoms.len() - usize::from(p.have_reference());
    ensure!(count > 0, "`have_reference` needs a second bottom");
    let mut largest = size::of_bottom(layer, 0)?;
    for index in 0..count {
        let [n, _, h, w] = layer.shape(index)?;
        ensure!(
            agree(&n, &layer.x().dim(0))?,
            "{} and {} must have one batch size",
            layer.describe(0),
            layer.describe(index)
        );
        largest = [largest[0].at_least(h), largest[1].at_least(w)];
    }
    let top = if p.have_reference() { size::of_bottom(layer, count)? } else { accumulated_size(&p, largest)? };
    size::require_two_pixels(&top)?;
    let parts: Vec<_> =
        layer.bottoms[..count].iter().map(|x| x.resize_linear(top.clone(), Alignment::Corners)).collect();
    Ok(vec![layer.g.concat(&parts, 1)])
}

/// The size that the fields ask for counts only if both its sides exceed the largest bottom's.
fn accumulated_size(p: &AccumParameter, largest: [Dim; 2]) -> Result<[Dim; 2]> {
    if p.size_divisible_by.is_none() && (p.top_height() == 0 || p.top_width() == 0) {
        return Ok(largest);
    }
    let least = [fixed(&largest[0])?, fixed(&largest[1])?];
    let [height, width] = match p.size_divisible_by {
        Some(divisor) => {
            let divisor = positive("size_divisible_by", divisor)?;
            least.map(|side| (side + divisor - 1) / divisor * divisor)
        }
        None => [p.top_height().into(), p.top_width().into()],
    };
    if height > least[0] && width > least[1] {
        return Ok([size::given("accum_param", height)?, size::given("accum_param", width)?]);
    }
    Ok(largest)
}

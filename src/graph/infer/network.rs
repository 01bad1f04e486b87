//! Shape rules of the operators that compute across elements.

use super::{Rule, Shape, Site, Stop, broadcast, known, require, unknowns};
use crate::graph::Dim;
use crate::words::list;

/// A sliding window along one axis.
struct Slide {
    /// The kernel with its dilation.
    extent: Dim,
    stride: i64,
    padding: i64,
}

/// The output shape, given the size that each spatial axis comes to.
fn windowed(site: &Site, channels: Dim, kernel: &[Dim], size: impl Fn(usize, &Dim, Slide) -> Dim) -> Rule {
    let input = site.shape(0)?;
    require(input.len() == kernel.len() + 2, || format!("the kernel {} does not fit {}", list(kernel), list(input)))?;
    let entry = |name, at: usize, default| site.node.ints(name).and_then(|all| all.get(at).copied()).unwrap_or(default);
    let is_explicit = matches!(site.node.text("auto_pad"), None | Some("NOTSET" | "VALID"))
        && site.node.int("ceil_mode") != Some(1)
        && site.node.attr("output_shape").is_none();
    let is_same = matches!(site.node.text("auto_pad"), Some("SAME_UPPER" | "SAME_LOWER"))
        && site.node.op != "ConvTranspose"
        && site.node.ints("dilations").is_none_or(|all| all.iter().all(|&dilation| dilation == 1));
    let mut shape = vec![input[0].clone(), channels];
    for (axis, kernel) in kernel.iter().enumerate() {
        let slide = Slide {
            extent: (kernel - 1) * entry("dilations", axis, 1) + 1,
            stride: entry("strides", axis, 1),
            padding: entry("pads", axis, 0).saturating_add(entry("pads", axis + input.len() - 2, 0)),
        };
        require(slide.stride > 0, || "a stride is not positive".into())?;
        if is_explicit {
            shape.push(size(axis, &input[axis + 2], slide));
        } else if is_same {
            shape.push(input[axis + 2].div_ceil(slide.stride));
        } else {
            shape.push(Dim::unknown());
        }
    }
    let is_positive = shape[2..].iter().all(|size| size.known().is_none_or(|size| size > 0));
    require(is_positive, || format!("the kernel {} leaves nothing of {}", list(kernel), list(input)))?;
    Ok(shape)
}

fn positions(_: usize, size: &Dim, slide: Slide) -> Dim {
    (size + slide.padding - slide.extent).div_floor(slide.stride) + 1
}

fn group(site: &Site) -> i64 {
    site.node.int("group").unwrap_or(1)
}

fn require_channels(site: &Site, wanted: &Dim) -> Rule<()> {
    let input = site.shape(0)?;
    let fits = input.get(1).is_some_and(|channels| !channels.differs_from(wanted));
    require(fits, || format!("the weights are for {wanted} channels, but the input is {}", list(input)))
}

pub fn convolution(site: &Site) -> Rule {
    let [outputs, inputs, kernel @ ..] = site.shape(1)? else { return Err(Stop::Unknown) };
    require_channels(site, &(inputs * group(site)))?;
    windowed(site, outputs.clone(), kernel, positions)
}

pub fn transposed_convolution(site: &Site) -> Rule {
    let [inputs, outputs, kernel @ ..] = site.shape(1)? else { return Err(Stop::Unknown) };
    require_channels(site, inputs)?;
    let extra = |axis: usize| site.node.ints("output_padding").and_then(|all| all.get(axis).copied()).unwrap_or(0);
    let size = |axis, size: &Dim, slide: Slide| (size - 1) * slide.stride + slide.extent - slide.padding + extra(axis);
    windowed(site, outputs * group(site), kernel, size)
}

pub fn pool(site: &Site) -> Rule<Vec<Shape>> {
    let kernel: Vec<Dim> = known(site.node.ints("kernel_shape"))?.iter().map(Dim::from).collect();
    let shape = windowed(site, known(site.shape(0)?.get(1))?.clone(), &kernel, positions)?;
    Ok(vec![shape.clone(), shape])
}

pub fn global_pool(site: &Site) -> Rule {
    let sizes = site.shape(0)?.iter().enumerate();
    Ok(sizes.map(|(axis, size)| if axis < 2 { size.clone() } else { Dim::Known(1) }).collect())
}

pub fn resize(site: &Site) -> Rule {
    let shape = site.shape(0)?;
    let is_plain = site.node.attr("axes").is_none() && site.node.attr("keep_aspect_ratio_policy").is_none();
    let scales = site.input(if site.opset < 11 { 1 } else { 2 }).constant();
    let scales = scales.filter(|scales| scales.count() == shape.len() as i64).and_then(|scales| scales.floats().ok());
    let crops = site.node.text("coordinate_transformation_mode") == Some("tf_crop_and_resize");
    let scaled = |(size, scale): (&Dim, f32)| if scale.fract() == 0.0 { size * scale as i64 } else { Dim::unknown() };
    Ok(match (site.input(3).elements(), scales) {
        (Some(sizes), _) if is_plain && sizes.len() == shape.len() => sizes,
        (_, Some(scales)) if is_plain && !crops => shape.iter().zip(scales).map(scaled).collect(),
        _ => unknowns(shape.len()),
    })
}

pub fn grid_sample(site: &Site) -> Rule {
    let [batch, channels, ..] = site.shape(0)? else { return Err(Stop::Unknown) };
    let [_, positions @ .., _] = site.shape(1)? else { return Err(Stop::Unknown) };
    Ok([&dims![batch, channels], positions].concat())
}

pub fn roi_align(site: &Site) -> Rule {
    let [_, channels, _, _] = site.shape(0)? else { return Err(Stop::Unknown) };
    let [regions, _] = site.shape(1)? else { return Err(Stop::Unknown) };
    let size = |name| site.node.int(name).unwrap_or(1);
    Ok(dims![regions, channels, size("output_height"), size("output_width")].to_vec())
}

fn require_inner(a: &Dim, b: &Dim) -> Rule<()> {
    require(!a.differs_from(b), || format!("rows of {a} cannot be multiplied by columns of {b}"))
}

pub fn gemm(site: &Site) -> Rule {
    let matrix = |index, flag| match site.shape(index)? {
        [rows, columns] if site.node.int(flag) == Some(1) => Ok((columns, rows)),
        [rows, columns] => Ok((rows, columns)),
        other => Err(Stop::Invalid(error!("{} is not a matrix", list(other)))),
    };
    let ((rows, inner), (other_inner, columns)) = (matrix(0, "transA")?, matrix(1, "transB")?);
    require_inner(inner, other_inner)?;
    Ok(vec![rows.clone(), columns.clone()])
}

pub fn matmul(site: &Site) -> Rule {
    match (site.shape(0)?, site.shape(1)?) {
        ([left @ .., rows, inner], [right @ .., other_inner, columns]) => {
            require_inner(inner, other_inner)?;
            Ok([broadcast(left, right)?, vec![rows.clone(), columns.clone()]].concat())
        }
        ([rest @ .., _], [_]) => Ok(rest.to_vec()),
        ([_], [rest @ .., _, columns]) => Ok([rest, std::slice::from_ref(columns)].concat()),
        _ => Err(Stop::Unknown),
    }
}

pub fn recurrent(site: &Site) -> Rule<Vec<Shape>> {
    let hidden = site.node.int("hidden_size").map_or_else(Dim::unknown, Dim::from);
    let directions = if site.node.text("direction") == Some("bidirectional") { 2 } else { 1 };
    let (steps, batch) = match site.shape(0) {
        _ if site.node.int("layout") == Some(1) => return Err(Stop::Unknown),
        Ok([steps, batch, _]) => (steps.clone(), batch.clone()),
        _ => (Dim::unknown(), Dim::unknown()),
    };
    let state = dims![directions, batch, hidden].to_vec();
    Ok(vec![dims![steps, directions, batch, hidden].to_vec(), state.clone(), state])
}

fn reduced(site: &Site, axes: &[usize]) -> Rule {
    let unit = (site.node.int("keepdims") != Some(0)).then_some(Dim::Known(1));
    let sizes = site.shape(0)?.iter().enumerate();
    Ok(sizes.filter_map(|(axis, size)| if axes.contains(&axis) { unit.clone() } else { Some(size.clone()) }).collect())
}

pub fn reduce(site: &Site) -> Rule {
    reduced(site, &site.reduced_axes()?)
}

pub fn arg_reduce(site: &Site) -> Rule {
    reduced(site, &[site.axis(0)?])
}

pub fn top_k(site: &Site) -> Rule<Vec<Shape>> {
    let count = site.node.int("k").map(Dim::from).or_else(|| site.input(1).elements()?.pop());
    let mut shape = site.shape(0)?.to_vec();
    shape[site.axis(-1)?] = count.unwrap_or_else(Dim::unknown);
    Ok(vec![shape.clone(), shape])
}

pub fn suppression(_: &Site) -> Rule {
    Ok(vec![Dim::unknown(), Dim::Known(3)])
}

//! PriorBox: (1, 2, 4·H·W·P), the corners of P boxes for each cell of a map, and their variances.
//! At a fixed input size the builder computes all of it now.

use crate::Result;
use crate::caffe::proto::PriorBoxParameter;
use crate::graph::Var;
use crate::layers::context::positive;
use crate::layers::{Dialect, Layer, Tops, param};

/// Published nets have up to a few dozen.
const MAX_PER_CELL: f32 = 4096.0;

/// One of a cell's boxes. Pairs are (x, y).
#[derive(Clone, Copy)]
struct Prior {
    /// Its centre within the cell, in cells.
    offset: [f32; 2],
    /// A further shift, in pixels.
    shift: [f32; 2],
    size: [f32; 2],
    /// Whether its minima are raised to 0 and its maxima lowered to 1 even without `clip`.
    is_trimmed: bool,
}

pub fn prior_box<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let (p, g) = (param(&layer.proto.prior_box_param), layer.g);
    let ([_, _, height, width], [_, _, image_height, image_width]) = (layer.shape(0)?, layer.shape(1)?);
    // OpenVINO's fork has `width` and `height` too, but keeps SSD's rules.
    let is_opencv =
        [&p.offset_h, &p.offset_w, &p.width].iter().any(|list| !list.is_empty()) && !layer.speaks(Dialect::Openvino);
    if is_opencv && p.img_size.or(p.img_h).is_some() {
        layer.note("it has OpenCV's fields, so its image size is ignored as OpenCV does; --dialect openvino heeds it");
    }
    let priors = priors(layer, &p, is_opencv)?;
    let (count, clips) = (priors.len() as i64, p.clip.unwrap_or(is_opencv));

    let along = |axis: usize, cells, image, given_image: Option<u32>, given_step: Option<f32>| {
        let given_image =
            given_image.or(p.img_size).filter(|_| !is_opencv).map(|size| positive("img_size", size)).transpose()?;
        let image = given_image.map_or_else(|| g.float_size(image), |size| g.float_size(size));
        let step = given_step.or(p.step);
        ensure!(step.is_none_or(|step| step > 0.0), "`step` must be positive");
        let step = step.map_or_else(|| image / g.float_size(cells), |step| g.floats(&[1], &[step]));
        // For each prior: its low and its high edge on this axis, in the places that they have among the corners.
        let edges = |edge: &dyn Fn(&Prior) -> [f32; 2]| {
            let place = |[low, high]: [f32; 2]| if axis == 0 { [low, 0.0, high, 0.0] } else { [0.0, low, 0.0, high] };
            g.floats(&[count, 4], &priors.iter().map(edge).flat_map(place).collect::<Vec<_>>())
        };
        let cell = g.count_up(cells).reshape(&dims![cells, 1, 1]) * edges(&|_| [1.0; 2]);
        let centre = (cell + edges(&|prior| [prior.offset[axis]; 2])) * step;
        let mut corners =
            (centre + edges(&|prior| [-0.5, 0.5].map(|side| prior.shift[axis] + side * prior.size[axis]))) / image;
        if clips || priors.iter().any(|prior| prior.is_trimmed) {
            let bound = |limit, none, applies: [bool; 2]| applies.map(|applies| if applies { limit } else { none });
            corners = corners.at_least(edges(&|prior| bound(0.0, f32::MIN, [clips || prior.is_trimmed, clips])));
            corners = corners.at_most(edges(&|prior| bound(1.0, f32::MAX, [clips, clips || prior.is_trimmed])));
        }
        Ok::<Var<'g>, crate::Error>(corners)
    };
    ensure!(p.img_h.is_some() == p.img_w.is_some(), "`img_h` and `img_w` go together");
    ensure!(p.step_h.is_some() == p.step_w.is_some(), "`step_h` and `step_w` go together");
    let (xs, ys) =
        (along(0, &width, &image_width, p.img_w, p.step_w)?, along(1, &height, &image_height, p.img_h, p.step_h)?);

    let variance = match p.variance[..] {
        [] => [0.1; 4],
        [all] => [all; 4],
        [a, b, c, d] => [a, b, c, d],
        _ => bail!("there must be one `variance` or four"),
    };
    let boxes = &height * &width * count;
    let rows = [ys.unsqueeze(&[1]) + xs, g.floats(&[4], &variance).expand(&dims![boxes, 4])];
    Ok(vec![g.concat(&rows.map(|row| row.reshape(&dims![1, 1, &boxes * 4])), 1)])
}

fn priors(layer: &Layer, p: &PriorBoxParameter, is_opencv: bool) -> Result<Vec<Prior>> {
    let lists =
        [&p.min_size, &p.max_size, &p.aspect_ratio, &p.fixed_size, &p.fixed_ratio, &p.density, &p.width, &p.height];
    ensure!(
        lists.iter().all(|list| list.iter().all(|&value| value > 0.0)),
        "`prior_box_param` has a size or ratio of 0 or less"
    );
    let shapes =
        (p.min_size.len() + p.width.len()) as f32 + p.density.iter().map(|density| density * density).sum::<f32>();
    let bound = shapes * (2 + 2 * p.aspect_ratio.len() + p.fixed_ratio.len()) as f32;
    ensure!(bound <= MAX_PER_CELL, "`prior_box_param` makes more than {MAX_PER_CELL} boxes for each cell");

    let mut ratios = vec![1.0f32];
    for &ratio in &p.aspect_ratio {
        if ratios.iter().all(|known| (known - ratio).abs() >= 1e-6) {
            ratios.push(ratio);
            ratios.extend(p.flip().then(|| ratio.recip()));
        }
    }
    let centred = |size| Prior { offset: [p.offset(); 2], shift: [0.0; 2], size, is_trimmed: false };
    let stretched = |side: f32, ratio: f32| centred([side * ratio.sqrt(), side / ratio.sqrt()]);
    // `count` × `count` copies, `gap` pixels apart, from `first` on.
    let spread = |prior: Prior, count: u32, first: f32, gap: f32| {
        (0..count * count)
            .map(move |at| Prior { shift: [at % count, at / count].map(|k| first + k as f32 * gap), ..prior })
    };
    let mut priors = Vec::new();

    ensure!(p.fixed_size.len() == p.density.len(), "there must be one `density` for each `fixed_size`");
    for (&side, &density) in p.fixed_size.iter().zip(&p.density) {
        let gap = (side / density.trunc()).trunc();
        for &ratio in if p.fixed_ratio.is_empty() { &ratios } else { &p.fixed_ratio } {
            let side = if ratio == 1.0 && p.fixed_ratio.is_empty() { side.trunc() } else { side };
            let prior = Prior { is_trimmed: true, ..stretched(side, ratio) };
            priors.extend(spread(prior, density as u32, gap / 2.0 - (side / 2.0).trunc(), gap));
        }
    }

    ensure!([0, p.min_size.len()].contains(&p.max_size.len()), "there must be one `max_size` for each min_size");
    let whole = |size: f32| if is_opencv || layer.speaks(Dialect::Openvino) { size } else { size.trunc() };
    for (index, side) in p.min_size.iter().copied().map(whole).enumerate() {
        match (layer.speaks(Dialect::Faceboxes), side) {
            (true, 32.0) => priors.extend(spread(centred([side - 1.0; 2]), 4, -16.0, 8.0)),
            (true, 64.0) => priors.extend(spread(centred([side - 1.0; 2]), 2, -16.0, 16.0)),
            (true, _) => priors.push(centred([side - 1.0; 2])),
            (false, _) => priors.push(centred([side; 2])),
        }
        priors.extend(p.max_size.get(index).map(|&larger| centred([(side * whole(larger)).sqrt(); 2])));
        priors.extend(ratios.iter().filter(|ratio| (*ratio - 1.0).abs() >= 1e-6).map(|&ratio| stretched(side, ratio)));
    }

    ensure!(p.width.len() == p.height.len(), "there must be one `height` for each `width`");
    ensure!(p.width.is_empty() || priors.is_empty(), "`width` and height exclude min_size and fixed_size");
    priors.extend(p.width.iter().zip(&p.height).map(|(&width, &height)| centred([width, height])));
    ensure!(!priors.is_empty(), "`prior_box_param` needs a min_size");

    // With more than two, OpenCV makes room for more boxes than it writes.
    ensure!(
        p.offset_w.len() == p.offset_h.len() && p.offset_w.len() <= 2,
        "give `offset_h` and `offset_w` once or twice each"
    );
    let offsets: Vec<_> = p.offset_w.iter().zip(&p.offset_h).map(|(&x, &y)| [x, y]).collect();
    if offsets.is_empty() {
        return Ok(priors);
    }
    Ok(priors.iter().flat_map(|&prior| offsets.iter().map(move |&offset| Prior { offset, ..prior })).collect())
}

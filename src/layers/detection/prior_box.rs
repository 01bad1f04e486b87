//! PriorBox (weiliu89/caffe, prior_box_layer.cpp): (1, 2, 4·H·W·P), the corners of P boxes for each cell of a map,
//! and their variances. At a fixed input size the builder computes all of it now.

use crate::Result;
use crate::caffe::proto::{
    DensityPriorFields, OpencvPriorFields, PriorBoxParameter, SizedPriorFields, TextBoxesPriorFields,
};
use crate::graph::{Dim, Var};
use crate::layers::context::positive;
use crate::layers::{Layer, Tops};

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

impl Prior {
    fn centred(p: &PriorBoxParameter, size: [f32; 2]) -> Self {
        Self { offset: [p.offset(); 2], shift: [0.0; 2], size, is_trimmed: false }
    }

    /// With the area of a square of `side`, and `ratio` times as wide as high.
    fn stretched(p: &PriorBoxParameter, side: f32, ratio: f32) -> Self {
        Self::centred(p, [side * ratio.sqrt(), side / ratio.sqrt()])
    }

    /// `count` × `count` copies, `gap` pixels apart, from the shift `first` on.
    fn spread(self, count: u32, first: f32, gap: f32) -> Vec<Self> {
        let copy = |at: u32| Self { shift: [at % count, at / count].map(|place| first + place as f32 * gap), ..self };
        (0..count * count).map(copy).collect()
    }
}

/// How a fork makes the boxes of a `min_size`.
#[derive(Clone, Copy, PartialEq)]
enum Sizes {
    /// SSD drops the fractions.
    Whole,
    Fractional,
    /// sfzhang15/FaceBoxes also takes a pixel off the square box, and repeats those of 32 and 64.
    Faceboxes,
}

pub fn ssd<'g>(layer: &Layer<'g>) -> Tops<'g> {
    with_sizes(layer, Sizes::Whole)
}

pub fn openvino<'g>(layer: &Layer<'g>) -> Tops<'g> {
    with_sizes(layer, Sizes::Fractional)
}

pub fn faceboxes<'g>(layer: &Layer<'g>) -> Tops<'g> {
    with_sizes(layer, Sizes::Faceboxes)
}

fn with_sizes<'g>(layer: &Layer<'g>, sizes: Sizes) -> Tops<'g> {
    let p = layer.param::<PriorBoxParameter>();
    lay_out(layer, &p, &cell_priors(layer, &p, sizes)?)
}

/// MhLiao/TextBoxes follows each box with a copy on the cell's lower edge, and clips by default.
pub fn textboxes<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let mut p = layer.param::<PriorBoxParameter>();
    p.clip.get_or_insert(true);
    let priors = cell_priors(layer, &p, Sizes::Fractional)?;
    lay_out(layer, &p, &with_lower_copies(&p, &priors))
}

/// MhLiao/TextBoxes_plusplus has SSD's boxes, and makes those copies with `denser_prior_boxes`.
pub fn textboxes_plusplus<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<PriorBoxParameter>();
    let mut priors = cell_priors(layer, &p, Sizes::Whole)?;
    if layer.param::<TextBoxesPriorFields>().denser_prior_boxes() {
        priors = with_lower_copies(&p, &priors);
    }
    lay_out(layer, &p, &priors)
}

/// PriorBoxClustered (openvinotoolkit/training_toolbox_caffe, prior_box_clustered_layer.cpp) has a box for each
/// `width` and `height`, and ignores SSD's sizes and ratios.
pub fn clustered<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let written = layer.param::<PriorBoxParameter>();
    let p = PriorBoxParameter { min_size: Vec::new(), max_size: Vec::new(), aspect_ratio: Vec::new(), ..written };
    ensure!(!layer.param::<SizedPriorFields>().width.is_empty(), "`prior_box_param` needs a width and a height");
    lay_out(layer, &p, &cell_priors(layer, &p, Sizes::Fractional)?)
}

/// OpenCV repeats each box at its own offsets, clips by default, and always takes the image's size from the bottom.
pub fn opencv<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let written = layer.param::<PriorBoxParameter>();
    let p =
        PriorBoxParameter { clip: written.clip.or(Some(true)), img_size: None, img_h: None, img_w: None, ..written };
    let OpencvPriorFields { offset_h, offset_w } = layer.param();
    // With more than two, OpenCV makes room for more boxes than it writes.
    ensure!(
        offset_w.len() == offset_h.len() && offset_w.len() <= 2,
        "give `offset_h` and `offset_w` once or twice each"
    );
    let mut priors = cell_priors(layer, &p, Sizes::Fractional)?;
    if !offset_w.is_empty() {
        let offsets: Vec<_> = offset_w.iter().zip(&offset_h).map(|(&x, &y)| [x, y]).collect();
        priors = at_offsets(&priors, &offsets);
    }
    lay_out(layer, &p, &priors)
}

pub fn has_faceboxes_sizes(layer: &Layer) -> bool {
    layer.param::<PriorBoxParameter>().min_size.iter().any(|size| [32.0, 64.0].contains(size))
}

pub fn has_fraction_or_width(layer: &Layer) -> bool {
    let p = layer.param::<PriorBoxParameter>();
    let has_fraction = p.min_size.iter().chain(&p.max_size).any(|size| size.fract() != 0.0);
    has_fraction || !layer.param::<SizedPriorFields>().width.is_empty()
}

fn with_lower_copies(p: &PriorBoxParameter, priors: &[Prior]) -> Vec<Prior> {
    at_offsets(priors, &[[p.offset(); 2], [p.offset(), 1.0]])
}

fn at_offsets(priors: &[Prior], offsets: &[[f32; 2]]) -> Vec<Prior> {
    priors.iter().flat_map(|&prior| offsets.iter().map(move |&offset| Prior { offset, ..prior })).collect()
}

/// The boxes of one cell, in Caffe's order.
fn cell_priors(layer: &Layer, p: &PriorBoxParameter, sizes: Sizes) -> Result<Vec<Prior>> {
    let dense = layer.param::<DensityPriorFields>();
    let SizedPriorFields { width, height } = layer.param();
    let lists = [
        &p.min_size,
        &p.max_size,
        &p.aspect_ratio,
        &dense.fixed_size,
        &dense.fixed_ratio,
        &dense.density,
        &width,
        &height,
    ];
    let are_positive = lists.into_iter().flatten().all(|&value| value > 0.0);
    ensure!(are_positive, "`prior_box_param` has a size or ratio of 0 or less");
    let squares = (p.min_size.len() + width.len()) as f32 + dense.density.iter().map(|side| side * side).sum::<f32>();
    let most = squares * (2 + 2 * p.aspect_ratio.len() + dense.fixed_ratio.len()) as f32;
    ensure!(most <= MAX_PER_CELL, "`prior_box_param` makes more than {MAX_PER_CELL} boxes for each cell");

    let mut priors = dense_priors(p, &dense)?;
    priors.extend(min_size_priors(p, sizes)?);
    ensure!(width.len() == height.len(), "there must be one `height` for each `width`");
    ensure!(width.is_empty() || priors.is_empty(), "`width` and height exclude min_size and fixed_size");
    priors.extend(width.iter().zip(&height).map(|(&width, &height)| Prior::centred(p, [width, height])));
    ensure!(!priors.is_empty(), "`prior_box_param` needs a min_size");
    Ok(priors)
}

/// 1, then each new `aspect_ratio`, followed by its reciprocal if `flip`.
fn ratios(p: &PriorBoxParameter) -> Vec<f32> {
    let mut ratios = vec![1.0f32];
    for &ratio in &p.aspect_ratio {
        if ratios.iter().all(|known| (known - ratio).abs() >= 1e-6) {
            ratios.push(ratio);
            if p.flip() {
                ratios.push(ratio.recip());
            }
        }
    }
    ratios
}

/// lippman1125/faceboxes_lqy's grids of `density` × `density` boxes.
fn dense_priors(p: &PriorBoxParameter, dense: &DensityPriorFields) -> Result<Vec<Prior>> {
    ensure!(dense.fixed_size.len() == dense.density.len(), "there must be one `density` for each `fixed_size`");
    let has_own_ratios = !dense.fixed_ratio.is_empty();
    let ratios = if has_own_ratios { dense.fixed_ratio.clone() } else { ratios(p) };
    let mut priors = Vec::new();
    for (&side, &density) in dense.fixed_size.iter().zip(&dense.density) {
        let gap = (side / density.trunc()).trunc();
        for &ratio in &ratios {
            let side = if ratio == 1.0 && !has_own_ratios { side.trunc() } else { side };
            let prior = Prior { is_trimmed: true, ..Prior::stretched(p, side, ratio) };
            priors.extend(prior.spread(density as u32, gap / 2.0 - (side / 2.0).trunc(), gap));
        }
    }
    Ok(priors)
}

fn min_size_priors(p: &PriorBoxParameter, sizes: Sizes) -> Result<Vec<Prior>> {
    ensure!([0, p.min_size.len()].contains(&p.max_size.len()), "there must be one `max_size` for each min_size");
    let rounded = |size: f32| if sizes == Sizes::Fractional { size } else { size.trunc() };
    let square = |side: f32| Prior::centred(p, [side; 2]);
    let ratios = ratios(p);
    let mut priors = Vec::new();
    for (index, side) in p.min_size.iter().copied().map(rounded).enumerate() {
        match (sizes, side) {
            (Sizes::Faceboxes, 32.0) => priors.extend(square(side - 1.0).spread(4, -16.0, 8.0)),
            (Sizes::Faceboxes, 64.0) => priors.extend(square(side - 1.0).spread(2, -16.0, 16.0)),
            (Sizes::Faceboxes, _) => priors.push(square(side - 1.0)),
            _ => priors.push(square(side)),
        }
        if let Some(&larger) = p.max_size.get(index) {
            priors.push(square((side * rounded(larger)).sqrt()));
        }
        let others = ratios.iter().filter(|ratio| (*ratio - 1.0).abs() >= 1e-6);
        priors.extend(others.map(|&ratio| Prior::stretched(p, side, ratio)));
    }
    Ok(priors)
}

/// One axis of the map, along which a cell's boxes are repeated.
struct Axis<'a, 'g> {
    layer: &'a Layer<'g>,
    priors: &'a [Prior],
    /// 0 for x, and 1 for y.
    index: usize,
    cells: Dim,
    /// The image's size on this axis, and the distance between cells, in pixels.
    image: Var<'g>,
    step: Var<'g>,
}

impl<'a, 'g> Axis<'a, 'g> {
    fn new(layer: &'a Layer<'g>, p: &PriorBoxParameter, priors: &'a [Prior], index: usize) -> Result<Self> {
        let g = layer.g;
        let cells = layer.shape::<4>(0)?[3 - index].clone();
        let image = match [p.img_w, p.img_h][index].or(p.img_size) {
            Some(size) => g.float_size(positive("img_size", size)?),
            None => g.float_size(&layer.shape::<4>(1)?[3 - index]),
        };
        let step = match [p.step_w, p.step_h][index].or(p.step) {
            Some(step) if step > 0.0 => g.floats(&[1], &[step]),
            Some(_) => bail!("`step` must be positive"),
            None => image / g.float_size(&cells),
        };
        Ok(Self { layer, priors, index, cells, image, step })
    }

    /// (P, 4): for each box, two numbers in the places that this axis's low and high edge have among the corners.
    fn table(&self, edges: impl Fn(&Prior) -> [f32; 2]) -> Var<'g> {
        let mut numbers = Vec::new();
        for [low, high] in self.priors.iter().map(edges) {
            numbers.extend(if self.index == 0 { [low, 0.0, high, 0.0] } else { [0.0, low, 0.0, high] });
        }
        self.layer.g.floats(&[self.priors.len() as i64, 4], &numbers)
    }

    /// (cells, P, 4): this axis's part of the corners, with zeros for the other's.
    fn corners(&self, clips: bool) -> Var<'g> {
        let axis = self.index;
        let cell = self.layer.g.count_up(&self.cells).reshape(&dims![self.cells, 1, 1]) * self.table(|_| [1.0; 2]);
        let centre = (cell + self.table(|prior| [prior.offset[axis]; 2])) * self.step;
        let reach = self.table(|prior| [-0.5, 0.5].map(|side| prior.shift[axis] + side * prior.size[axis]));
        let corners = (centre + reach) / self.image;
        if !clips && self.priors.iter().all(|prior| !prior.is_trimmed) {
            return corners;
        }
        let bounds = |prior: &Prior| match (clips, prior.is_trimmed) {
            (true, _) => ([0.0, 0.0], [1.0, 1.0]),
            (false, true) => ([0.0, f32::MIN], [f32::MAX, 1.0]),
            (false, false) => ([f32::MIN; 2], [f32::MAX; 2]),
        };
        corners.at_least(self.table(|prior| bounds(prior).0)).at_most(self.table(|prior| bounds(prior).1))
    }
}

/// Repeats a cell's boxes over the map, and adds the row of variances.
fn lay_out<'g>(layer: &Layer<'g>, p: &PriorBoxParameter, priors: &[Prior]) -> Tops<'g> {
    let g = layer.g;
    ensure!(p.img_h.is_some() == p.img_w.is_some(), "`img_h` and `img_w` go together");
    ensure!(p.step_h.is_some() == p.step_w.is_some(), "`step_h` and `step_w` go together");
    let columns = Axis::new(layer, p, priors, 0)?;
    let rows = Axis::new(layer, p, priors, 1)?;
    let corners = rows.corners(p.clip()).unsqueeze(&[1]) + columns.corners(p.clip());

    let variance = match p.variance[..] {
        [] => [0.1; 4],
        [all] => [all; 4],
        [a, b, c, d] => [a, b, c, d],
        _ => bail!("there must be one `variance` or four"),
    };
    let count = &rows.cells * &columns.cells * priors.len();
    let variances = g.floats(&[4], &variance).expand(&dims![count, 4]);
    Ok(vec![g.concat(&[corners, variances].map(|row| row.reshape(&dims![1, 1, &count * 4])), 1)])
}

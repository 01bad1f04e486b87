//! Bilinear pooling (gy20073/compact_bilinear_pooling: bilinear_layer.cpp, compact_bilinear_layer.cpp and
//! signed_sqrt_layer.cpp), on the products `a[i]·b[j]` of two bottoms' channels.

use crate::Result;
use crate::caffe::proto::CompactBilinearParameter;
use crate::graph::{Dim, Reduce, Var};
use crate::layers::context::{fixed, positive, shapes_agree};
use crate::layers::{Layer, Tops};

/// Entries in CompactBilinear's table of pairs. Two bottoms of 2048 channels need about a third.
const MAX_TABLE: i64 = 1 << 24;

/// Each product summed over the map.
pub fn bilinear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let [a, b] = flattened_maps(layer)?;
    Ok(vec![pooled_products(a, b).unsqueeze(&[3])])
}

/// `sign(x) · √|x|`
pub fn signed_sqrt<'g>(layer: &Layer<'g>) -> Tops<'g> {
    Ok(vec![layer.x().apply("Sign") * layer.x().apply("Abs").apply("Sqrt")])
}

/// `y[d] = D · Σ s[i]·t[j]·a[i]·b[j]` over the pairs with `(h[i] + k[j]) mod D = d`. The factor comes from an unscaled
/// inverse FFT.
pub fn compact_bilinear<'g>(layer: &Layer<'g>) -> Tops<'g> {
    let p = layer.param::<CompactBilinearParameter>();
    let g = layer.g;
    let outputs = positive("num_output", p.num_output())?;
    let [n, _, h, w] = layer.shape(0)?;
    let [a, b] = flattened_maps(layer)?;
    let a_channels = fixed(&a.dim(1))?;
    let b_channels = fixed(&b.dim(1))?;
    require_room(a_channels.saturating_mul(b_channels).max(outputs))?;

    let mut random = GlibcRandom::new();
    let of_a = Sketch::draw(&mut random, a_channels, outputs);
    let of_b = Sketch::draw(&mut random, b_channels, outputs);
    let table = pairs_of_each_output(&of_a, &of_b, outputs as usize)?;
    layer.note("its random tables are not stored, so they are those that Caffe draws on Linux");

    let a = a * (g.floats(&[a_channels, 1], &of_a.signs) * outputs as f32);
    let b = b * g.floats(&[b_channels, 1], &of_b.signs);
    let products = if p.sum_pool() {
        pooled_products(a, b)
    } else {
        (a.unsqueeze(&[2]) * b.unsqueeze(&[1])).reshape(&dims![n, a_channels * b_channels, &h * &w])
    };
    let terms = products.pad(&dims![0, 0], &dims![1, 0], 0.0).gather(1, g.integers(&table));
    let by_output = terms.reshape(&dims![n, outputs, table.len() as i64 / outputs, products.dim(2)]);
    let shape = if p.sum_pool() { dims![n, outputs, 1, 1] } else { dims![n, outputs, h, w] };
    Ok(vec![by_output.reduce(Reduce::Sum, [2], true).reshape(&shape)])
}

/// Both bottoms as (item, channel, position).
fn flattened_maps<'g>(layer: &Layer<'g>) -> Result<[Var<'g>; 2]> {
    let [n, a_channels, h, w] = layer.shape(0)?;
    let b_channels = layer.bottoms[1].dim(1);
    let fits = shapes_agree(&layer.bottoms[1].shape(), &dims![n, b_channels, h, w])?;
    ensure!(fits, "{} and {} may differ only in their channels", layer.describe(0), layer.describe(1));
    let area = h * w;
    Ok([layer.x().reshape(&dims![n, a_channels, area]), layer.bottoms[1].reshape(&dims![n, b_channels, area])])
}

/// As (item, pair, 1).
fn pooled_products<'g>(a: Var<'g>, b: Var<'g>) -> Var<'g> {
    let pairs: Dim = a.dim(1) * b.dim(1);
    a.with("MatMul", b.swap_axes(1, 2)).reshape(&dims![a.dim(0), pairs, 1])
}

fn require_room(entries: i64) -> Result<()> {
    ensure!(entries <= MAX_TABLE, "its channels and `num_output` need a table of more than {MAX_TABLE} entries");
    Ok(())
}

/// A count sketch: an output and a sign for each channel.
struct Sketch {
    outputs: Vec<usize>,
    signs: Vec<f32>,
}

impl Sketch {
    fn draw(random: &mut GlibcRandom, channels: i64, output_count: i64) -> Self {
        let outputs = (0..channels).map(|_| random.draw() as usize % output_count as usize).collect();
        let signs = (0..channels).map(|_| if random.draw() % 2 == 1 { 1.0 } else { -1.0 }).collect();
        Self { outputs, signs }
    }
}

/// One row for each output, with the numbers of its pairs. Rows are filled up with the number after the last pair.
fn pairs_of_each_output(a: &Sketch, b: &Sketch, outputs: usize) -> Result<Vec<i64>> {
    let output_of_each_pair = || a.outputs.iter().flat_map(|h| b.outputs.iter().map(move |k| (h + k) % outputs));
    let mut counts = vec![0; outputs];
    output_of_each_pair().for_each(|output| counts[output] += 1);
    let width = counts.iter().copied().fold(1, usize::max);
    require_room((width as i64).saturating_mul(outputs as i64))?;
    let mut table = vec![(a.outputs.len() * b.outputs.len()) as i64; width * outputs];
    for (pair, output) in output_of_each_pair().enumerate() {
        counts[output] -= 1;
        table[output * width + counts[output]] = pair as i64;
    }
    Ok(table)
}

/// The values of glibc's `rand()` after `srand(1)`.
struct GlibcRandom(Vec<u32>);

impl GlibcRandom {
    fn new() -> Self {
        let mut history = vec![1];
        for at in 1..31 {
            history.push((16807 * u64::from(history[at - 1]) % 0x7fff_ffff) as u32);
        }
        history.extend_from_within(..3);
        let mut random = Self(history);
        while random.0.len() < 344 {
            random.draw();
        }
        random
    }

    fn draw(&mut self) -> u32 {
        let at = self.0.len();
        let next = self.0[at - 31].wrapping_add(self.0[at - 3]);
        self.0.push(next);
        next / 2
    }
}

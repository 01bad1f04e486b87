//! The inputs of a comparison: those that the user feeds, and random ones that put the model to the test.

use ndarray::{ArrayD, Axis};
use rustc_hash::FxHashMap;

use super::probe::{after_normalisation, evaluate};
use crate::Result;
use crate::convert::{Extent, Summary, TensorInfo};
use crate::graph::{DType, Graph};
use crate::run::{Blobs, Slot, random_input};
use crate::words::{list, unknown_name};

/// In the graph's order.
pub struct Inputs(Vec<Input>);

struct Input {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    fed: Option<ArrayD<f32>>,
}

/// A kind of random values. Nothing says what a model's inputs mean, so the kinds are tried in turn.
#[derive(Clone, Copy, PartialEq)]
enum Draw {
    /// Floats of either sign, and integers that do as indices and markers.
    Usual,
    /// For roots, logarithms and divisors.
    Positive,
    /// For integers of which some are indices, and others divisors or lengths.
    Ones,
}

/// The values that a model expects of an input.
#[derive(Clone, Copy)]
struct Spread {
    centre: f32,
    reach: f32,
}

/// The sizes of named axes, which inputs share.
type Sizes = FxHashMap<String, usize>;

pub fn slots(graph: &Graph) -> Vec<Slot> {
    let slot =
        |input: TensorInfo| Slot { shape: input.shape.iter().flatten().map(Extent::fixed).collect(), name: input.name };
    Summary::of(graph).inputs.into_iter().map(slot).collect()
}

impl Inputs {
    /// A dynamic axis of an input that is not `fed` gets its size in `usual`.
    pub fn new(graph: &Graph, fed: Blobs, usual: &[Slot]) -> Result<Self> {
        let declared = Summary::of(graph).inputs;
        let mut sizes = Sizes::default();
        for (name, array) in &fed {
            let Some(input) = declared.iter().find(|input| input.name == *name) else {
                return Err(unknown_name("input", name, declared.iter().map(|input| input.name.as_str())));
            };
            check_shape(input, array.shape(), &mut sizes)?;
        }

        let mut arrays: FxHashMap<_, _> = fed.into_iter().collect();
        let mut inputs = Vec::new();
        for (input, id) in declared.into_iter().zip(graph.fed_inputs()) {
            let fed = arrays.remove(&input.name);
            let shape = match &fed {
                Some(array) => array.shape().to_vec(),
                None => choose_shape(&input, usual, &mut sizes)?,
            };
            inputs.push(Input { name: input.name, dtype: graph.values[id].dtype, shape, fed });
        }
        Ok(Self(inputs))
    }

    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.0.iter().map(|input| (input.name.as_str(), input.shape.as_slice()))
    }

    pub fn first_unfed(&self) -> Option<&str> {
        self.0.iter().find(|input| input.fed.is_none()).map(|input| input.name.as_str())
    }

    pub fn fed(&self) -> Blobs {
        self.0.iter().filter_map(|input| Some((input.name.clone(), input.fed.clone()?))).collect()
    }

    /// The inputs on which `reference` runs with the fewest NaNs and infinities, and its outputs for them.
    pub fn run_reference(&self, reference: &Graph) -> Result<(Blobs, Vec<ArrayD<f32>>)> {
        let spreads: Vec<_> = self.0.iter().map(|input| self.spread(reference, input)).collect();
        let attempt = |draw: Draw| {
            let arrays = self.draw(draw, &spreads);
            evaluate(reference, &reference.body.outputs, &arrays).map(|outputs| (arrays, outputs))
        };
        let flaws = |result: &Result<(Blobs, Vec<ArrayD<f32>>)>| match result {
            Ok((_, outputs)) => outputs.iter().flatten().filter(|value| !value.is_finite()).count(),
            Err(_) => usize::MAX,
        };

        let mut best = attempt(Draw::Usual);
        for draw in [Draw::Positive, Draw::Ones] {
            if flaws(&best) > 0 && self.0.iter().any(|input| input.changes_with(draw)) {
                let next = attempt(draw);
                if flaws(&next) < flaws(&best) {
                    best = next;
                }
            }
        }
        match self.first_unfed() {
            Some(name) => best.map_err(|error| error.and(format_args!(" (\"{name}\" was random; try --feed)"))),
            None => best,
        }
    }

    /// What a model expects if it subtracts a large mean from the input, or scales it down. Values within ±1 would
    /// drown there.
    fn spread(&self, graph: &Graph, input: &Input) -> Option<Spread> {
        if input.fed.is_some() || !input.is_float() {
            return None;
        }
        let id = graph.fed_inputs().find(|&id| graph.values[id].name == input.name)?;
        let normalised = after_normalisation(graph, id);
        if normalised == id || graph.values[normalised].dtype != DType::FLOAT {
            return None;
        }
        let response = |level: f32| {
            let flat = self.shapes().map(|(name, shape)| (name.to_owned(), ArrayD::from_elem(shape, level)));
            evaluate(graph, &[normalised], &flat.collect()).ok()?.pop()
        };
        let offset = response(0.0)?;
        let gain = response(1.0)? - &offset;
        let centre = -average(&(offset / &gain));
        // A mean is mid-grey. Without one, the input reaches as far as is scaled to 1.
        let reach = centre.abs().max(1.0 / average(&gain.abs()));
        (centre.is_finite() && reach.is_finite() && reach > 1.0).then_some(Spread { centre, reach })
    }

    fn draw(&self, draw: Draw, spreads: &[Option<Spread>]) -> Blobs {
        let mut arrays = Blobs::new();
        for (index, input) in self.0.iter().enumerate() {
            let array = match (&input.fed, &self.0[0].shape[..]) {
                (Some(array), _) => array.clone(),
                (None, &[_, _, height, width]) if input.name == "im_info" => image_info(&input.shape, height, width),
                (None, _) => input.random(index as u64, draw, spreads[index]),
            };
            arrays.push((input.name.clone(), array));
        }
        arrays
    }
}

impl Input {
    fn is_float(&self) -> bool {
        self.dtype.encoding().is_some()
    }

    fn changes_with(&self, draw: Draw) -> bool {
        self.fed.is_none() && (draw != Draw::Ones || !self.is_float())
    }

    fn random(&self, seed: u64, draw: Draw, spread: Option<Spread>) -> ArrayD<f32> {
        if self.is_float() {
            let range = match (spread, draw) {
                (Some(Spread { centre, reach }), Draw::Usual) => [centre - reach, centre + reach],
                (Some(Spread { centre, reach }), _) => [centre + 0.7 * reach, centre + reach],
                (None, Draw::Usual) if self.shape.len() > 2 => [-1.0, 1.0],
                // A short input may hold markers or indices.
                (None, Draw::Usual) => [0.0, 1.0],
                (None, _) => [0.1, 1.0],
            };
            return tinted(random_input(&self.shape, seed, range));
        }
        let range = match (self.dtype, draw) {
            (_, Draw::Ones) => [1.0, 1.0],
            (DType::UINT8, Draw::Usual) => [0.0, 256.0],
            (DType::UINT8, Draw::Positive) => [1.0, 256.0],
            (DType::BOOL, _) | (_, Draw::Usual) => [0.8, 2.0],
            (_, Draw::Positive) => [2.0, 10.0],
        };
        let values = random_input(&self.shape, seed, range);
        if self.dtype == DType::UINT8 && draw == Draw::Usual { tinted(values).floor() } else { values.floor() }
    }
}

fn average(array: &ArrayD<f32>) -> f32 {
    (array.iter().map(|&value| f64::from(value)).sum::<f64>() / array.len() as f64) as f32
}

/// Gives an image's three channels different strengths, so that a swap shows even after pooling.
fn tinted(mut array: ArrayD<f32>) -> ArrayD<f32> {
    let axis = match array.shape() {
        [_, 3, _, _] => Axis(1),
        [_, _, _, 3] => Axis(3),
        _ => return array,
    };
    for (mut channel, strength) in array.axis_iter_mut(axis).zip([1.0, 0.85, 0.7]) {
        channel *= strength;
    }
    array
}

/// Faster R-CNN's second input: the image's height and width, and a scale of 1.
fn image_info(shape: &[usize], height: usize, width: usize) -> ArrayD<f32> {
    let mut info = ArrayD::ones(shape);
    for (slot, size) in info.iter_mut().zip([height, width]) {
        *slot = size as f32;
    }
    info
}

fn check_shape(input: &TensorInfo, fed: &[usize], sizes: &mut Sizes) -> Result<()> {
    let Some(declared) = &input.shape else { return Ok(()) };
    let admits = |(extent, size): (&Extent, &usize)| extent.fixed().is_none_or(|fixed| fixed == *size);
    let fits = declared.len() == fed.len() && declared.iter().zip(fed).all(admits);
    ensure!(fits, "the model takes \"{}\" as {}, but the array is {}", input.name, list(declared), list(fed));
    sizes.extend(declared.iter().map(Extent::to_string).zip(fed.iter().copied()));
    Ok(())
}

fn choose_shape(input: &TensorInfo, usual: &[Slot], sizes: &mut Sizes) -> Result<Vec<usize>> {
    let name = &input.name;
    let Some(declared) = &input.shape else {
        return Err(error!("the shape of \"{name}\" is not known").remedy("pass it with --feed"));
    };
    let usual = usual.iter().find(|slot| slot.name == *name && slot.shape.len() == declared.len());
    let mut shape = Vec::new();
    for (axis, extent) in declared.iter().enumerate() {
        let small = match axis {
            0 => 1,
            _ if declared.len() >= 4 => 64,
            _ => 8,
        };
        let guess = usual.and_then(|slot| slot.shape[axis]).unwrap_or(small);
        let formula = extent.to_string();
        shape.push(match extent.fixed() {
            Some(size) => size,
            None if formula == "?" => guess,
            None => *sizes.entry(formula).or_insert(guess),
        });
    }
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    ensure!(count.is_some_and(|count| count <= i32::MAX as usize), "the input \"{name}\" is too large to run");
    Ok(shape)
}

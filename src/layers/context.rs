//! What a layer's function is given, and the checks that layers share.
//!
//! A message that names a field in backticks is shown at that field's line.

use std::cell::{Cell, RefCell};

use super::{Grid, NetLayer, Parameters, Settings, Supply, WholeNet};
use crate::Result;
use crate::caffe::Phase;
use crate::caffe::proto::LayerParameter;
use crate::caffe::text::Parameter;
use crate::graph::{Builder, Dim, Var};
use crate::words::list;

pub struct Layer<'g> {
    pub g: &'g Builder,
    pub proto: &'g LayerParameter,
    /// Its blocks, as the variant at hand reads them.
    pub parameters: Cell<Parameters<'g>>,
    pub bottoms: Vec<Var<'g>>,
    pub settings: &'g Settings,
    pub supply: Supply<'g>,
    /// One for each bottom.
    pub grids: Vec<Grid>,
    /// That of the tops, if the layer moves pixels in a known way.
    pub top_grid: Cell<Option<Grid>>,
    /// What the user should know about how the layer was read.
    pub notes: RefCell<Vec<String>>,
    pub net: &'g WholeNet<'g>,
    /// Its place in `net`, and for each bottom that of the layer which wrote it.
    pub index: usize,
    pub writers: Vec<usize>,
    /// Whether Caffe gives the first top the first bottom's memory.
    pub is_in_place: bool,
    /// Whether neither the user nor a marker has settled the variant.
    pub is_guess: Cell<bool>,
    /// A detector's boxes and scores, if it ends there and has no top.
    pub decoded: Cell<Option<[Var<'g>; 2]>>,
}

impl<'g> Layer<'g> {
    /// The first bottom.
    pub fn x(&self) -> Var<'g> {
        self.bottoms[0]
    }

    pub fn is_training(&self) -> bool {
        self.proto.phase.map_or(self.settings.phase, |_| self.proto.phase().into()) == Phase::Train
    }

    /// For a layer that draws random numbers in the TRAIN phase.
    pub fn refuse_randomness_of_training(&self) -> Result<()> {
        if self.is_training() {
            return Err(
                error!(Unsupported: "{} is random in the TRAIN `phase`, so no graph can equal it", self.proto.r#type())
                    .remedy("use the TEST phase"),
            );
        }
        Ok(())
    }

    /// One of the messages that the variant's row lists. It has its defaults if the prototxt leaves it out, or if
    /// the row does not list it, so one function can serve the forks that only add fields.
    pub fn param<M: Parameter>(&self) -> M {
        self.parameters.get().all().next().unwrap_or_default()
    }

    /// The layer as it is written and stored.
    pub fn itself(&self) -> &'g NetLayer<'g> {
        &self.net.layers[self.index]
    }

    /// The layer that last wrote a bottom.
    pub fn writer(&self, bottom: usize) -> &'g NetLayer<'g> {
        &self.net.layers[self.writers[bottom]]
    }

    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().push(note.into());
    }

    /// A bottom's name and shape, for messages.
    pub fn describe(&self, bottom: usize) -> String {
        format!("\"{}\" {}", self.proto.bottom[bottom], list(self.bottoms[bottom].shape()))
    }

    /// The shape of a bottom that must have `N` axes.
    pub fn shape<const N: usize>(&self, bottom: usize) -> Result<[Dim; N]> {
        self.bottoms[bottom]
            .shape()
            .try_into()
            .map_err(|_| error!("the `bottom` {} must have {N} axes", self.describe(bottom)))
    }

    /// The shape of a bottom of at most four axes, filled up with 1s as Caffe's oldest layers read it.
    pub fn padded_shape(&self, bottom: usize) -> Result<[Dim; 4]> {
        let shape = self.bottoms[bottom].shape();
        ensure!(shape.len() <= 4, "the `bottom` {} has more than 4 axes", self.describe(bottom));
        Ok(std::array::from_fn(|axis| shape.get(axis).cloned().unwrap_or(Dim::Known(1))))
    }

    pub fn require_rank(&self, bottom: usize, least: usize) -> Result<()> {
        let has_enough = self.bottoms[bottom].rank() >= least;
        ensure!(has_enough, "the `bottom` {} must have at least {least} axes", self.describe(bottom));
        Ok(())
    }

    /// An axis of the first bottom, given in `field`, counted from the front.
    pub fn axis(&self, field: &str, axis: impl Into<i64>) -> Result<usize> {
        let axis = axis.into();
        let rank = self.x().rank() as i64;
        ensure!((-rank..rank).contains(&axis), "`{field}` {axis} is outside the axes of {}", self.describe(0));
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// The axis of Concat and Slice, which also has an `old` field.
    pub fn axis_or(&self, axis: Option<i32>, (old_field, old): (&str, Option<u32>)) -> Result<usize> {
        match (axis, old) {
            (Some(_), Some(_)) => bail!("`{old_field}` and `axis` are both given"),
            (_, Some(old)) => self.axis(old_field, old),
            _ => self.axis("axis", axis.unwrap_or(1)),
        }
    }
}

/// The number that a size must be, as when weights depend on it.
pub fn fixed(size: &Dim) -> Result<i64> {
    size.known().ok_or_else(|| cannot_vary(size))
}

fn cannot_vary(size: &Dim) -> crate::Error {
    error!("it needs a fixed size where its bottom has {size}, so that axis cannot vary")
        .remedy("give the axis a number in --input-shape, or end the graph before this layer with --outputs")
}

/// Whether two sizes can be equal. It is an error if that ties a dynamic axis to one number.
pub fn agree(a: &Dim, b: &Dim) -> Result<bool> {
    match (a, b) {
        (Dim::Known(_), varying @ Dim::Sum(_)) | (varying @ Dim::Sum(_), Dim::Known(_)) if varying.is_determined() => {
            Err(cannot_vary(varying))
        }
        _ => Ok(!a.differs_from(b)),
    }
}

/// [`agree`] for whole shapes.
pub fn shapes_agree(a: &[Dim], b: &[Dim]) -> Result<bool> {
    a.iter().zip(b).try_fold(a.len() == b.len(), |so_far, (a, b)| Ok(so_far && agree(a, b)?))
}

/// The value of a field that must be above zero.
pub fn positive(field: &str, value: impl Into<i64>) -> Result<i64> {
    let value = value.into();
    ensure!((1..=i32::MAX.into()).contains(&value), "`{field}` must be a positive 32-bit number, not {value}");
    Ok(value)
}

/// `size / divisor`, which must be whole. `what` names the size, and `field` the divisor.
pub fn divided(what: &str, size: &Dim, field: &str, divisor: i64) -> Result<Dim> {
    let is_whole = size.known().is_none_or(|size| size % divisor == 0);
    ensure!(is_whole, "{what}, {size}, is not a multiple of {divisor}, as `{field}` requires");
    Ok(size.div_floor(divisor))
}

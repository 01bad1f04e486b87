//! Inputs for a forward pass: from arrays, archives and images, or at random.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use ndarray::{Array3, ArrayD, Axis, Slice};

use super::{Blobs, read_image};
use crate::files::{Source, numpy};
use crate::words::{list, unknown_name};
use crate::{Error, Result};

/// A file to feed. Parses from `NAME=FILE`, or from `FILE` for an `.npz` or a net with one input.
#[derive(Clone, Debug)]
pub struct Feed {
    /// The input.
    pub name: Option<String>,
    /// A `.npy` array, a PNG or JPEG image, or an `.npz` keyed by input name.
    pub path: PathBuf,
}

impl FromStr for Feed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once('=').filter(|_| !Path::new(text).exists()) {
            Some((name, path)) => Self { name: Some(name.to_owned()), path: path.into() },
            None => Self { name: None, path: text.into() },
        })
    }
}

/// An input that a file can be fed to.
pub struct Slot {
    pub name: String,
    /// As the graph takes it. `None` is a size that the file may choose.
    pub shape: Vec<Option<usize>>,
}

/// How a graph takes an image.
#[derive(Clone, Copy, Default)]
pub struct ImageFormat {
    pub is_rgb: bool,
    pub is_channels_last: bool,
}

pub fn load_feeds(feeds: &[Feed], slots: &[Slot], format: ImageFormat) -> Result<Blobs> {
    let names = || slots.iter().map(|slot| slot.name.as_str());
    let mut blobs = Blobs::new();
    for Feed { name, path } in feeds {
        let source = Source::open(path)?;
        let head = source.head()?;
        if head.starts_with(b"PK") {
            let mut arrays = numpy::npz_from(&source)?;
            arrays.retain(|(key, _)| name.as_ref().is_none_or(|name| name == key));
            ensure!(!arrays.is_empty(), "{} has no array {}", path.display(), name.as_deref().unwrap_or("at all"));
            blobs.extend(arrays);
            continue;
        }
        let name = match (name, slots) {
            (Some(name), _) | (None, [Slot { name, .. }]) => name,
            _ => {
                return Err(error!("the net's inputs are {}", list(names()))
                    .remedy("write --feed NAME=FILE")
                    .in_file(path));
            }
        };
        let array = if head.starts_with(numpy::NPY_MAGIC) {
            numpy::npy_from(&source)?
        } else {
            let slot =
                slots.iter().find(|slot| slot.name == *name).ok_or_else(|| unknown_name("input", name, names()))?;
            image_for(slot, &source.read(0..source.len())?, format).map_err(|error| error.in_file(path))?
        };
        blobs.push((name.clone(), array));
    }
    Ok(blobs)
}

fn image_for(slot: &Slot, file: &[u8], format: ImageFormat) -> Result<ArrayD<f32>> {
    let [batch, channels, height, width] = match (&slot.shape[..], format.is_channels_last) {
        (&[n, c, h, w], false) | (&[n, h, w, c], true) => [n, c, h, w],
        // With no shape declared, the image sets it.
        ([], _) => [None; 4],
        _ => bail!("the input \"{}\" does not have four axes, so it cannot take an image", slot.name),
    };
    let rgb = read_image(file, [height, width])?;
    let pixels: Array3<f32> = match channels {
        // The weights of ITU-R BT.601, which Caffe's and OpenCV's readers use.
        Some(1) => {
            rgb.map_axis(Axis(2), |pixel| 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]).insert_axis(Axis(2))
        }
        Some(3) | None if format.is_rgb => rgb,
        Some(3) | None => rgb.slice_axis_move(Axis(2), Slice::new(0, None, -1)),
        Some(other) => bail!("the input \"{}\" has {other} channels, so it cannot take an image", slot.name),
    };
    let item = if format.is_channels_last { pixels } else { pixels.permuted_axes([2, 0, 1]) };
    let items = ndarray::stack(Axis(0), &vec![item.view(); batch.unwrap_or(1)]).map_err(|error| error!("{error}"))?;
    Ok(items.as_standard_layout().into_owned().into_dyn())
}

/// Values from `low` to `high`, the same for the same `seed`.
pub fn random_input(shape: &[usize], seed: u64, [low, high]: [f32; 2]) -> ArrayD<f32> {
    let mut state = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(1);
    ArrayD::from_shape_simple_fn(shape, || {
        // Knuth's MMIX generator, of which the high bits are good.
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        low + (high - low) * (state >> 40) as f32 / (1 << 24) as f32
    })
}

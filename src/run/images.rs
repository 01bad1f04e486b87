//! Images in, and pictures of feature maps out.

use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Luma, RgbImage};
use ndarray::{Array3, ArrayViewD};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::Result;
use crate::files::{Data, Output};
use crate::words::list;

/// A small map is enlarged until it is about this wide.
const SMALLEST_TILE: usize = 32;
const MAX_PIXELS: usize = 1 << 28;
/// The lines between tiles.
const GREY: u8 = 128;

/// A PNG or JPEG as (height, width, RGB) from 0 to 255, upright, and resized to those sizes that are given.
pub fn read_image(file: &[u8], [height, width]: [Option<usize>; 2]) -> Result<Array3<f32>> {
    let image = decode(file)
        .map_err(|error| error!("cannot read it: {error}").remedy("feed a .npy, .npz, PNG or JPEG file"))?;
    if image::guess_format(file).is_ok_and(|format| format == ImageFormat::Jpeg) {
        check_jpeg(file).map_err(|error| {
            error!("the JPEG is cut off or damaged: {}", error.to_string().trim()).remedy("get a whole copy of it")
        })?;
    }
    let rows = Tap::along(image.height(), height);
    let columns = Tap::along(image.width(), width);
    Ok(Array3::from_shape_fn((rows.len(), columns.len(), 3), |(y, x, channel)| {
        rows[y].mix(|row| columns[x].mix(|column| image[(column, row)][channel].into()))
    }))
}

fn decode(file: &[u8]) -> ImageResult<RgbImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// The image crate fills in with grey what a JPEG lacks, and cannot be told not to. Its decoder can.
fn check_jpeg(file: &[u8]) -> Result<(), DecodeErrors> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Stray bytes between the headers are common, and cost no pixel.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(false));
    decoder.decode_headers()?;
    decoder.set_options(decoder.options().set_strict_mode(true));
    decoder.decode().map(drop)
}

/// Where one pixel of a resized axis lies between two of the original's.
struct Tap {
    before: u32,
    after: u32,
    share: f32,
}

impl Tap {
    /// Bilinear between pixel centres and without smoothing, as `cv2.resize` is. The image crate's resize smooths.
    fn along(own: u32, wanted: Option<usize>) -> Vec<Self> {
        let wanted = wanted.unwrap_or(own as usize);
        let tap = |at: usize| {
            let position = ((at as f64 + 0.5) * f64::from(own) / wanted as f64 - 0.5).clamp(0.0, f64::from(own - 1));
            Self { before: position as u32, after: position.ceil() as u32, share: position.fract() as f32 }
        };
        (0..wanted).map(tap).collect()
    }

    fn mix(&self, value_at: impl Fn(u32) -> f32) -> f32 {
        let before = value_at(self.before);
        before + (value_at(self.after) - before) * self.share
    }
}

/// Writes a PNG of the first item's feature maps in a grid, from black at their common minimum to white at their maximum.
pub fn save_picture(path: &Path, blob: ArrayViewD<f32>) -> Result<()> {
    let (maps, height, width) = match *blob.shape() {
        [_, maps, height, width] | [maps, height, width] if !blob.is_empty() => (maps, height, width),
        [_, maps] if !blob.is_empty() => (maps, 1, 1),
        _ => {
            return Err(error!("a blob of shape {} has no feature maps", list(blob.shape()))
                .remedy("pick another with --blobs"));
        }
    };
    let values: Vec<f32> = blob.iter().take(maps * height * width).copied().collect();
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let least = finite().fold(f32::MAX, f32::min);
    let most = finite().fold(f32::MIN, f32::max);

    let zoom = (SMALLEST_TILE / height.max(width)).max(1);
    let columns = (maps as f64).sqrt().ceil() as usize;
    // A line follows each tile.
    let tile_height = height * zoom + 1;
    let tile_width = width * zoom + 1;
    let all_width = columns * tile_width - 1;
    let all_height = maps.div_ceil(columns) * tile_height - 1;
    ensure!(all_width * all_height <= MAX_PIXELS, "a blob of shape {} is too large to draw", list(blob.shape()));

    let picture = GrayImage::from_fn(all_width as u32, all_height as u32, |x, y| {
        let map = y as usize / tile_height * columns + x as usize / tile_width;
        let row = y as usize % tile_height / zoom;
        let column = x as usize % tile_width / zoom;
        let value = values.get((map * height + row) * width + column).filter(|_| row < height && column < width);
        Luma([value.map_or(GREY, |value| ((value - least) / (most - least) * 255.0).round() as u8)])
    });
    let mut png = Cursor::new(Vec::new());
    picture.write_to(&mut png, ImageFormat::Png).map_err(|error| error!("cannot encode the picture: {error}"))?;
    Output::save(path, Data::from(png.into_inner()).into())
}

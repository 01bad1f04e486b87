//! Images in, and pictures of feature maps out.

use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, GrayImage, ImageDecoder, ImageReader, Luma};
use ndarray::{Array3, ArrayViewD};

use crate::Result;
use crate::files::{Data, Output};
use crate::words::list;

/// A small map is enlarged until it is about this wide.
const SMALLEST_TILE: usize = 32;
const MAX_PIXELS: usize = 1 << 28;

/// A PNG or JPEG as (height, width, RGB) from 0 to 255, upright, and resized to those sizes that are given.
pub fn read_image(file: &[u8], [height, width]: [Option<usize>; 2]) -> Result<Array3<f32>> {
    let decode = || {
        let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        image::ImageResult::Ok(image.into_rgb8())
    };
    let image =
        decode().map_err(|error| error!("cannot read it: {error}").remedy("feed a .npy, .npz, PNG or JPEG file"))?;
    // Bilinear between pixel centres and without smoothing, as `cv2.resize` is. The image crate's resize smooths.
    let taps = |own: u32, wanted: Option<usize>| -> Vec<(u32, u32, f32)> {
        let wanted = wanted.unwrap_or(own as usize);
        let tap = |at: usize| {
            let position = ((at as f64 + 0.5) * f64::from(own) / wanted as f64 - 0.5).clamp(0.0, f64::from(own - 1));
            (position as u32, position.ceil() as u32, position.fract() as f32)
        };
        (0..wanted).map(tap).collect()
    };
    let (rows, columns) = (taps(image.height(), height), taps(image.width(), width));
    Ok(Array3::from_shape_fn((rows.len(), columns.len(), 3), |(y, x, channel)| {
        let ((top, bottom, down), (left, right, across)) = (rows[y], columns[x]);
        let mix = |a: f32, b: f32, share: f32| a + (b - a) * share;
        let row = |y| mix(image[(left, y)][channel].into(), image[(right, y)][channel].into(), across);
        mix(row(top), row(bottom), down)
    }))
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
    let (least, most) = (finite().fold(f32::MAX, f32::min), finite().fold(f32::MIN, f32::max));
    let (zoom, columns) = ((SMALLEST_TILE / height.max(width)).max(1), (maps as f64).sqrt().ceil() as usize);
    // A grey line follows each tile.
    let (tile_height, tile_width) = (height * zoom + 1, width * zoom + 1);
    let (all_width, all_height) = (columns * tile_width - 1, maps.div_ceil(columns) * tile_height - 1);
    ensure!(all_width * all_height <= MAX_PIXELS, "a blob of shape {} is too large to draw", list(blob.shape()));
    let picture = GrayImage::from_fn(all_width as u32, all_height as u32, |x, y| {
        let (x, y) = (x as usize, y as usize);
        let (map, row, column) =
            (y / tile_height * columns + x / tile_width, y % tile_height / zoom, x % tile_width / zoom);
        let value = values.get((map * height + row) * width + column).filter(|_| row < height && column < width);
        Luma([value.map_or(128, |value| ((value - least) / (most - least) * 255.0).round() as u8)])
    });
    let mut png = Cursor::new(Vec::new());
    picture
        .write_to(&mut png, image::ImageFormat::Png)
        .map_err(|error| error!("cannot encode the picture: {error}"))?;
    Output::save(path, Data::from(png.into_inner()).into())
}

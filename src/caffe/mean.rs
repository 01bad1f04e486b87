//! Mean images: `.binaryproto` and `.npy`.

use std::path::Path;
use std::sync::Arc;

use ndarray::{ArrayD, Axis};

use super::weights::read_blob_file;
use crate::Result;
use crate::files::{Source, mixups, numpy};

/// Reads a mean file, `.binaryproto` or `.npy`. An image comes back as channels × height × width.
pub fn read_mean(path: impl AsRef<Path>) -> Result<ArrayD<f32>> {
    mean_from(&Source::open(path.as_ref())?)
}

pub(crate) fn is_mean_file(source: &Arc<Source>) -> Result<bool> {
    Ok(source.head()?.starts_with(numpy::NPY_MAGIC) || matches!(read_blob_file(source), Ok(Some(_))))
}

pub(crate) fn mean_from(source: &Arc<Source>) -> Result<ArrayD<f32>> {
    let head = source.head()?;
    mixups::refuse(source.path(), &head)?;
    let mean = if head.starts_with(numpy::NPY_MAGIC) {
        numpy::npy_from(source)?
    } else {
        let not_a_mean = || error!("this is not a mean file").remedy("pass a .binaryproto or .npy file");
        read_blob_file(source)?.ok_or_else(|| not_a_mean().in_file(source.path()))?.to_array()?
    };
    Ok(if matches!(mean.shape(), [1, _, _, _]) { mean.index_axis_move(Axis(0), 0) } else { mean })
}

//! Weights out to NumPy and back.

use std::path::Path;

use crate::Result;
use crate::caffe::mean::{is_mean_file, mean_from};
use crate::caffe::weights::{Blob, Weights, parse_key, same_layout};
use crate::files::{Guard, Kind, Output, Source, numpy};
use crate::words::list;

/// Writes every blob of a caffemodel to an `.npz` file under the key `LAYER:INDEX`, and gives their number.
///
/// A mean file becomes the one array `mean`, or a bare array if `output` ends in `.npy`.
pub fn export_weights(input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<usize> {
    let source = Source::open(input.as_ref())?;
    let output = output.as_ref();
    Guard::reading([source.path()]).writes(output)?;
    let blobs: Vec<(String, Blob)> = if is_mean_file(&source)? {
        vec![("mean".into(), Blob::from_array(&mean_from(&source)?))]
    } else {
        Weights::from_source(source.clone())?.blobs().map(|(key, blob)| (key, blob.clone())).collect()
    };
    for (key, blob) in &blobs {
        blob.check().map_err(|error| error.context(format_args!("blob {key}")).in_file(source.path()))?;
    }
    let count = blobs.len();
    if output.extension().is_some_and(|extension| extension == "npy") {
        let [(_, only)] = &blobs[..] else {
            return Err(error!("a .npy file holds one array, not {count}")
                .remedy("write to an .npz file")
                .in_file(output));
        };
        let array = numpy::npy(&only.dims, only.data.clone())?;
        Output::create(output, Kind::Array)?.filled(array)?.commit()?;
    } else {
        numpy::write_npz(output, blobs.into_iter().map(|(key, blob)| (key, blob.dims, blob.data)))?;
    }
    Ok(count)
}

/// Writes `caffemodel` to `output` with the blobs that the `.npz` file names replaced, and every other byte as it
/// was. Gives their number. `output` may be `caffemodel` itself.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let (npz, copy) = (folder.path().join("w.npz"), folder.path().join("copy.caffemodel"));
/// caffe2onnx::export_weights("examples/edges.caffemodel", &npz)?;
/// caffe2onnx::import_weights("examples/edges.caffemodel", &npz, &copy)?;
/// assert_eq!(std::fs::read(&copy)?, std::fs::read("examples/edges.caffemodel")?);
/// # Ok::<(), caffe2onnx::Error>(())
/// ```
pub fn import_weights(caffemodel: impl AsRef<Path>, npz: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<usize> {
    let weights = Weights::open(caffemodel.as_ref())?;
    let npz = npz.as_ref();
    Guard::reading([npz]).writes(output.as_ref())?;
    let edit = |(key, dims, data): numpy::Entry| {
        let (layer, index) = parse_key(&key)?;
        let blob = weights.blob(layer, index)?;
        if !same_layout(&blob.dims, &dims) {
            return Err(error!("the array \"{key}\" is {}, but the blob is {}", list(&dims), list(&blob.dims))
                .remedy("keep the shapes that `weights export` gives"));
        }
        Ok((blob, data))
    };
    let edits: Result<Vec<_>> = numpy::npz_entries(&Source::open(npz)?)?.into_iter().map(edit).collect();
    let edits = edits.map_err(|error| error.in_file(npz))?;
    weights.save_edited(output.as_ref(), &edits, &[])?;
    Ok(edits.len())
}
